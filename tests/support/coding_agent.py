"""A scripted coding agent: the official SDK's client, with `kubectl debugjob mcp` as its server."""

import json
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters


class ToolFailed(Exception):
    pass


class CodingAgent:
    def __init__(self, client):
        self.client = client
        self.progress = []
        self.next_step = ""  # Of the last answer.
        self.largest_answer = 0  # In bytes.

    async def __call__(self, tool, **arguments):
        """The answer's `data`."""

        async def note(*news):
            self.progress.append(news)

        result = await self.client.call_tool(tool, arguments, progress_callback=note)
        [content] = result.content
        if result.is_error:
            raise ToolFailed(content.text)
        assert json.loads(content.text) == result.structured_content
        self.next_step = result.structured_content["next"]
        assert self.next_step
        self.largest_answer = max(self.largest_answer, len(content.text.encode()))
        return result.structured_content["data"]

    async def stop_of_all(self, found, name="job"):
        """A rank that is slow to come may be missing from the first answer."""
        while found["state"] in ("starting", "running") or "running" in found:
            found = await self("wait", name=name)
        return found


@asynccontextmanager
async def coding_agent(ws, *flags):
    words = ["debugjob", "mcp", "-n", ws.namespace, *flags]
    server = StdioServerParameters(command="kubectl", args=words, env=ws.env, cwd=ws.folder)
    async with Client(server) as client:
        yield CodingAgent(client)
