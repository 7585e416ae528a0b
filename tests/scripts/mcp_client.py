"""Drives termlink with the official MCP client: reads one message and answers it.

With TERMLINK_URL and TERMLINK_TOKEN it uses a gateway, and otherwise it starts `termlink mcp`.
"""

import asyncio
import json
import os

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import create_mcp_http_client, streamable_http_client


def transport():
    if url := os.environ.get("TERMLINK_URL"):
        http = create_mcp_http_client(headers={"Authorization": f"Bearer {os.environ['TERMLINK_TOKEN']}"})
        return streamable_http_client(f"{url}/mcp", http_client=http)
    return stdio_client(StdioServerParameters(command="termlink", args=["mcp", "--name", "bob"], env=dict(os.environ)))


async def main():
    async with transport() as streams, ClientSession(*streams) as session:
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
