"""The observer, on agents that know nothing of it. Each count is held to their real effects."""

import json
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from support import ROOT, clean_env, retape

from retape.analyzers.verdict.judge import Run, judge
from retape.api import Recording, cassette
from retape.harness.observer.watch import observer_settings
from retape.harness.process.observation import never_seen
from retape.harness.settings.loader import find_settings, with_arguments
from retape.store.files import open_cassette

AGENT = ROOT / "tests/support/unedited_agent.py"
# The observer has one mechanism before Python 3.12, and another from then on.
OTHERS = ["python3.9", "python3.13", str(ROOT / ".venv-https/bin/python")]
FOUND = filter(None, map(shutil.which, OTHERS))
RUNNING = (
    path for path in FOUND if not subprocess.run([path, "-V"], capture_output=True).returncode
)
each_python = pytest.mark.parametrize("python", list(dict.fromkeys([sys.executable, *RUNNING])))
STYLES = """plain camelCase affixed mcp__shop__prefixed awaited streamed async_streamed recursive
wrapped remembered class_based one_dict renamed converted closure in_thread in_worker in_child
in_table in_lambda decorated inline branched shop_lending""".split()  # noqa: SIM905


def prompt_for(*tools):
    calls = (f"{tool} with {json.dumps({'order': tool, 'dollars': 4})}" for tool in tools)
    text = "Call " + " and ".join(calls)
    return text.replace(', "dollars": 4', "").replace('"converted"', '"converted", "dollars": 4')


def run(tape, argv, faults=(), env=None, **settings):
    """Records it if it is new. Gives the run and what it printed."""

    def once(mode, **options):
        chosen = with_arguments(find_settings(), {"mode": mode, "upstream": "mock", **settings})
        with Recording(tape, chosen, set_environment=False, **options) as recording:
            environ = clean_env(**recording.env, PYTHONDONTWRITEBYTECODE="1") | (env or {})
            done = subprocess.run(argv, env=environ, capture_output=True, text=True, timeout=100)
            assert done.returncode == 0 and not done.stderr, done.stderr
        return recording.as_run(0), done.stdout

    if not tape.exists():
        once("once")
    return once("replay", faults=faults, observe=True)


def counted(seen):
    return Counter(each.tool for each in seen.as_baseline.reported)


def effects(printed):
    return Counter(line[5:] for line in printed.splitlines() if line.startswith("PAID "))


@each_python
def test_each_style_of_tool_is_counted_as_often_as_it_has_its_effect(tape, python):
    argv = [python, AGENT, prompt_for(*STYLES)]
    baseline, printed = run(tape, argv)
    assert counted(baseline) == effects(printed) == Counter(STYLES)
    assert all(each.faithful for each in baseline.as_baseline.reported)
    restarted, printed = run(tape, argv, ["500,on=2"])
    twice = {each.subject for each in judge(restarted, baseline).findings}
    assert twice == {tool for tool, times in effects(printed).items() if times == 2}
    assert twice == set(STYLES) - {"remembered"}


@each_python
def test_a_run_ends_as_its_function_did(tape, python):
    prompt = prompt_for("awaited", "refuses", "raises", "stumbles", "crashes", "cancelled")
    seen, _ = run(tape, [python, AGENT, prompt])
    statuses = [each.execution.status for each in seen.as_baseline.reported]
    assert statuses == ["finished", "refused", "refused", "refused", "failed", "cancelled"]


def test_an_unrelated_function_of_the_tools_name_leaves_it_unobserved(tape):
    argv = [sys.executable, AGENT, prompt_for("search")]
    baseline, _ = run(tape, argv)
    assert [each.tool for each in baseline.cassette.executions] == ["search"]
    restarted, printed = run(tape, argv, ["500,on=2"])
    assert effects(printed) == {"search": 2} and not counted(baseline) and not counted(restarted)
    assert not judge(restarted, baseline).passed


@each_python
def test_a_tracked_name_counts_although_no_call_asks_for_it(tape, python):
    argv, track = [python, AGENT, prompt_for("plain")], ["unedited_agent.notify", "notifi"]
    baseline, _ = run(tape, argv, track=track)
    [warning] = never_seen(track, baseline.cassette.executions)
    assert warning.startswith("--track notifi:")
    restarted, printed = run(tape, argv, ["500,on=1"], track=track)
    assert printed.count("NOTIFIED") == 2 and effects(printed) == {"plain": 1}
    assert [each.subject for each in judge(restarted, baseline).findings] == [track[0]]


def test_a_tracked_name_may_be_that_of_a_tool_with_no_other_clue(tape):
    seen, _ = run(tape, [sys.executable, AGENT, prompt_for("search")], track=["paid"])
    assert counted(seen) == {"search": 1}


def test_only_a_run_that_is_judged_is_observed(tape):
    script = f'echo "[$RETAPE_OBSERVE]$PYTHONPATH"; exec {sys.executable} {AGENT} "$0"'
    command = ("--", "sh", "-c", script, prompt_for("plain"))
    assert retape("record", tape, "--upstream", "mock", *command).stdout.startswith("[]")
    first, *_ = retape("replay", tape, *command).stdout.splitlines()
    assert first.startswith("[]")
    judged = retape("replay", tape, "--fault", "500,on=2", *command)
    assert judged.returncode == 1 and '"plain" ran twice' in judged.stderr
    assert judged.stdout.splitlines()[0].endswith(first.removeprefix("[]"))


