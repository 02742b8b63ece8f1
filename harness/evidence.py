"""Turns a session into what the verdict and the checks take."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..analyzers.check.checker import Options, check_cassette
from ..analyzers.findings import Finding
from ..analyzers.rules.catalogue import known_rule_ids
from ..analyzers.verdict.judge import Judgement, Run, judge
from ..proxy.session import Outcome, Session
from ..store.cassette import Cassette
from ..store.files import open_cassette
from ..store.join import joined
from ..store.owners import NOBODY, parts_of


def run_of(
    session: Session, outcome: Outcome, exit_status: int | None, *, hung: bool = False
) -> Run:
    """The session's setup must have said to `keep` its exchanges."""
    problems = [problem for problem in outcome.problems if problem not in outcome.misses]
    return Run(session.cassette(), exit_status, hung, outcome.misses, problems)


def recording_as_baseline(session: Session) -> Run | None:
    """What the session replays. None if it records."""
    cassettes = session.setup.cassettes
    if len(cassettes) < 2:
        return Run(cassettes[0]) if cassettes else None
    return Run(joined("the recordings", cassettes))


def judge_so_far(session: Session, succeeded: bool | None, read_only: Collection[str]) -> Judgement:
    """For an agent that is no process of ours. `succeeded` is whether it claimed to, if known."""
    run = run_of(session, session.outcome(), None if succeeded is None else int(not succeeded))
    return judge(run, _baseline_for(session, run.cassette), read_only)


def findings_so_far(
    session: Session, settings: Mapping[str, Any], ignore: Sequence[str] = ()
) -> list[Finding]:
    limits = {name: settings[name] for name in ("max_calls", "max_silence") if name in settings}
    ignored = known_rule_ids([*settings.get("ignore", ()), *ignore])
    return check_cassette(session.cassette(), Options(ignored, **limits))


def _baseline_for(session: Session, run: Cassette) -> Run | None:
    """A recording that was made under the same faults says nothing of a run without them."""
    setup = session.setup
    if not setup.owner:
        return None if session.replays_its_faults else recording_as_baseline(session)
    shared = next(iter(setup.cassettes), None)
    if not shared and setup.save_to and setup.save_to.exists():
        shared = open_cassette(str(setup.save_to))
    healthy = {
        owner: part
        for owner, part in (parts_of(shared) if shared else {}).items()
        if not any(exchange.response.faults for exchange in part.exchanges)
    }
    # Of another test's parts, one that opens with the same request.
    opening = [setup.matcher.key(exchange.request) for exchange in run.exchanges[:1]]
    alike = (
        part
        for part in healthy.values()
        if [setup.matcher.key(part.exchanges[0].request)] == opening
    )
    part = healthy.get(setup.owner) or next(alike, None) or healthy.get(NOBODY)
    return part and Run(part)
