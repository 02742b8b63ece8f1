"""`mcp_peers.py serve TRANSPORT [PORT]`, and `mcp_peers.py MODE SERVER STEP...` for its client."""

import asyncio
import sys
from pathlib import Path
from uuid import uuid4

from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel


class Consent(BaseModel):
    name: str


def serve(transport, port=0):
    Path("started").touch()
    server = MCPServer("shop", log_level="ERROR")

    @server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
    async def look(what: str, ctx: Context) -> str:
        for done in (1, 2):
            await ctx.report_progress(done, 2)
        return f"{what} {uuid4()}"

    @server.tool()
    async def ask(what: str, ctx: Context) -> str:
        return f"{(await ctx.elicit(what, Consent)).data.name} {uuid4()}"

    @server.tool()
    async def hang(what: str, ctx: Context) -> str:
        await ctx.report_progress(1, 2, what)
        await asyncio.Event().wait()

    server.run(transport, **({"port": int(port)} if port else {}))


async def use(mode, server, *steps):
    """Each step is TOOL:WHAT, or several joined by `+` to be called at once."""

    async def consent(_context, asked):
        print("asked", asked.message)
        return types.ElicitResult(action="accept", content={"name": "ann"})

    async def call(step):
        tool, _, what = step.partition(":")
        seen = []

        async def progress(done, _total, message):
            seen.append(done)
            if message:
                print(message, flush=True)

        try:
            async with asyncio.timeout(2 if what == "briefly" else 60):
                result = await client.call_tool(tool, {"what": what}, progress_callback=progress)
        except TimeoutError:
            return f"{step} gave up"
        return f"{result.content[0].text} {seen}"

    if server == "stdio":
        argv = ["-m", "retape", "mcp", "--", sys.executable, __file__, "serve", "stdio"]
        server = StdioServerParameters(command=sys.executable, args=argv)
    elif server.endswith("/sse"):
        server = sse_client(server)
    async with Client(server, mode=mode, elicitation_callback=consent) as client:
        await client.list_tools()
        for step in steps:
            print(*await asyncio.gather(*map(call, step.split("+"))), sep="\n")


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1] == "serve" else asyncio.run(use(*sys.argv[1:]))
