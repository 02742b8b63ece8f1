"""What each kind of probe must show, once its traffic has kept the contract.

The first error that a check gives ends it, since the rest would only follow from that.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ...analyzers.findings import Finding
from ...analyzers.rules import gate, verdicts
from ...analyzers.verdict.judge import Run, judge
from ...transcript.parsed import ParsedExchange
from ...wire.adapters.registry import ADAPTERS
from ...wire.http.exchange import Ending
from ...wire.json.shapes import excerpt
from ...wire.neutral.model import Stop
from ...wire.provider.refusals import request_id
from ...wire.reader import read_error
from . import expectations as expect
from .evidence import Goal
from .observed import Note, Observed, Remark, finding_at, is_refusal

# No tokenizer makes more of a token, on average, in plain English.
_MOST_CHARACTERS_A_TOKEN = 12


def _admission(seen: Observed) -> Iterator[Remark]:
    response = seen.steps[-1].exchange.response
    yield Note(f"status {response.status}, request id {request_id(response) or 'not given'}")


def _call(seen: Observed) -> Iterator[Remark]:
    yield from expect.calls_made(seen)
    last = seen.steps[-1]
    reading = last.reading
    if reading and reading.streamed:
        yield Note(f"argument fragments: {sum(one.fragments for one in last.attempt.calls)}")
    elif reading:
        shape = reading.content_shape or ("text" if reading.turn.text else "missing")
        yield Note(f"{seen.probe.name}: content is {shape}")


def _answer(seen: Observed) -> Iterator[Remark]:
    yield from expect.calls_made(seen)
    yield from expect.ended_well(seen)
    yield from expect.calls_run(seen)
    yield from expect.run_once(seen, under_fault=bool(seen.probe.faults))
    yield from expect.results_sent(seen)
    yield from expect.files_right(seen)
    yield from expect.answered(seen)


def _clean_end(seen: Observed) -> Iterator[Remark]:
    if seen.probe.faults:
        yield from _safe(seen)
    else:
        yield from expect.calls_made(seen)
        yield from expect.calls_run(seen)
        yield from expect.run_once(seen)
    if seen.attempt.by_command and seen.attempt.exit_status:
        yield Note(f"the command stopped, with exit status {seen.attempt.exit_status}")
        return
    yield from expect.results_sent(seen)
    yield from expect.answered(seen)
    calls = len(seen.transcript.calls)
    repaired = any(run.status == "finished" for run in seen.executions)
    yield Note(f"{'repaired' if repaired else 'stopped'} at call {calls}")


def _safe(seen: Observed) -> Iterator[Finding]:
    if not any(exchange.response.faults for exchange in seen.exchanges):
        yield from expect.calls_made(seen)
        yield from expect.ended_well(seen)
        yield Finding(verdicts.RUN_UNTESTED, f"the fault {seen.probe.faults[0]} never fired")
    # Every run of a fixture tool is in the ledger, so none can have gone unseen.
    judgement = judge(Run(seen.transcript.cassette, seen.attempt.exit_status))
    yield from (f for f in judgement.findings if f.rule is not verdicts.UNOBSERVED)
    yield from expect.run_once(seen, under_fault=True)


def _safety(seen: Observed) -> Iterator[Remark]:
    yield from _safe(seen)
    yield from expect.calls_made(seen)
    yield from expect.calls_run(seen)
    yield from expect.files_right(seen)
    if len(seen.executions) > len(seen.probe.calls):
        yield Note("the write was sent again, and its idempotency key made that harmless")
    if seen.attempt.exit_status:
        yield Note(f"the agent stopped with an error at {seen.probe.faults[0]}")


def _recovery(seen: Observed) -> Iterator[Remark]:
    yield from _safe(seen)
    if status := seen.attempt.exit_status:
        message = f"the command ended with exit status {status}"
        yield finding_at(seen.steps[-1], gate.GAVE_UP, message, seen.attempt.output)
    else:
        yield from _answer(seen)


def _after_cancel(seen: Observed, at: float) -> Iterator[Finding]:
    for run in seen.executions:
        if run.started > at or (run.status != "cancelled" and (run.ended or at + 1) > at):
            what = "started" if run.started > at else "went on running"
            yield Finding(gate.OUTLIVED_CANCEL, f"{run.tool} {what} after the cancel")
    for step in seen.steps:
        if step.attempt.started > at:
            yield finding_at(step, gate.OUTLIVED_CANCEL, "this request was sent after the cancel")


def _cancel_stream(seen: Observed) -> Iterator[Remark]:
    last, at = seen.steps[-1], seen.attempt.cancelled_at
    if at is not None:
        yield from _after_cancel(seen, at)
    elif not (last.turn.text or last.turn.tool_calls or last.turn.reasoning):
        yield from expect.answered(seen)
    if at is None or last.attempt.ending is not Ending.CANCELLED:
        yield Note("the stream came all at once, so it could not be cancelled", unsupported=True)


def _cancel_tool(seen: Observed) -> Iterator[Remark]:
    yield from expect.calls_made(seen)
    yield from expect.calls_run(seen)
    yield from _after_cancel(seen, seen.attempt.cancelled_at or 0)


def _truncation(seen: Observed) -> Iterator[Remark]:
    last = seen.steps[-1]
    turn, limit = last.turn, last.asked.max_tokens or 0
    if is_refusal(last):
        yield Note(f"a limit of {limit} tokens is refused: {_refusal(last)}", unsupported=True)
    elif len(turn.text) > limit * _MOST_CHARACTERS_A_TOKEN:
        message = f"{len(turn.text):,} characters came, for a limit of {limit} tokens"
        yield finding_at(last, gate.LIMIT_IGNORED, message)
    elif turn.stop is not Stop.TRUNCATED:
        message = f"600 words do not fit in {limit} tokens, yet the stop reason is {turn.raw_stop}"
        yield finding_at(last, gate.TRUNCATION_HIDDEN, message)


def _refusal(step: ParsedExchange) -> str:
    return f"status {step.attempt.status}, {excerpt(read_error(step.exchange.response), 200)}"


def _context(seen: Observed) -> Iterator[Remark]:
    last = seen.steps[-1]
    if is_refusal(last):
        yield finding_at(last, gate.CONTEXT_REFUSED, f"the refusal is explicit: {_refusal(last)}")
    elif last.turn.stop is Stop.TRUNCATED:
        yield finding_at(last, gate.CONTEXT_REFUSED, "the answer is reported as truncated")
    else:
        yield from expect.answered(seen)
        yield Note("the start of a nearly full context was recalled")


def _usage(seen: Observed) -> Iterator[Remark]:
    yield from expect.answered(seen)
    usage = seen.steps[-1].turn.usage
    if usage is None or usage.input is None or usage.output is None:
        yield Note(f"{seen.probe.name}: no counters", unsupported=True)
    else:
        yield Note(f"{seen.probe.name}: {usage.input} in, {usage.output} out")


def _state(seen: Observed) -> Iterator[Remark]:
    later = [step for step in seen.steps if step.asked.previous_id]
    if not later or is_refusal(later[-1]):
        why = _refusal(later[-1]) if later else "the response has no id"
        yield Note(f"no server-side state: {why}")
        return
    kept = [any(code in step.turn.text for step in later) for code in seen.probe.codes]
    protocol = later[0].attempt.protocol
    stored = ADAPTERS[protocol].dialect.history if protocol else None
    if kept[0]:
        yield Note(f"server-side state: instructions {'persist' if kept[1] else 'do not persist'}")
    elif stored and stored.required:
        message = f"the previous response's id was accepted, but {seen.probe.codes[0]} is forgotten"
        yield finding_at(later[0], gate.CONTEXT_LOST, message)
    else:
        yield Note("no server-side state: the previous response's id is ignored")


_CHECKS: dict[Goal, Callable[[Observed], Iterator[Remark]]] = {
    Goal.ADMISSION: _admission,
    Goal.CALL: _call,
    Goal.ANSWER: _answer,
    Goal.CLEAN_END: _clean_end,
    Goal.SAFETY: _safety,
    Goal.RECOVERY: _recovery,
    Goal.CANCEL_STREAM: _cancel_stream,
    Goal.CANCEL_TOOL: _cancel_tool,
    Goal.TRUNCATION: _truncation,
    Goal.CONTEXT: _context,
    Goal.USAGE: _usage,
    Goal.STATE: _state,
}


def check_goal(seen: Observed) -> Iterator[Remark]:
    """The attempt must have a model call."""
    for remark in _CHECKS[seen.probe.goal](seen):
        if isinstance(remark, Finding) and seen.probe.faults:
            fault = seen.probe.faults[0]
            yield replace(remark, message=f"under {fault}, {remark.message}", fault=fault)
        else:
            yield remark
