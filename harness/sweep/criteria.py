"""Judges a run of a sweep, by retape's rules and by the user's own criteria."""

from dataclasses import replace
from itertools import zip_longest

from ...analyzers.findings import Finding
from ...analyzers.rules import criteria, verdicts
from ...analyzers.rules.catalogue import known_rule_ids
from ...analyzers.verdict.judge import Judgement, Run, Verdict, judge
from ...faults.spec import parse_fault
from ...replay.match.placeholders import placeholder
from ...wire.coding_agents import known_read_only
from ...wire.json.shapes import excerpt
from ..settings.model import Settings
from .result import AgentRun


class Criteria:
    """The settings that bear on a verdict. docs/criteria.md gives the reasons."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.ignored = known_rule_ids(settings.ignore)
        # Set it once the user's check has been seen to notice a tool that ran twice.
        self.check_counts_runs = False

    def plain(self, run: Run, baseline: Run) -> Judgement:
        """As `retape replay --fault` would judge it."""
        return judge(run, baseline, self.settings.read_only, self.ignored)

    def judge(self, seen: AgentRun, baseline: AgentRun, fault: str) -> Judgement:
        run, settings = seen.run, self.settings
        ignored = (
            self.ignored | {verdicts.UNOBSERVED.id} if self.check_counts_runs else self.ignored
        )
        # After a miss or a hang, the check may only have found that the work is unfinished.
        cut_short = run.hung or bool(run.misses)
        checked = [seen.failed_check] if seen.failed_check else []
        run = replace(run, objections=[] if cut_short else checked)
        judgement = judge(run, baseline.run, settings.read_only, ignored)
        if judgement.verdict is Verdict.RECOVERED and (
            differs := self.other_output(seen, baseline)
        ):
            judgement = judge(
                replace(run, objections=[differs]), baseline.run, settings.read_only, ignored
            )
        more = checked if cut_short else []
        if settings.require and judgement.verdict is Verdict.STOPPED and parse_fault(fault).passes:
            message = "it gave up, though the fault would have passed"
            more = [*more, Finding(criteria.NOT_RECOVERED, message, run.cassette.name)]
        counted = [finding for finding in more if finding.rule.id not in ignored]
        return replace(judgement, findings=[*judgement.findings, *counted])

    def other_output(self, seen: AgentRun, baseline: AgentRun) -> Finding | None:
        if not self.settings.same_output:
            return None
        for line, usual in zip_longest(_lines(seen), _lines(baseline)):
            if line != usual:
                evidence = f"{_quoted(line, usual)} where the baseline has {_quoted(usual, line)}"
                message, name = "its stdout is not the baseline's", seen.run.cassette.name
                return Finding(criteria.OUTPUT_DIFFERS, message, name, evidence=evidence)
        return None

    def unseen_tools(self, baseline: Run) -> set[str]:
        """The tools that the model calls, which may have effects and report no runs."""
        trace = baseline.as_baseline
        called = {issued.call.name for issued in trace.calls}
        return called - trace.tracked - {*self.settings.read_only, *known_read_only(trace.tools)}


def _lines(seen: AgentRun) -> list[str]:
    """A mask may cover a whole line that only one of two runs prints."""
    text = seen.run.masked(seen.stdout).replace(placeholder("masked"), "")
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def _quoted(line: str | None, other: str | None) -> str:
    """A long line is quoted from just before the place where the two differ."""
    if line is None:
        return "nothing more"
    same = next((n for n, (a, b) in enumerate(zip_longest(line, other or "")) if a != b), 0)
    return excerpt(line if same < 80 else "…" + line[same - 40 :], 120)