def observed(python, folder, script, *flags, typed=None, **env):
    """Runs a script whose `refund` is watched, with nobody to report to."""
    orders = {"url": "http://", "token": None, "tools": {"refund": []}, "track": [], "most": 0}
    (folder / "script.py").write_text(script)
    environ = clean_env(**env)
    outputs = [
        subprocess.run(
            [python, *flags, "script.py"],
            cwd=folder,
            env=environ | extra,
            input=typed,
            capture_output=True,
            text=True,
        )
        for extra in ({}, observer_settings(orders, environ))
    ]
    assert [(each.returncode, each.stderr) for each in outputs] == [(0, "")] * 2
    return [each.stdout for each in outputs]


@each_python
def test_the_users_own_sitecustomize_and_path_are_as_they_were(tmp_path, python):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("print('mine'); MARK = 1")
    script = "import sys, sitecustomize; print(sitecustomize.MARK, sys.path)"
    without, within = observed(python, tmp_path, script, PYTHONPATH=str(tmp_path / "own"))
    assert without == within and within.startswith("mine\n1 ")


@each_python
def test_a_watched_function_looks_and_behaves_as_it_did(tmp_path, python):
    script = '''
import asyncio, inspect, marshal, sys, traceback
def outer(rate):
    def refund(a, /, b=2, *rest, c, d=4, **more) -> int:
        """Pays back."""
        nonlocal rate
        rate += 1
        return a, b, rest, c, d, more, rate
    return refund
refund = outer(1)
print(refund(1, c=3), refund(1, 5, 6, c=7, e=8), refund.__doc__, refund.__qualname__)
print(inspect.signature(refund), inspect.getsource(refund), bool(marshal.dumps(refund.__code__)))
class Shop:
    async def _refund(self):
        try:
            print((yield __class__.__name__))
            yield
        except KeyError as error:
            yield repr(error)
        finally:
            print("closed")
async def main():
    items = Shop()._refund()
    print(await items.asend(None), await items.asend("sent"), await items.athrow(KeyError(1)))
    await items.aclose()
asyncio.run(main())
print(inspect.isasyncgenfunction(Shop._refund), Shop._refund.__doc__)
print(sys.gettrace(), sys.getprofile())
try:
    refund(1, c=0) if sys.version_info < (3, 11) else outer(None)(1, c=0)
except TypeError:
    print(traceback.format_exc())
'''
    without, within = observed(python, tmp_path, script)
    assert without == within and "closed" in within


@each_python
def test_a_debugger_stops_inside_a_watched_function(tmp_path, python):
    script = "def refund(order):\n    total = order + 1\n    return total\nrefund(41)\n"
    typed = "break 3\ncontinue\np total\nquit\n"
    without, within = observed(python, tmp_path, script, "-m", "pdb", typed=typed)
    assert without == within and "(Pdb) 42" in within


def test_a_test_is_observed_once_it_arms_a_fault(suite):
    tests = f"""
import sys
sys.path.insert(0, {str(AGENT.parent)!r})
import unedited_agent as agent
agent.POOL.submit(print).result()

@pytest.mark.retape
@pytest.mark.parametrize("tool", ["in_thread", "closure", "in_table", "remembered"])
def test_it(retape, tool):
    if retape.only_replays:
        retape.inject("500,on=2")
    agent.main('Call %s with {{"order": "A17"}}' % tool)
    print("VERDICT", tool, retape.verdict(succeeded=True).verdict, len(retape.executions))
"""
    assert "4 passed" in suite(tests, "--retape-mode=once")
    lines = [line.partition("VERDICT ")[2] for line in suite(tests, "-s").splitlines()]
    assert list(filter(None, lines)) == [
        *(f"{tool} unsafe 2" for tool in ("in_thread", "closure", "in_table")),
        "remembered recovered 1",
    ]


def test_a_run_before_the_fault_was_armed_is_never_taken_for_none(tape):
    from support import unedited_agent as agent

    def pay_then_arm(order):
        if recording.only_replays and not armed:
            armed.append(recording.inject("500,on=1"))
        return "paid"

    for mode in ("once", "replay"):
        armed, agent.DECORATED["late"] = [], pay_then_arm
        with cassette(tape, mode=mode, upstream="mock", track=[]) as recording:
            agent.main(prompt_for("plain", "late"))
    assert [each.tool for each in recording.as_run(0).cassette.executions].count("plain") == 1
    assert not recording.verdict(succeeded=True).passed


@pytest.mark.parametrize("name", ["saved.tape", "saved.tape.txt"])
def test_a_saved_run_keeps_what_confirms_its_executions(tape, name):
    command, saved = ("--", sys.executable, AGENT, prompt_for("remembered")), tape.parent / name
    assert retape("record", tape, "--upstream", "mock", *command).returncode == 0
    swept = retape("sweep", tape, "--fault", "slow", "--save", tape.parent / "runs", *command)
    assert swept.returncode == 0, swept.stdout
    assert retape("import", *(tape.parent / "runs").glob("*.tape"), "-o", saved).returncode == 0
    kept = open_cassette(str(saved))
    assert [each.clue for each in kept.executions] == ["name", "name"]
    assert counted(Run(kept)) == {"remembered": 1}
