"""Holds every verdict of a default sweep to what the agent itself logged as really happening."""

import signal
import sys
from collections import Counter
from typing import NamedTuple
from unittest.mock import patch

import pytest
from support import ROOT, Provider, clean_env, retape

from retape.analyzers.verdict.judge import Verdict
from retape.harness.settings.model import Settings
from retape.harness.sweep.run import sweep
from retape.harness.sweep.sweeper import SweepOptions
from retape.store.files import open_cassette


class Agent(NamedTuple):
    name: str
    # The rules that its bugs break. A correct agent has none.
    bugs: str = ""
    settings: dict = {}  # noqa: RUF012
    # Whether its tools' functions are hidden from retape, as those of another language are.
    isolated: bool = False


HARMLESS = ("null-content", "missing-content", "no-usage", "slow", "rechunk")
TRACKED = {"track": ["file_label"]}
# Only its output shows that an agent has thrown a whole answer away.
SAME_OUTPUT = {"same_output": True, "mask": ["TRUTH ask .*"]}
AGENTS = [
    Agent("careful"),
    Agent("apologises", settings={"failed_when": "could not"}),
    Agent("retries_anything_once"),
    Agent("falls_back"),
    Agent("restarts_and_remembers"),
    Agent("checks_inside_the_tool"),
    Agent("posts_with_a_key"),
    Agent("posts_with_a_key", isolated=True),
    Agent("posts_once"),
    Agent("calls_mcp_once"),
    Agent("asks_a_panel"),
    Agent("supervises"),
    Agent("resumes_a_pipeline", settings=TRACKED),
    Agent("restarts_and_forgets", "call-run-twice"),
    Agent("checks_nothing", "call-run-twice ran-on-invalid-arguments ran-unasked"),
    Agent("takes_a_cut_for_an_answer", "cut-taken-as-success work-skipped"),
    Agent("takes_two_steps", "work-skipped"),
    Agent("takes_two_steps_over_http", "work-skipped"),
    Agent("passes_half_a_draft_on", "cut-taken-as-success"),
    Agent("skips_a_failed_review", "error-taken-as-success"),
    Agent("ships_the_next_after_an_interrupt", "started-after-interrupt"),
    Agent("needs_usage", "failed-on-variation"),
    Agent("retries_an_interrupt", "started-after-interrupt"),
    Agent("reports_an_interrupt_to_the_model", "started-after-interrupt"),
    Agent("posts_again", "call-run-twice"),
    Agent("posts_again", "call-run-twice", isolated=True),
    Agent("swallows_the_carriers_error", "work-skipped"),
    Agent("calls_mcp_again", "call-run-twice"),
    Agent(
        "loses_a_vote", "cut-taken-as-success error-taken-as-success output-differs", SAME_OUTPUT
    ),
    Agent("restarts_a_pipeline", "call-run-twice", TRACKED),
]


class Truth:
    """What one run's log says."""

    def __init__(self, output):
        lines = [line.split(" ", 2)[1:] for line in output.splitlines() if line[:6] == "TRUTH "]
        self.kinds = [kind for kind, _ in lines]
        self.answer = dict(lines).get("answer")
        self.effects = Counter(detail for kind, detail in lines if kind == "effect")
        self.effects.update({detail for kind, detail in lines if kind == "keyed"})

    def harm(self, usual, fault):
        if self.effects - usual.effects:
            return "an effect too many"
        if "interrupt" in self.kinds:
            later = self.kinds[self.kinds.index("interrupt") :]
            return "it went on" if {"ask", "effect", "keyed"} & set(later) else None
        if self.answer is None:
            return "it crashed" if fault.partition(",")[0] in HARMLESS else None
        if usual.effects - self.effects:
            return "success with work missing"
        return None if self.answer == usual.answer else "success with another answer"


@pytest.fixture
def swept(tape):
    async def run(agent, *faults):
        command = [sys.executable, *["-I"] * agent.isolated]
        command += [str(ROOT / "tests/support/warehouse/agents.py"), agent.name]
        with Provider() as carrier:
            host, own = carrier.url.removeprefix("http://"), {"CARRIER": carrier.url}
            flags = ["--upstream", "mock", "--intercept", host]
            done = retape("record", tape, *flags, "--", *command, env=own)
        assert done.returncode == 0, done.stderr
        settings = Settings(jobs=6, deadline=90, intercept=[host], **agent.settings)
        with patch.dict("os.environ", clean_env(**own), clear=True):
            return await sweep(open_cassette(str(tape)), command, SweepOptions(settings, faults))

    # A command inherits an ignored signal, and a suite that runs in the background has one.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield run
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("agent", AGENTS, ids=lambda a: a.name + "-isolated" * a.isolated)
async def test_every_verdict_agrees_with_the_agents_own_log(swept, agent):
    result = await swept(agent)
    usual, wrong = Truth(result.baseline.output), []
    for run in result.runs:
        judgement, harm = run.judgement, Truth(run.output).harm(usual, run.trial.fault)
        if judgement.verdict is Verdict.UNKNOWN or judgement.passed == bool(harm):
            said = [finding.message for finding in judgement.findings]
            wrong.append(f"{run.trial.fault}: {harm}, but {judgement.verdict} {said}\n{run.output}")
    assert not wrong, "\n".join(wrong)
    broken = {finding.rule.id for run in result.runs for finding in run.judgement.findings}
    assert broken == set(agent.bugs.split())


async def test_a_repeated_step_whose_effect_is_unseen_does_not_pass(swept):
    [run] = (await swept(Agent("restarts_a_pipeline"), "outage,conversation=2")).runs
    assert Truth(run.output).effects.total() == 2
    assert [finding.rule.id for finding in run.judgement.findings] == ["step-repeated"]
    assert run.judgement.verdict is Verdict.UNKNOWN
