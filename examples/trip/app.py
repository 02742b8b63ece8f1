"""Plans a trip with two sub-agents at once, an HTTPS API, and an MCP server on each transport.

All that it knows of retape is the start of NOTES. servers.py has what it talks to.
"""

import asyncio
import json
import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from openai import AsyncOpenAI

RETAPE = [sys.executable, "-m", "retape", "mcp", "--name", "notes", "--"]
NOTES = [*RETAPE, sys.executable, str(Path(__file__).with_name("servers.py")), "stdio"]
WEATHER = "http://127.0.0.1:8801/mcp"
HOTELS = "http://127.0.0.1:8802/sse"
FARES = os.environ.get("FARES_URL", "https://fares.example:8443")
OSLO = '{"city": "Oslo"}'
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


async def book_flight(arguments):
    async with httpx2.AsyncClient() as http:
        return (await http.post(f"{FARES}/bookings", json=arguments)).text


async def tools_of(server):
    def runner(name):
        async def run(arguments):
            return (await server.call_tool(name, arguments)).content[0].text

        return run

    return {tool.name: runner(tool.name) for tool in (await server.list_tools()).tools}


async def sub_agent(model, task, tools):
    offered = [{"type": "function", "function": {"name": n, "parameters": CITY}} for n in tools]
    messages, results = [{"role": "user", "content": task}], []
    while True:
        answer = await model.chat.completions.create(
            model="gpt-5.5", messages=messages, tools=offered
        )
        message = answer.choices[0].message
        if not message.tool_calls:
            return results
        messages.append(message.to_dict())
        for call in message.tool_calls:
            results.append(await tools[call.function.name](json.loads(call.function.arguments)))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": results[-1]})


async def main():
    notes = StdioServerParameters(command=NOTES[0], args=NOTES[1:])
    async with AsyncExitStack() as stack:
        model = await stack.enter_async_context(AsyncOpenAI())
        tools = {"book_flight": book_flight}
        for server in (notes, WEATHER, sse_client(HOTELS)):
            tools |= await tools_of(await stack.enter_async_context(Client(server)))
        found = await model.embeddings.create(model="text-embedding-3-small", input="Oslo")
        print(f"an embedding of {len(found.data[0].embedding)} numbers")
        for results in await asyncio.gather(
            sub_agent(model, f"Call forecast with {OSLO} and save_note with {OSLO}", tools),
            sub_agent(model, f"Call book_flight with {OSLO} and book_hotel with {OSLO}", tools),
        ):
            print(*results, sep="\n")


asyncio.run(main())
