"""Load and crashes, on loopback. These are the quick versions: `make stress` runs them in full."""

import asyncio
import json
import os
import random
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress

import aiohttp
import psutil
import pytest
from aiohttp import web
from support import CHAT, DONE, RETAPE, Proxy, chat, chat_event, clean_env, free_port

from retape.store.files import open_cassette

FULL = bool(os.environ.get("FULL_STRESS"))
STREAMS, EXCHANGES, KILLS = (1000, 100_000, 200) if FULL else (200, 3000, 6)
MEGABYTES = 200

pytestmark = pytest.mark.timeout(1800 if FULL else 180)


def request_of(number):
    return json.dumps(chat(str(number), random.Random(number).randbytes(500).hex())).encode()


def number_of(request):
    return int(json.loads(request)["messages"][0]["content"])


def events_of(number):
    return [*(chat_event(f"{number}:{step} " + "x" * 400) for step in range(4)), DONE]


@pytest.fixture
async def upstream():
    """Its first `together` streams all start before any of them goes on."""

    async def answer(request):
        number, response = number_of(await request.read()), web.StreamResponse()
        response.content_type = "text/event-stream"
        with suppress(ConnectionError):
            await response.prepare(request)
            for step, event in enumerate(events_of(number)):
                await response.write(event)
                if step == 0 and number < server.together:
                    await server.barrier.wait()
                await asyncio.sleep(0)
        return response

    server = web.Server(answer)
    server.together, server.barrier = 0, asyncio.Barrier(STREAMS)
    listener = await asyncio.get_running_loop().create_server(server, "127.0.0.1", 0, backlog=4096)
    server.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
    yield server
    listener.close()
    await server.shutdown(0.1)


async def drive(proxy, numbers):
    """One client in 50 reads slowly, and one vanishes. Gives the proxy's megabytes as it went."""
    pending, sizes, process = iter(numbers), [], psutil.Process(proxy.process.pid)

    async def client(session):
        for number in pending:
            async with session.post(proxy.url + CHAT, data=request_of(number)) as response:
                if number % 50 == 7:
                    await response.content.readany()
                    response.close()
                    continue
                await asyncio.sleep(0.05 if number % 50 == 9 else 0)
                assert await response.read() == b"".join(events_of(number))
            if number % 100 == 0:
                sizes.append(process.memory_info().rss / 1e6)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(client(session) for _ in range(STREAMS)))
    return sizes


async def test_nothing_is_lost_crossed_or_reordered_and_memory_is_flat(upstream, tape):
    upstream.together = STREAMS
    with Proxy("record", tape, "--upstream", upstream.url, "-q") as proxy:
        sizes = await drive(proxy, range(EXCHANGES))
        assert await asyncio.to_thread(proxy.stop) == 0
    seen, started = [], []
    for exchange in open_cassette(str(tape)).exchanges:
        seen.append(number := number_of(exchange.request.body))
        started.append(exchange.started)
        whole, response = b"".join(events_of(number)), exchange.response
        vanished = number % 50 == 7 and response.ending == "cancelled"
        assert (
            whole.startswith(response.body)
            if vanished
            else (response.body, response.ending) == (whole, "finished")
        )
    assert (sorted(seen), started) == (list(range(EXCHANGES)), sorted(started))
    with Proxy("replay", tape, "-q") as proxy:
        replay_sizes = await drive(proxy, [n for n in reversed(range(EXCHANGES)) if n % 50 != 7])
    for mode, measured in (("record", sizes), ("replay", replay_sizes)):
        middle, last = max(measured[: len(measured) // 2]), max(measured)
        print(f"{mode}: {middle:.0f} MB by half way, {last:.0f} MB by the end")
        assert last < MEGABYTES
        assert last - middle < 25


async def run_until_killed(argv, port, numbers, rng):
    """Gives the exchanges whose end a client saw, and how the recorder ended."""
    process = subprocess.Popen(argv, env=clean_env(), stderr=subprocess.DEVNULL)
    ended, serving = [], asyncio.Event()

    async def client(session):
        while process.poll() is None:
            number, body = next(numbers), b""
            with suppress(aiohttp.ClientError, OSError):
                async with session.post(
                    f"http://127.0.0.1:{port}{CHAT}", data=request_of(number)
                ) as response:
                    serving.set()
                    while not body.endswith(DONE) and (chunk := await response.content.readany()):
                        body += chunk
            ended.extend([number] * body.endswith(DONE))
            await asyncio.sleep(0.002)

    async with aiohttp.ClientSession() as session:
        clients = asyncio.gather(*(client(session) for _ in range(8)))
        # While it starts, while it serves, or while it shuts down.
        moment = rng.choice(["start", "serve", "stop"])
        await (asyncio.sleep(rng.uniform(0.2, 0.5)) if moment == "start" else serving.wait())
        await asyncio.sleep(rng.uniform(0, 0.15))
        if moment == "stop":
            process.terminate()
            await asyncio.sleep(rng.uniform(0, 0.05))
        process.send_signal(signal.SIGKILL)
        await clients
    return set(ended)


def numbers_in(tape):
    if not tape.exists():
        return set()
    exchanges = list(open_cassette(str(tape)).exchanges)
    with closing(sqlite3.connect(f"{tape.as_uri()}?mode=ro", uri=True)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return {number_of(each.request.body) for each in exchanges if each.response.body.endswith(DONE)}


async def test_no_kill_loses_an_ended_exchange_or_the_old_cassette(upstream, tape):
    rng, numbers, new = random.Random(11), iter(range(10**9)), tape.with_name("run.tape.new")
    total = 0
    for flags in ([], ["--append"], ["--overwrite"]) * -(-KILLS // 3):
        if not flags:
            tape.unlink(missing_ok=True)
        old, port = numbers_in(tape), free_port()
        argv = [RETAPE, "record", tape, *flags, "--upstream", upstream.url, "--port", str(port)]
        ended = await run_until_killed(argv, port, numbers, rng)
        total += len(ended)
        kept = numbers_in(tape)
        if flags != ["--overwrite"]:
            assert old | ended <= kept
        elif kept == old:
            assert ended <= numbers_in(new)
        else:
            assert ended <= kept and not old & kept
    assert total > KILLS
