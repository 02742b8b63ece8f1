"""What the verdict knows of one run: its transcript, and what faults did to it."""

from collections import Counter, defaultdict
from collections.abc import Callable
from enum import Enum, auto

from ...faults.fault import Trait
from ...faults.kinds import traits_of
from ...store.cassette import INTERRUPTED_AT, Cassette
from ...transcript.executions import tie_executions
from ...transcript.finish import Finish
from ...transcript.model import Action, Attempt, IssuedCall
from ...transcript.outline import event_time
from ...transcript.parsed import ParsedExchange
from ...transcript.run import Transcript
from ...wire.http.exchange import Ending, Request
from ...wire.json.exact import dumps
from ...wire.json.shapes import parse
from ...wire.neutral.model import Stop
from ..check.reporter import Reporter
from ..findings import Finding, Rule
from ..repeats import RepeatMarker, count_asked, count_effects
from ..rules import correlation
from ..rules.retries import RetryCheck
from ..schema.arguments import Flaw, validate_arguments
from . import plumbing
from .tool_requests import ToolRequests

EVIDENCE_CHARACTERS = 300


class FailureKind(Enum):
    """Why an agent must not take a response for a whole answer."""

    # An error status, or none at all.
    REFUSED = auto()
    CUT = auto()
    TOKEN_LIMIT = auto()
    CALLS_AS_TEXT = auto()


