"""`unedited_agent.py PROMPT`: an agent with a tool of each style, for Python 3.9 and up.

It knows nothing of retape, and prints each real effect.
"""

import asyncio
import concurrent.futures
import functools
import json
import multiprocessing
import os
import subprocess
import sys
import urllib.request


def paid(order):
    print("PAID", order, flush=True)
    return "paid"


def plain(order):
    return paid(order)


def camel_case(order, note="none", *, retries=3):
    return paid(order)


def handle_affixed(order):
    return paid(order)


def prefixed(order):
    return paid(order)


async def awaited(order):
    for _ in range(3):
        await asyncio.sleep(0)
    return paid(order)


def streamed(order):
    yield "paying, "
    yield paid(order)


async def async_streamed(order):
    yield "paying, "
    yield paid(order)


def recursive(order, depth=2):
    return recursive(order, depth - 1) if depth else paid(order)


def logged(function):
    @functools.wraps(function)
    def wrapped(order):
        return function(order)

    return wrapped


@logged
def wrapped(order):
    return paid(order)


def remembered(order):
    return paid(order)


class Shop:
    def __init__(self):
        self.done = {}

    def remembered(self, order):
        if order not in self.done:
            self.done[order] = remembered(order)
        return self.done[order]


class Base:
    def _run(self, order):
        return paid(order)


class Payer(Base):
    name = "class_based"

    def _run(self, order):
        return super()._run(order)


def one_dict(arguments):
    return paid(arguments["order"])


def renamed(reference):
    return paid(reference)


def converted(order, cents):
    return paid(order)


def in_thread(order):
    return paid(order)


def in_worker(order):
    return paid(order)


def in_child(order):
    return paid(order)


def refuses(order):
    return "Error: no such order"


def raises(order):
    raise LookupError(order)


def stumbles(order):
    print(order + 1)


def crashes(order):
    print("half done")
    return order + 1


async def cancelled(order):
    raise asyncio.CancelledError


def give_back(order):
    return paid(order)


def tool(name):
    return lambda function: DECORATED.setdefault(name.lower(), function)


DECORATED, SHOP = {}, Shop()


@tool("Decorated")
def anything(order):
    return paid(order)


def enclosing(pay):
    def closure(order):
        return pay(order)

    return closure


def dispatch(name, arguments):
    if name == "inline":
        print("PAID", arguments["order"], flush=True)
        return "paid"
    return "Error: no such tool"


def answer(call):
    if call["name"] == "branched":
        check_order(call["order"])
        result = settle(call["order"])
        return str(result)
    return "Error: no such tool"


def check_order(order):
    assert order


def settle(order):
    return paid(order)


def lending(order):
    return paid(order)


def notify(text):
    print("NOTIFIED", flush=True)


def search(pattern, text):
    """Not the tool of that name."""
    return pattern in text


async def gathered(items):
    return "".join([item async for item in items])


TABLE = {"in_table": give_back, "in_lambda": lambda order: print("PAID", order) or "paid"}


def run_tool(name, arguments):
    order, spawn = arguments["order"], multiprocessing.get_context("spawn")
    child = [sys.executable, __file__, "--child", order]
    search("needle", "haystack")
    ways = [
        ["camelCase affixed", lambda: WITH_OTHER_SPELLING[name[0]](order)],
        ["mcp__shop__prefixed", lambda: prefixed(order)],
        ["awaited cancelled", lambda: asyncio.run(globals()[name](order))],
        ["streamed", lambda: "".join(streamed(order))],
        ["async_streamed", lambda: asyncio.run(gathered(async_streamed(order)))],
        ["remembered", lambda: SHOP.remembered(order)],
        ["class_based", lambda: Payer()._run(order)],
        ["one_dict", lambda: one_dict(arguments)],
        ["converted", lambda: converted(order, arguments["dollars"] * 100)],
        ["closure", lambda: enclosing(paid)(order)],
        ["in_thread", lambda: POOL.submit(in_thread, order).result()],
        ["in_worker", lambda: spawn.Pool(1).apply(in_worker, [order])],
        ["in_child", lambda: subprocess.run(child, env={}) and "paid"],
        ["inline", lambda: dispatch(name, arguments)],
        ["branched", lambda: answer({"name": name, **arguments})],
        ["shop_lending", lambda: lending(order)],
        ["search", lambda: paid(order)],
    ]
    way = next((way for names, way in ways if name in names.split()), None)
    try:
        return way() if way else {**globals(), **TABLE, **DECORATED}[name](order)
    except (LookupError, TypeError, asyncio.CancelledError):
        return "Error: it did not work"


WITH_OTHER_SPELLING = {"c": camel_case, "a": handle_affixed}
POOL = concurrent.futures.ThreadPoolExecutor(1)


def task(prompt):
    names = [word for word in prompt.split() if f"{word} with {{" in prompt]
    tools = [{"type": "function", "function": {"name": name}} for name in dict.fromkeys(names)]
    messages = [{"role": "user", "content": prompt}]
    while True:
        body = json.dumps({"model": "m", "messages": messages, "tools": tools}).encode()
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        message = json.load(urllib.request.urlopen(url, body))["choices"][0]["message"]
        if not message.get("tool_calls"):
            return
        messages.append(message)
        for call in message["tool_calls"]:
            result = run_tool(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def main(prompt):
    for _ in range(2):
        try:
            notify(prompt)
            return task(prompt)
        except OSError:
            continue
    sys.exit(1)


if __name__ == "__main__":
    in_child(sys.argv[2]) if sys.argv[1] == "--child" else main(sys.argv[1])
