"""A command in a container, with its input and output as a transport."""

import asyncio
import json
import shutil
from contextlib import suppress

from debugjob.errors import DebugJobError
from debugjob.targets.workload.hosts import PodHost
from debugjob_api.cluster.client import Cluster
from debugjob_api.cluster.kinds import PODS
from debugjob_api.cluster.streams import CHANNELS_PROTOCOL, ChannelStream, Stream

_OUTPUT, _ERRORS, _OUTCOME = 1, 2, 3
_MOST_LINE_BYTES, _MOST_COMPLAINT_BYTES = 2**16, 2000
_CLOSING_SECONDS = 3


class ExecStream(Stream):
    """Once it is closed, the command reads the end of its input."""

    def __init__(self) -> None:
        super().__init__()
        self.has_exited = False  # As opposed to a connection that has dropped.
        self._errors, self._outcome = b"", ""

    @property
    def complaint(self) -> str:
        """Its last line of errors, or else why the runtime says that it failed."""
        said = self._errors.decode(errors="replace").strip().rpartition("\n")[2] or self._outcome
        return "".join(filter(str.isprintable, said))[-300:]

    async def readline(self) -> bytes:
        while b"\n" not in self._received and len(self._received) < _MOST_LINE_BYTES:
            await self._receive()
        return await self.readexactly(self._received.find(b"\n") + 1 or _MOST_LINE_BYTES)

    def _note_errors(self, data: bytes) -> None:
        self._errors = (self._errors + data)[-_MOST_COMPLAINT_BYTES:]


class WebSocketExec(ChannelStream, ExecStream):
    @classmethod
    async def open(cls, cluster: Cluster, host: PodHost, argv: list[str]) -> ExecStream:
        options = [(stream, "true") for stream in ("stdin", "stdout", "stderr")]
        options += [("container", host.container["name"]), *(("command", word) for word in argv)]
        path = PODS.path(cluster.namespace, host.pod_name, "exec")
        return cls(await cluster.websocket(path, options, CHANNELS_PROTOCOL))

    def _take(self, channel: int, data: bytes) -> None:
        if channel == _OUTPUT:
            self._received += data
        elif channel == _ERRORS:
            self._note_errors(data)
        elif channel == _OUTCOME and data:
            self.has_exited = True
            with suppress(ValueError):
                self._outcome = json.loads(data).get("message", "")


class KubectlExec(ExecStream):
    """For a role with only `create` on pods/exec. A WebSocket takes `get`; kubectl has SPDY too."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        super().__init__()
        assert process.stdin and process.stdout and process.stderr
        self._process, self._input, self._output = process, process.stdin, process.stdout
        self._reading_errors = asyncio.create_task(self._read_errors(process.stderr))

    @classmethod
    async def open(cls, cluster: Cluster, host: PodHost, argv: list[str]) -> ExecStream:
        if not (kubectl := shutil.which("kubectl")):
            raise DebugJobError(
                f"you may not get pods/exec in the namespace {cluster.namespace}, "
                "and with `create` alone this needs kubectl",
                "Put kubectl on your PATH, or ask your platform team for that right.",
            )
        flags = {
            "namespace": cluster.namespace,
            "context": cluster.kube.context,
            "kubeconfig": cluster.kube.kubeconfig,
            "container": host.container["name"],
        }
        options = [f"--{flag}={value}" for flag, value in flags.items() if value]
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *(kubectl, "exec", "--stdin", "--quiet", *options, host.pod_name, "--", *argv),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,  # Ctrl-C is for us, who still have to say that we leave.
        )
        return cls(process)

    async def send(self, data: bytes) -> None:
        self._input.write(data)
        await self._input.drain()

    async def close(self) -> None:
        self._input.close()
        with suppress(ProcessLookupError):
            self._process.kill()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _CLOSING_SECONDS)
        self._reading_errors.cancel()

    async def _receive(self) -> None:
        if data := await self._output.read(2**16):
            self._received += data
            return
        await asyncio.wait([self._reading_errors])
        raise EOFError

    async def _read_errors(self, errors: asyncio.StreamReader) -> None:
        with suppress(ValueError):  # A line without end.
            async for line in errors:
                if line.startswith(b"command terminated with exit code"):  # kubectl's own.
                    self.has_exited, self._outcome = True, line.decode(errors="replace").strip()
                else:
                    self._note_errors(line)
