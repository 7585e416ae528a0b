"""Drives `termlink mcp` with the official MCP client: reads one message and answers it."""

import asyncio
import json
import os

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main():
    server = StdioServerParameters(command="termlink", args=["mcp", "--name", "bob"], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()

        async def call(tool, **arguments):
            result = await session.call_tool(tool, arguments)
            return result.is_error, json.loads(result.content[0].text)

        assert "inbox" in [tool.name for tool in (await session.list_tools()).tools]
        failed, unknown = await call("contact", target="nobody", message="hi")
        assert failed and unknown["error"]["code"] == "unknown_peer"
        print("online", flush=True)
        _, inbox = await call("inbox", wait=True)
        [question] = inbox["messages"]
        failed, _ = await call("reply", id=question["id"], message=question["payload"].upper())
        assert not failed


asyncio.run(main())
