"""The execution ledger: its endpoint, `tracked`, and what a cassette keeps of them."""

import asyncio
import dataclasses
import datetime
import enum
import inspect
import json
import subprocess
import sys

import pydantic
import pytest
from support import CHAT, Proxy, chat, clean_env, free_port

from retape.api import tracked
from retape.proxy.journal import Journal
from retape.proxy.sightings import Sightings
from retape.store.files import open_cassette
from retape.store.redact.redactor import Redactor
from retape.wire.http.exchange import Execution

LEDGER = "/_retape/executions"


@pytest.fixture
def proxy(tape, monkeypatch):
    with Proxy("record", tape, "--upstream", "mock") as running:
        monkeypatch.setenv("RETAPE_URL", running.url)
        running.ask(CHAT, chat("first"))
        yield running


def kept(proxy, tape):
    assert proxy.stop() == 0, proxy.stderr
    return open_cassette(str(tape)).executions


def test_reports_are_kept_redacted_and_in_order_with_the_exchanges(proxy, tape):
    secret = "sk-proj-0123456789abcdefghijklmnopqrstuvwxyzABCDEF"
    report = {"tool": "pay", "arguments": {"n": 2**70, "key": secret}, "call_id": "c1"}
    first = json.loads(proxy.ask(LEDGER, report | {"idempotency_key": "k"}).body)["id"]
    second = json.loads(proxy.ask(LEDGER, {"tool": "look", "read_only": True}).body)["id"]
    proxy.ask(LEDGER, {"tool": "wait"})
    assert proxy.ask(LEDGER, {"id": second, "status": "cancelled"}).status == 200
    assert proxy.ask(f"{LEDGER}/{first}", {"status": "finished"}).status == 200
    proxy.ask(CHAT, chat("second"))
    pay, look, wait = kept(proxy, tape)
    assert (pay.arguments, pay.call_id) == ({"n": 2**70, "key": "[REDACTED:1]"}, "c1")
    assert (pay.idempotency_key, pay.read_only, look.read_only) == ("k", False, True)
    assert [run.status for run in (pay, look, wait)] == ["finished", "cancelled", "started"]
    before, after = open_cassette(str(tape)).exchanges
    answered = before.started + before.response.arrival_ms(len(before.response.body)) / 1000
    times = [answered, pay.started, look.started, look.ended, pay.ended, after.started]
    assert times == sorted(times) and wait.ended is None
    assert secret.encode() not in tape.read_bytes()


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        (LEDGER, b"{", "not JSON"),
        (LEDGER, {"name": "pay"}, "The members are tool, arguments"),
        (f"{LEDGER}/7", {"status": "finished"}, "no execution has that id"),
        (f"{LEDGER}/1", {"status": "done"}, "status"),
    ],
)
def test_a_report_that_cannot_be_counted_fails_the_run(proxy, path, body, message):
    answer = proxy.ask(path, body)
    assert answer.status == 400
    assert message in json.loads(answer.body)["error"]["message"]
    assert proxy.stop() == 1


def test_sync_tools_report_how_they_end(proxy, tape):
    @tracked
    def divide(a, b=2):
        return a / b

    @tracked(name="pay", read_only=True, idempotency_key="token")
    def charge(**details):
        return details

    assert divide(6) == 3
    with pytest.raises(ZeroDivisionError):
        divide(1, b=0)
    assert charge(token=7) == {"token": 7}
    runs = kept(proxy, tape)
    assert [(run.tool, run.arguments, run.status) for run in runs] == [
        ("divide", {"a": 6}, "finished"),
        ("divide", {"a": 1, "b": 0}, "failed"),
        ("pay", {"token": 7}, "finished"),
    ]
    assert (runs[2].idempotency_key, runs[2].read_only, runs[0].read_only) == ("7", True, False)


async def test_async_tools_report_a_cancel(proxy, tape):
    @tracked
    async def nap(seconds):
        await asyncio.sleep(seconds)
        return "awake"

    assert await nap(0) == "awake"
    task = asyncio.create_task(nap(60))
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert [run.status for run in kept(proxy, tape)] == ["finished", "cancelled"]


