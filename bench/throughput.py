"""Requests a second in replay and in recording, under wrk, beside aimock and mitmproxy."""

import json
import re
import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from programs import Row, Running, aimock, mitmproxy, mitmproxy_replay, print_rows, provider, retape
from workload import EVENTS, PATH, answer_text, question, request_body

from retape.store.files import open_cassette

REQUESTS = 200
ROUNDS = 3
# Each request's `prompt_cache_key` is new where the bodies hold VOLATILE.
SCRIPT = """
local heads, tails, sent = {}, {}, 0
wrk.method = "POST"
wrk.headers["content-type"] = "application/json"
wrk.headers["authorization"] = "Bearer sk-proj-0123456789abcdefghijklmnopqrstuvwxyz"
function init(args)
  for body in io.lines(args[1]) do
    local whole = wrk.format(nil, nil, nil, body)
    local at = whole:find("VOLATILE", 1, true)
    heads[#heads + 1] = at and whole:sub(1, at - 1) or whole
    tails[#heads] = at and whole:sub(at + 8)
  end
end
function request()
  sent = sent + 1
  local n = sent % #heads + 1
  return tails[n] and heads[n] .. string.format("%08d", sent) .. tails[n] or heads[n]
end
"""


def load(server: Running, folder: Path, seconds: int) -> tuple[float, int]:
    """Requests a second, and how many there were."""
    wrk = ["wrk", "-t1", "-c32", f"-d{seconds}s", "--timeout=30s", "-s", folder / "load.lua"]
    report = subprocess.check_output([*wrk, server.url + PATH, "--", folder / "bodies"], text=True)
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return float(re.findall(r"Requests/sec: +(\S+)", report)[0]), int(
        re.findall(r"(\d+) requests in", report)[0]
    )


def rates(servers: dict[str, Running], folder: Path) -> tuple[dict[str, float], int]:
    """The median of rounds in which the servers take turns, and how many requests retape served."""
    for server in servers.values():
        load(server, folder, 1)
    rounds = [
        {name: load(server, folder, 3) for name, server in servers.items()} for _ in range(ROUNDS)
    ]
    medians = {name: median(each[name][0] for each in rounds) for name in servers}
    return medians, sum(each["retape"][1] for each in rounds)


def row(what: str, measured: dict[str, float]) -> Row:
    ours = measured.pop("retape")
    peers = [f"{name} {rate:,.0f}/s: {ours / rate:.1f}x" for name, rate in measured.items()]
    return what, f"{ours:,.0f}/s", "; ".join(peers)


def replay_row(folder: Path, bodies: list[bytes], what: str, volatile: bool) -> Row:
    """retape and mitmproxy replay what aimock serves, so that all three send the same stream."""
    fixtures = [
        {"match": {"userMessage": question(n)}, "response": {"content": answer_text(n)}}
        for n in range(REQUESTS)
    ]
    (folder / "fixtures.json").write_text(json.dumps({"fixtures": fixtures}))
    tape, flows = folder / "replay.tape", folder / "flows"
    with aimock("-f", folder / "fixtures.json", "--chunk-size", 4) as peer:
        with (
            retape("record", tape, "--upstream", peer.url) as ours,
            mitmproxy(folder, peer.url, "-w", flows) as other,
        ):
            for body in bodies:
                assert (
                    ours.post(body).count(b"data: {")
                    == other.post(body).count(b"data: {")
                    == EVENTS - 1
                )
        with retape("replay", tape) as ours, mitmproxy_replay(folder, peer.url, flows) as other:
            # mitmproxy cannot leave a JSON field out of its match.
            servers = {"retape": ours, "aimock": peer} | ({} if volatile else {"mitmproxy": other})
            return row(f"Replay, {what}", rates(servers, folder)[0])


def record_row(folder: Path, what: str) -> Row:
    tape = folder / "record.tape"
    (folder / "none").mkdir()
    with (
        provider() as upstream,
        retape("record", tape, "--upstream", upstream.url) as ours,
        aimock("-f", folder / "none", "--proxy-only", "--provider-openai", upstream.url) as peer,
        mitmproxy(folder, upstream.url, "-w", folder / "recorded") as other,
    ):
        measured, served = rates({"retape": ours, "aimock": peer, "mitmproxy": other}, folder)
        # The cassette's file is built from the log at the end, outside the timed rounds.
        began = perf_counter()
        ours.process.terminate()
        ours.process.wait()
        ending = f"then {perf_counter() - began:.1f} s to build {tape.stat().st_size / 1e6:.0f} MB"
    assert len(open_cassette(str(tape)).exchanges) >= served
    return row(f"Recording, {what}; {ending}", measured)


def run() -> list[Row]:
    rows = []
    for what, size, volatile in (
        ("1 KB requests", 1000, False),
        ("100 KB requests with a volatile field", 100_000, True),
    ):
        with TemporaryDirectory() as name:
            folder = Path(name)
            members = {"prompt_cache_key": "VOLATILE"} if volatile else {}
            bodies = [request_body(number, size, **members) for number in range(REQUESTS)]
            (folder / "bodies").write_bytes(b"\n".join(bodies))
            (folder / "load.lua").write_text(SCRIPT)
            rows += [replay_row(folder, bodies, what, volatile), record_row(folder, what)]
    return rows


if __name__ == "__main__":
    print_rows(run())
