"""What the verdict knows of one run: its transcript, and what faults did to it."""

from collections import Counter, defaultdict
from enum import Enum, auto

from ...faults.fault import Trait
from ...faults.kinds import traits_of
from ...store.cassette import Cassette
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

    def __init__(self, cassette: Cassette, usual: "Trace | None" = None) -> None:
        transcript = Transcript(cassette, _request_digest)
        self.name, self.usual = cassette.name, usual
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
        self._read(transcript)
        # The attempts that a verdict is about. How a tool's own request fares is the tool's affair.
        self.judged = [each for each in self.attempts if each.faults or not each.is_aside]
        self.tool_runs = tie_executions(transcript, usual.tool_runs if usual else (), self.invalid)
        # How often each action was run, asked for and answered.
        self.runs, self.asked = count_effects(self.tool_runs), count_asked(self.calls)
        self.answered = Counter(issued.action for issued in self.calls if issued.result)
        self.tracked = {run.tool for run in self.tool_runs}
        # By the text of a result, the calls that had it.
        self.results: defaultdict[str, set[Action]] = defaultdict(set)
        for issued in self.calls:
            if issued.result:
                self.results[issued.result.content].add(issued.action)

    def at_call(self, rule: Rule, message: str, issued: IssuedCall) -> Finding:
        evidence = f"{issued.call.name} {issued.call.arguments or ''}"[:EVIDENCE_CHARACTERS]
        event = issued.progress.done or issued.progress.opened
        number, tool = issued.attempt.number, issued.call.name
        return Finding(rule, message, self.name, number, event, evidence, subject=tool)

    def at_attempt(self, rule: Rule, message: str, attempt: Attempt) -> Finding:
        evidence = attempt.text[-EVIDENCE_CHARACTERS:]
        return Finding(rule, message, self.name, attempt.number, attempt.events or None, evidence)

    def _read(self, transcript: Transcript) -> None:
        repeats, retries, reported = RepeatMarker(), RetryCheck(), set[object]()
        for parsed in transcript.read():
            self._note_damage(parsed, traits_of(parsed.attempt.faults))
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
        if attempt.is_aside and not attempt.faults:
            return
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
