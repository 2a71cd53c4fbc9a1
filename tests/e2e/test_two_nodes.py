"""The test cluster's second node, on which the tests of several hosts rely."""

from tests.cluster.images import image_for
from tests.cluster.nodes import node_names
from tests.support.programs import FIND_LEADER

MEET = f"""{FIND_LEADER}
    if os.environ["RANK"] == "0":
        print(socket.create_server(("", 7000)).accept()[0].recv(5).decode())
    else:
        while (peer := socket.socket()).connect_ex((leader, 7000)):
            time.sleep(0.1)
        peer.sendall(b"hello")
"""


def test_hosts_on_two_nodes_find_each_other_by_name(ws):
    ws.spread()
    ws.write("train.py", MEET)
    flags = "--no-wait", "--hosts", 2, "--image", image_for("python3.11")
    assert ws.run(*flags, "python", "train.py").succeeds().stdout == "[rank 0] hello\n"
    assert {pod["node"] for pod in ws.status()["pods"]} == set(node_names())