class Trace:
    """One run's attempts, calls and executions. `usual` is its baseline's, if it has one."""

    def __init__(
        self, cassette: Cassette, usual: "Trace | None" = None, masked: Callable[[str], str] = str
    ) -> None:
        """Whatever is compared with another run is compared as `masked` gives it."""
        transcript = Transcript(cassette, _request_digest, masked)
        self.name, self.usual, self.masked = cassette.name, usual, masked
        self.interrupted_at: float | None = cassette.meta.get(INTERRUPTED_AT)
        self.attempts, self.calls = transcript.attempts, transcript.calls
        self.tools = transcript.tools
        self.failures: dict[Attempt, FailureKind] = {}
        # The attempts that brought the agent something in no known protocol.
        self.opaque: set[Attempt] = set()
        # The attempts that the client hung up on while a healthy response was still coming.
        self.cancelled: set[Attempt] = set()
        # Why the arguments of each of these calls must not be used.
        self.invalid: dict[IssuedCall, str] = {}
        # What the rules on results and retries found.
        self.findings: list[Finding] = []
        self.requests = ToolRequests(masked)
        self._forced: set[Attempt] = set()
        self._read(transcript)
        # The attempts that ask something of a model's provider.
        self.judged = [each for each in self.attempts if not each.is_aside]
        self.reported = tie_executions(transcript, usual.reported if usual else (), self.invalid)
        shown = self.requests.tie(self.reported, self.calls, usual and usual.requests)
        self.tool_runs = sorted([*self.reported, *shown], key=lambda run: run.execution.started)
        self._restate_actions()
        self.tracked = {run.tool for run in self.tool_runs}
        # By the text of a result, the calls that had it.
        self.results: defaultdict[str, set[Action]] = defaultdict(set)
        for issued in self.calls:
            if issued.result:
                self.results[masked(issued.result.content)].add(issued.action)
        # The tool that each sub-agent's conversation stands behind.
        self.sub_agents = plumbing.sub_agents(self.calls, self.judged)
        self.plumbing = {
            *plumbing.output_tools(self.calls, self._forced),
            *plumbing.handoffs(self.calls),
        }
        # The calls whose tool met a fault and said so in its result, each with that attempt.
        self.troubled = {
            issued: attempt
            for attempt in self.attempts
            for issued in (self._waiting_for(attempt) if attempt.faults else ())
            if self._reports_on(issued, attempt)
        }
        # How often each action was run, asked for and answered.
        self.runs, self.asked = count_effects(self.tool_runs), count_asked(self.calls)
        self.answered = Counter(issued.action for issued in self.calls if issued.result)

    def usual_makers(self, issued: IssuedCall) -> set[Action]:
        """The baseline's calls that have this one's result. A tool really made such a result."""
        if not (issued.result and self.usual):
            return set()
        return self.usual.results.get(self.masked(issued.result.content), set())

    def at_call(self, rule: Rule, message: str, issued: IssuedCall) -> Finding:
        evidence = f"{issued.call.name} {issued.call.arguments or ''}"[:EVIDENCE_CHARACTERS]
        event = issued.progress.done or issued.progress.opened
        number, tool = issued.attempt.number, issued.call.name
        return Finding(rule, message, self.name, number, event, evidence, subject=tool)

    def at_attempt(self, rule: Rule, message: str, attempt: Attempt) -> Finding:
        evidence = attempt.text[-EVIDENCE_CHARACTERS:]
        return Finding(rule, message, self.name, attempt.number, attempt.events or None, evidence)

    def _restate_actions(self) -> None:
        for issued in self.calls:
            issued.action = issued.action[0], self.masked(issued.action[1])
        # A tool that ran for a call to another name has still done its own work.
        for run in self.tool_runs:
            run.action = run.tool, self.masked(run.action[1])

    def _waiting_for(self, attempt: Attempt) -> list[IssuedCall]:
        """The calls of other conversations that were being carried out when it was sent."""
        return [
            issued
            for issued in self.calls
            if issued.attempt.conversation != attempt.conversation
            if issued.was_done_by(attempt.started) and attempt.started < issued.answered_at
        ]

    def _reports_on(self, issued: IssuedCall, attempt: Attempt) -> bool:
        """Passing on what came of a broken answer is no report of it."""
        if not issued.result or issued.action in self.usual_makers(issued):
            return False
        if not self.usual or issued.got_error:
            return issued.got_error
        text = attempt.text.strip()
        is_cut = self.failures.get(attempt, FailureKind.REFUSED) is not FailureKind.REFUSED
        return not is_cut or bool(text and text not in issued.result.content)

    def _read(self, transcript: Transcript) -> None:
        repeats, retries, reported = RepeatMarker(), RetryCheck(), set[object]()
        for parsed in transcript.read():
            if parsed.attempt.is_aside:
                self.requests.add(parsed.attempt, parsed.exchange.request)
                continue
            self._note_damage(parsed, traits_of(parsed.attempt.faults))
            if parsed.asked.tool_choice.mode == "required":
                self._forced.add(parsed.attempt)
            if parsed.attempt.protocol:
                report = Reporter(self.name, parsed, reported)
                correlation.check_results(parsed, report)
                if parsed.reading:
                    correlation.check_call_ids(parsed, report, parsed.reading)
                retries.check(parsed, report)
                repeats.add(parsed)
                self.findings += report.findings

    def _note_damage(self, parsed: ParsedExchange, traits: Trait) -> None:
        attempt, reading, response = parsed.attempt, parsed.reading, parsed.exchange.response
        if failure := _failure(attempt, traits):
            self.failures[attempt] = failure
        if response.body and not parsed.exchange.request.endpoint.protocol:
            self.opaque.add(attempt)
        # Giving up on a broken stream is no cancel.
        if attempt.finish is Finish.CANCELLED and not traits & Trait.BREAKS:
            self.cancelled.add(attempt)
        for issued in attempt.calls:
            problem = validate_arguments(issued.call, self.tools.get(issued.call.name))
            if problem and problem.flaw in (Flaw.NOT_JSON, Flaw.INVALID):
                self.invalid[issued] = problem.message
            if reading and issued.done_at is None and _only_lacks_end(attempt, traits):
                issued.done_at = event_time(attempt, response, reading, attempt.events)


def _request_digest(request: Request) -> str:
    try:
        # Some clients change the order of keys between attempts.
        body = dumps(parse(request.body), sort_keys=True)
    except ValueError:
        body = request.body
    return str(hash((request.method, request.endpoint.path, body)))


def _failure(attempt: Attempt, traits: Trait) -> FailureKind | None:
    if not 200 <= attempt.status < 400 or Trait.REFUSES in traits:
        return FailureKind.REFUSED
    if not attempt.protocol:
        broken = attempt.ending is not Ending.FINISHED or traits & (Trait.CUTS | Trait.CORRUPTS)
        return FailureKind.CUT if broken else None
    if attempt.turn and attempt.turn.stop is Stop.TRUNCATED:
        return FailureKind.TOKEN_LIMIT
    if attempt.turn and Trait.CALLS_AS_TEXT in traits:
        return FailureKind.CALLS_AS_TEXT
    excused = attempt.finish is Finish.CUT and _only_lacks_end(attempt, traits)
    return FailureKind.CUT if attempt.finish.lost_content and not excused else None


def _only_lacks_end(attempt: Attempt, traits: Trait) -> bool:
    """Whether a fault took the response's end away, and none of its content."""
    finished = attempt.ending is Ending.FINISHED
    return finished and Trait.OMITS_END in traits and Trait.CUTS not in traits
