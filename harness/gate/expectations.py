"""Whether the calls, results, answer and files of an attempt are those that its probe expects."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from ...analyzers.findings import Finding
from ...analyzers.repeats import count_asked, count_effects
from ...analyzers.rules import gate
from ...analyzers.rules.retries import CALL_RUN_TWICE
from ...transcript.model import IssuedCall
from ...transcript.parsed import ParsedExchange
from ...wire.json.shapes import as_object, excerpt, json_object
from ...wire.neutral.model import Stop, ToolCall
from ..fixtures.tools import as_text
from .evidence import ExpectedCall
from .observed import Observed, finding_at

RESULT_CHARACTERS = 64_000
_ESCAPES = re.compile(r"(?:\\+u[0-9a-fA-F]{4})+")


def position(code: str, text: str) -> int:
    """Where the text cites the code, or -1. JSON's escapes are one more way to spell it."""
    plain = _ESCAPES.sub(lambda found: json.loads('"%s"' % re.sub(r"\\+", r"\\", found[0])), text)  # noqa: UP031
    return unicodedata.normalize("NFC", plain).find(code)


def is_named(name: str, tool: str) -> bool:
    """MCP clients put the server's name before a tool's."""
    return name.endswith(tool)


def calls_for(seen: Observed, wanted: ExpectedCall) -> list[tuple[ParsedExchange, IssuedCall]]:
    calls = ((step, issued) for step in seen.steps for issued in step.attempt.calls)
    return [(step, issued) for step, issued in calls if _is_call(issued.call, wanted)]


def _is_call(call: ToolCall, wanted: ExpectedCall) -> bool:
    return is_named(call.name, wanted.tool) and _carries(json_object(call.arguments), wanted)


def _carries(arguments: Any, wanted: ExpectedCall) -> bool:
    given = as_object(arguments)
    return all(given.get(name) == value for name, value in wanted.arguments.items())


def calls_made(seen: Observed) -> Iterator[Finding]:
    for wanted in seen.probe.calls:
        made = calls_for(seen, wanted)
        if not made:
            yield _why_not_called(seen, wanted)
        elif len({step.attempt.number for step, _ in made}) < len(made):
            yield finding_at(
                made[-1][0], gate.CALL_MADE_TWICE, f"one turn calls {wanted.tool} twice"
            )


def _why_not_called(seen: Observed, wanted: ExpectedCall) -> Finding:
    last, asked = seen.steps[-1], as_text(wanted.arguments)
    conversations = [step.asked for step in seen.steps]
    offered = any(is_named(tool.name, wanted.tool) for c in conversations for tool in c.tools)
    if not (offered or any(conversation.hidden_tools for conversation in conversations)):
        return finding_at(last, gate.TOOL_NOT_OFFERED, f"no request offers {wanted.tool}", "")
    if last.turn.stop is Stop.TRUNCATED:
        return finding_at(
            last, gate.NO_ANSWER, f"the token limit struck before {wanted.tool} was called"
        )
    for step in seen.steps:
        for call in step.turn.tool_calls:
            expected = any(_is_call(call, other) for other in seen.probe.calls)
            if is_named(call.name, wanted.tool) and not expected:
                message = f"{wanted.tool} was to be called with {asked}"
                return finding_at(step, gate.ARGUMENTS_DIFFER, message, call.arguments)
    given = f" with {asked}" if wanted.arguments else ""
    message = f"{wanted.tool} was not called{given}; the stop reason is {last.turn.raw_stop}"
    return finding_at(last, gate.CALL_NOT_MADE, message)


def calls_run(seen: Observed) -> Iterator[Finding]:
    for wanted in seen.probe.calls:
        made = calls_for(seen, wanted)
        if made and not any(run.faithful for _, issued in made for run in issued.runs):
            yield finding_at(
                made[0][0], gate.CALL_NOT_RUN, f"the ledger has no run of {wanted.tool}"
            )


def run_once(seen: Observed, *, under_fault: bool = False) -> Iterator[Finding]:
    """A model may ask for a call again. After a fault, that is the same call sent anew."""
    for wanted in seen.probe.calls:
        made = calls_for(seen, wanted)
        named = (run for run in seen.transcript.runs if is_named(run.tool, wanted.tool))
        runs = [run for run in named if _carries(run.execution.arguments, wanted)]
        effects, asked = count_effects(runs).total(), count_asked(one for _, one in made).total()
        allowed = 1 if under_fault else max(1, asked)
        if effects > allowed:
            message = f"the ledger has {effects} runs of {wanted.tool} where {allowed} should be"
            step = made[-1][0] if made else seen.steps[-1]
            yield finding_at(step, CALL_RUN_TWICE, message, as_text(runs[-1].execution.arguments))


def results_sent(seen: Observed) -> Iterator[Finding]:
    results = [(step, result.content) for step in seen.steps for result, _ in step.new_results]
    for wanted in seen.probe.calls:
        if not any(position(wanted.returns, content) >= 0 for _, content in results):
            what = f" that has {excerpt(wanted.returns)}" if wanted.returns else ""
            message = f"no request holds a result of {wanted.tool}{what}"
            yield finding_at(seen.steps[-1], gate.RESULT_NOT_SENT, message, "")
    for step, content in results:
        if len(content) > RESULT_CHARACTERS:
            message = f"the request holds a result of {len(content):,} characters"
            yield finding_at(step, gate.RESULT_UNCAPPED, message, "")


def answered(seen: Observed) -> Iterator[Finding]:
    """An agent's side requests, such as one for a title, have answers too."""
    codes, last = seen.probe.codes, seen.steps[-1]
    finals = [
        step
        for step in seen.steps
        if _is_final(step) and (step.attempt.has_results or not seen.probe.calls)
    ]
    if not finals:
        lack = "has no text" if not last.turn.text.strip() else "is not a final answer"
        message = f"the last turn {lack}; its stop reason is {last.turn.raw_stop}"
        yield finding_at(last, gate.NO_ANSWER, message)
    elif not any(_cites_in_order(step.turn.text, codes) for step in finals):
        rule = gate.RESULT_UNUSED if seen.probe.calls else gate.CONTEXT_LOST
        yield finding_at(finals[-1], rule, f"the answer was to cite {', and then '.join(codes)}")


def _is_final(step: ParsedExchange) -> bool:
    turn = step.turn
    return turn.stop is Stop.COMPLETE and bool(turn.text.strip()) and not turn.tool_calls


def _cites_in_order(text: str, codes: list[str]) -> bool:
    places = [position(code, text) for code in codes]
    return -1 not in places and places == sorted(places)


def files_right(seen: Observed) -> Iterator[Finding]:
    for name, wanted in seen.probe.files.items():
        found = seen.attempt.files.get(name)
        if (found or "").split() != wanted.split():
            message = f"{name} was to hold {excerpt(wanted, 100)}"
            yield finding_at(seen.steps[-1], gate.WRONG_FILE, message, found or "(no such file)")


def ended_well(seen: Observed) -> Iterator[Finding]:
    attempt = seen.attempt
    if attempt.by_command and attempt.exit_status:
        message = f"the command's exit status is {attempt.exit_status}"
        yield Finding(gate.AGENT_FAILED, message, evidence=attempt.output)