def test_arguments_are_what_the_model_gave_and_the_same_on_every_run(proxy, tape):
    class HostPort(pydantic.BaseModel):
        city: str
        floor: int = 0

    @dataclasses.dataclass
    class RunContext:
        tool_call_id: str
        password: str

    class Shop:
        @tracked
        def ship(self, context, address, speed, when, tags, client, config: "RunnableConfig"):  # noqa: F821
            pass

    speed = enum.Enum("Speed", {"FAST": "fast"}).FAST
    when = datetime.datetime(2027, 1, 2, 3, 4)
    context = RunContext("call_1", "hunter2")
    Shop().ship(context, HostPort(city="Oslo"), speed, when, {"b", "a"}, object(), {"user": 1})
    [run] = kept(proxy, tape)
    assert run.call_id == "call_1"
    assert run.arguments == {
        "address": {"city": "Oslo"},
        "speed": "fast",
        "when": "2027-01-02T03:04:00",
        "tags": ["a", "b"],
        "client": "<object>",
    }


def test_the_signature_is_kept():
    async def look(city: str, days: int = 1) -> str:
        """Looks up the weather."""

    tool = tracked(look)
    assert inspect.iscoroutinefunction(tool) and not inspect.iscoroutinefunction(tracked(len))
    assert inspect.signature(tool) == inspect.signature(look)
    assert (tool.__name__, tool.__doc__) == ("look", "Looks up the weather.")


def test_outside_retape_it_loads_and_opens_nothing():
    script = (
        "import sys; from retape.api import tracked; print(tracked(lambda n: n + 1)(1), "
        "{'socket', 'pydantic', 'aiohttp'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], env=clean_env(), text=True)
    assert printed == "2 set()\n"


def test_a_tool_does_not_run_uncounted(monkeypatch):
    monkeypatch.setenv("RETAPE_URL", f"http://127.0.0.1:{free_port()}")
    ran = []
    with pytest.raises(ConnectionError, match="unset RETAPE_URL"):
        tracked(lambda: ran.append(1))()
    assert ran == []


def test_an_idempotent_tools_arguments_are_its_key(proxy, tape):
    pay = tracked(name="pay", idempotent=True)(lambda order: None)
    for order in ("A17", "A17", "B2"):
        pay(order)
    first, again, other = (run.idempotency_key for run in kept(proxy, tape))
    assert first and first == again != other


HOOK, OTHER_HOOK = ("", "mcp__shop__pay", "A17"), ("", "mcp__shop__pay", "B2")
CALL, CLIENT, SERVER = (
    ("mcp", "pay", "A17"),
    ("tracked 1", "pay", "A17"),
    ("tracked 2", "pay", "A17"),
)


@pytest.mark.parametrize(
    ("reports", "numbers"),
    [
        ([HOOK, CALL, SERVER], [1, 1, 1]),
        ([CLIENT, CALL, SERVER], [1, 1, 1]),
        ([HOOK, CLIENT], [1, 1]),
        ([("", "shop_pay", "A17"), CALL], [1, 1]),
        ([HOOK, OTHER_HOOK, CALL], [1, 2, 1]),
        ([HOOK, HOOK, CALL, CALL], [1, 2, 2, 1]),
        ([CLIENT, CALL, CALL], [1, 1, 2]),
        ([CLIENT, SERVER], [1, 2]),
        ([OTHER_HOOK, CALL], [1, 2]),
        ([("", "cancel_pay", "A17"), CLIENT], [1, 2]),
        ([CALL, "end", SERVER], [1, 2]),
    ],
)
def test_one_run_seen_in_several_ways_is_one_execution(reports, numbers):
    sightings, given = Sightings(Journal(None, Redactor({}), keep=False, only_new=False)), []
    for report in reports:
        if report == "end":
            sightings.end(given[-1], "finished", 1)
        else:
            reporter, tool, order = report
            given.append(sightings.start(Execution(tool, {"order": order}, 0), reporter))
    assert given == numbers
