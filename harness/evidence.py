"""Turns a session into what the verdict and the checks take."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from ..analyzers.check.checker import Options, check_cassette
from ..analyzers.findings import Finding
from ..analyzers.rules.catalogue import known_rule_ids
from ..analyzers.verdict.judge import Judgement, MissedRequest, Run, judge
from ..proxy.outcome import Outcome, ProblemKind
from ..proxy.session import Session
from ..proxy.setup import Setup
from ..replay.match.carried import masking_for
from ..replay.match.placeholders import placeholder
from ..store.cassette import Cassette
from ..store.files import open_cassette
from ..store.join import joined
from ..store.owners import NOBODY, parts_of
from ..wire.coding_agents import without_run_details
from .settings.model import Settings


def run_of(
    session: Session,
    outcome: Outcome,
    exit_status: int | None,
    *,
    hung: bool = False,
    folder: Path | None = None,
) -> Run:
    """The session's setup must have said to `keep` its exchanges. `folder` is this run's alone."""
    missed = (each for each in outcome.problems if each.kind is ProblemKind.MISS)
    misses = [MissedRequest(each.summary, each.differences, each.message) for each in missed]
    run = run_in(session.cassette(), session.setup, folder)
    return replace(
        run, exit_status=exit_status, hung=hung, misses=misses, problems=outcome.other_problems
    )


def run_in(cassette: Cassette, setup: Setup, folder: Path | None = None) -> Run:
    """It can give its texts the form that they have in every run."""
    masked, mark = masking_for(cassette, setup.matcher.masks), placeholder("folder")

    def mask(text: str) -> str:
        text = text.replace(str(folder), mark) if folder else text
        return masked(without_run_details(text))

    return Run(cassette, masked=mask)


def recording_as_baseline(session: Session) -> Run | None:
    """What the session replays. None if it records."""
    cassettes = session.setup.replay.cassettes
    if len(cassettes) < 2:
        return run_in(cassettes[0], session.setup) if cassettes else None
    return run_in(joined("the recordings", cassettes), session.setup)


def judge_so_far(
    session: Session, succeeded: bool | None, read_only: Collection[str], ignore: Sequence[str] = ()
) -> Judgement:
    """Judges an agent that retape did not start. `succeeded` is its own claim, if known."""
    run = run_of(session, session.outcome(), None if succeeded is None else int(not succeeded))
    return judge(run, healthy_recording(session, run.cassette), read_only, known_rule_ids(ignore))


def findings_so_far(
    session: Session, settings: Settings, ignore: Sequence[str] = ()
) -> list[Finding]:
    ignored = known_rule_ids([*settings.ignore, *ignore])
    options = Options(ignored, settings.max_calls, settings.max_silence)
    return check_cassette(session.cassette(), options)


def healthy_recording(session: Session, run: Cassette | None = None) -> Run | None:
    """A recording that was made under the same faults says nothing of a run without them."""
    setup = session.setup
    if not setup.share:
        replays_its_faults = session.stack.injector.left_to_source
        return None if replays_its_faults else recording_as_baseline(session)
    shared = next(iter(setup.replay.cassettes), None)
    if not shared and setup.saving and setup.saving.path.exists():
        shared = open_cassette(str(setup.saving.path))
    healthy = {
        owner: part
        for owner, part in (parts_of(shared) if shared else {}).items()
        if not any(exchange.response.faults for exchange in part.exchanges)
    }
    # Another test's part will do if it opens with the same request.
    opening = [setup.matcher.key(exchange.request) for exchange in run.exchanges[:1]] if run else []
    alike = (
        part
        for part in healthy.values()
        if [setup.matcher.key(part.exchanges[0].request)] == opening
    )
    part = healthy.get(setup.share.owner) or next(alike, None) or healthy.get(NOBODY)
    return part and run_in(part, setup)
