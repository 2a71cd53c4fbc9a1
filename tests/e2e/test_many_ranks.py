"""Several hosts find each other, and end together."""

from tests.support.programs import FIND_LEADER, launch

VARIABLES = f"""{FIND_LEADER}
    names = "RANK WORLD_SIZE PET_NODE_RANK PET_NNODES JAX_PROCESS_ID MASTER_PORT PET_MASTER_PORT"
    print(*map(os.getenv, names.split()), leader)
"""


def test_one_window_serves_all_hosts_and_each_finds_its_peers(ws):
    ws.write("train.py", VARIABLES)
    ws.spread()
    plugin = ws.run(
        "--hosts", 4, "--attach-timeout", "1s", "-e", "MASTER_PORT=7", "python", "train.py"
    )
    lines = sorted(plugin.succeeds().stdout.splitlines())
    [leader] = [p for p in ws.pods() if p["metadata"]["name"].startswith("job-run1-0-")]
    address = lines[0].split()[-1]
    assert leader["status"].get("podIP", address) == address
    assert lines == [f"[rank {n}] {n} 4 {n} 4 {n} 7 7 {address}" for n in range(4)]


def test_a_lost_pod_is_named_and_a_pause_on_another_survives_it(ws):
    _, plugin = launch(ws, each=1)
    editor = ws.editor(plugin).attach()
    stops = editor.stops(2, "entry")
    lost = ws.status()["pods"][1]["name"]
    ws.kubectl("delete", "pod", lost, "--grace-period=1")
    plugin.says(f"host 1: pod {lost} was deleted")
    assert editor.place(stops[0])[1] == 1

    editor.resume(stops[0])
    plugin.fails(f"host 1: pod {lost} was deleted")
    ws.holds_nothing()
    assert len(ws.pods()) == 1
