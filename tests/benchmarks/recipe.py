"""The baseline: what an expert does by hand, with an image that holds debugpy. It never polls."""

from tests.cluster.access import kubectl_command
from tests.support.command import Command

PROGRAM = """
import debugpy
debugpy.listen(("127.0.0.1", 5678))
print("listening", flush=True)
debugpy.wait_for_client()
debugpy.breakpoint()
pass
"""


def forwarded_port(ws, job, ready_text, port):
    """Follows a Job that has just been created, and returns the local port that leads to it."""

    def kubectl(*args):
        argv = kubectl_command("--namespace", ws.namespace, *args)
        ws.commands.append(Command(argv, ws.folder, ws.env))
        return ws.commands[-1]

    pod = kubectl("get", "pods", "--watch").says(rf"({job}-\w+) .* Running")[1]
    kubectl("logs", "--follow", pod).says(ready_text)
    forward = kubectl("port-forward", "--address=127.0.0.1", pod, f":{port}")
    return int(forward.says(r"127.0.0.1:(\d+) ")[1])


def first_stop(ws):
    script = f"echo '{PROGRAM}' >/tmp/train.py && exec python /tmp/train.py"
    ws.kubectl("create", "job", "recipe", f"--image={ws.image}", "--", "sh", "-c", script)
    port = forwarded_port(ws, "recipe", "listening", 5678)
    editor = ws.connect({"connect": {"host": "127.0.0.1", "port": port}}).attach()
    return editor, editor.stopped()
