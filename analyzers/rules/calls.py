"""A turn's calls against the tools, schemas and tool choice of its own request."""

from itertools import pairwise

from ...transcript.parsed import ParsedExchange
from ...wire.json.shapes import excerpt
from ...wire.neutral.call_states import CallProgress, CallState
from ...wire.neutral.model import Conversation, Other, Stop, Tool, ToolCall, ToolKind
from ...wire.neutral.observations import Deviation
from ...wire.reader import Reading
from ..check.reporter import Reporter
from ..findings import Area, Rule, Severity, Side
from ..schema.arguments import Flaw, SchemaProblem, validate_arguments, validate_schema

CALL_UNFINISHED = Rule(
    "call-unfinished",
    Severity.ERROR,
    Area.TOOL_STREAM,
    "The response ends normally, but one of its calls was never closed.",
    "Have the server send each call's closing event. Clients that wait for it lose the call.",
)
CALL_NAME_MISSING = Rule(
    "call-name-missing",
    Severity.ERROR,
    Area.TOOL_STREAM,
    "A streamed call never gets a name.",
    "Have the server send the tool's name in the event that opens the call.",
)
FINISH_HIDES_TRUNCATION = Rule(
    "finish-hides-truncation",
    Severity.ERROR,
    Area.FINISH,
    "The token limit cut a call's arguments short, but the stop reason does not say so.",
    "Have the server stop with `length` or `max_tokens`, and raise the limit.",
)
ARGUMENTS_CUMULATIVE = Rule(
    "arguments-cumulative",
    Severity.ERROR,
    Area.TOOL_STREAM,
    "Each delta restates the arguments so far, so joining them gives nonsense.",
    "Have the server send only what is new in each delta.",
)
ARGUMENTS_UNASSEMBLED = Rule(
    "arguments-unassembled",
    Severity.ERROR,
    Area.TOOL_STREAM,
    "A call's streamed fragments do not join into JSON, and no token limit explains it.",
    "Answer with an error result and never repair the JSON. The server may be losing fragments.",
)
ARGUMENTS_NOT_JSON = Rule(
    "arguments-not-json",
    Severity.ERROR,
    Area.TOOL_SCHEMA,
    "A call's arguments are not JSON, and no token limit explains it.",
    "Answer with an error result and never repair the JSON. Use strict tools where offered.",
)
ARGUMENTS_INVALID = Rule(
    "arguments-invalid",
    Severity.ERROR,
    Area.TOOL_SCHEMA,
    "A call's arguments fail the schema that the request gave for its tool.",
    "Validate before running, and answer with an error result. Use strict tools where offered.",
)
ARGUMENTS_EMPTY = Rule(
    "arguments-empty",
    Severity.ERROR,
    Area.TOOL_SCHEMA,
    "A call that needs no arguments has an empty string or null in place of `{}`.",
    "Have the server send `{}`. A JSON parser raises on these, as the SDK does for strict tools.",
)
ARGUMENTS_UNCHECKED = Rule(
    "arguments-unchecked",
    Severity.WARNING,
    Area.TOOL_SCHEMA,
    "Arguments could not be validated: the schema refers to another document, or runs away.",
    "Put every `$ref` target in `$defs`, and simplify the pattern or recursion that is named.",
    Side.CLIENT,
)
SCHEMA_INVALID = Rule(
    "schema-invalid",
    Severity.ERROR,
    Area.TOOL_SCHEMA,
    "A tool's schema is not valid JSON Schema.",
    "Correct the tool's definition. Providers refuse it, or quietly stop enforcing it.",
    Side.CLIENT,
)
RESENT_ARGUMENTS = Rule(
    Deviation.RESENT_ARGUMENTS.value,
    Severity.ERROR,
    Area.TOOL_SCHEMA,
    "A call in the history has arguments that are not an object, where the protocol needs one.",
    "Parse the arguments before you send the call back. Send `{}` for ones that do not parse.",
    Side.CLIENT,
)
TOOLS_NOT_DECLARED = Rule(
    Deviation.TOOLS_NOT_DECLARED.value,
    Severity.ERROR,
    Area.TOOL_SCHEMA,
    "The history has calls or results, but the request declares no tools, which Converse refuses.",
    "Send `toolConfig` with every request of the conversation, or turn those blocks into text.",
    Side.CLIENT,
)
TOOL_UNKNOWN = Rule(
    "tool-unknown",
    Severity.ERROR,
    Area.TOOL_SCHEMA,
    "A call names a tool that the request did not offer.",
    "Answer with an error result that lists the tools, and run nothing.",
)
TOOL_CHOICE_IGNORED = Rule(
    "tool-choice-ignored",
    Severity.ERROR,
    Area.TOOL_SCHEMA,
    "The turn lacks a call that the tool choice demands, or has one that it forbids.",
    "Check for the call instead of assuming it, or use a server that enforces tool choice.",
)
PARALLEL_CALLS_IGNORED = Rule(
    "parallel-calls-ignored",
    Severity.WARNING,
    Area.TOOL_SCHEMA,
    "The turn has several calls, though the request allowed only one.",
    "Answer every call anyway, or the next request will be refused.",
)

_CUT_SHORT = (Stop.TRUNCATED, Stop.FILTERED, Stop.ERROR)


def check_schemas(report: Reporter, conversation: Conversation) -> None:
    for tool in conversation.tools:
        problem = validate_schema(tool)
        if problem and problem.flaw is Flaw.BAD_SCHEMA and report.is_new(tool.name, problem):
            report(SCHEMA_INVALID, f"the schema of {excerpt(tool.name)}: {problem.message}")


def check_calls(parsed: ParsedExchange, report: Reporter, reading: Reading) -> None:
    """Moves each call that may run to validated."""
    if not reading.calls and not reading.alternatives:
        return
    offered = parsed.conversation.tools if parsed.conversation else []
    tools = {(None, tool.name): tool for tool in offered}
    by_name = tools | {(tool.namespace, tool.name): tool for tool in offered}
    for progress in reading.calls:
        # A limit or a filter may stop the last call anywhere.
        excused = reading.turn.stop in _CUT_SHORT and progress is reading.calls[-1]
        if progress.done is None:
            if reading.terminal and not (excused or reading.pending or progress.damaged):
                message = f"the call to {excerpt(progress.call.name)} was never closed"
                report(CALL_UNFINISHED, message, reading.terminal)
        elif not progress.damaged and _check_call(parsed, report, progress, by_name, excused):
            progress.advance(CallState.VALIDATED)
    for turn in reading.alternatives:
        for call in turn.tool_calls if reading.terminal and turn.stop not in _CUT_SHORT else ():
            other = CallProgress(call, 0, 1, done=reading.terminal)
            _check_call(parsed, report, other, by_name, excused=False)


def _check_call(
    parsed: ParsedExchange,
    report: Reporter,
    progress: CallProgress,
    tools: dict[tuple[str | None, str], Tool],
    excused: bool,
) -> bool:
    call, asked = progress.call, parsed.conversation
    tool = tools.get((call.namespace, call.name)) or tools.get((None, call.name))
    if not call.name and parsed.reading and parsed.reading.streamed:
        report(CALL_NAME_MISSING, "the call has no name", progress.opened)
        return False
    if not tool and (not call.name or (asked and not asked.hidden_tools)):
        names = ", ".join(dict.fromkeys(name for _, name in tools)) or "none"
        message = f"{excerpt(call.name)} is not among the tools offered: {names[:200]}"
        report(TOOL_UNKNOWN, message, progress.opened)
        return False
    problem = validate_arguments(call, tool)
    if problem is None:
        optional = parsed.contract.arguments_optional or call.kind is not ToolKind.FUNCTION
        if not (call.arguments or optional or excused):
            message = f"the arguments of {excerpt(call.name)} are {excerpt(call.arguments)}"
            report(ARGUMENTS_EMPTY, message, progress.done)
    elif not excused and problem.flaw is Flaw.NOT_JSON and _used_all_tokens(parsed):
        message = f"the arguments of {excerpt(call.name)} break off at the token limit"
        report(FINISH_HIDES_TRUNCATION, message, progress.done, call.arguments or "")
    elif not excused and (rule := _rule_for(problem, progress)):
        what = "are not JSON" if problem.flaw is Flaw.NOT_JSON else "fail its schema"
        what = "were not checked" if problem.flaw is Flaw.UNCHECKED else what
        message = f"the arguments of {excerpt(call.name)} {what}: {problem.message}"
        report(rule, message, progress.done, call.arguments or "")
    return problem is None


def _used_all_tokens(parsed: ParsedExchange) -> bool:
    limit = parsed.conversation and parsed.conversation.max_tokens
    usage = parsed.reading and parsed.reading.turn.usage
    return bool(limit and usage and usage.output == limit)


def _rule_for(problem: SchemaProblem, progress: CallProgress) -> Rule | None:
    if problem.flaw is not Flaw.NOT_JSON:
        return {Flaw.INVALID: ARGUMENTS_INVALID, Flaw.UNCHECKED: ARGUMENTS_UNCHECKED}.get(
            problem.flaw
        )
    pieces = [str(fragment.value) for fragment in progress.fragments]
    if len(pieces) > 1 and all(later.startswith(earlier) for earlier, later in pairwise(pieces)):
        return ARGUMENTS_CUMULATIVE
    streamed = len(pieces) > 1 or (pieces and progress.fragments[0].number != progress.opened)
    return ARGUMENTS_UNASSEMBLED if streamed else ARGUMENTS_NOT_JSON


def check_tool_choice(report: Reporter, conversation: Conversation, reading: Reading) -> None:
    choice, turn = conversation.tool_choice, reading.turn
    for progress in reading.calls if choice.mode == "none" or choice.names else ():
        name = progress.call.name
        if name not in choice.names and progress.state is CallState.VALIDATED:
            allowed = ", ".join(choice.names) or "no tool"
            message = f"{excerpt(name)} was called, but the tool choice allows {allowed}"
            report(TOOL_CHOICE_IGNORED, message, progress.opened)
    # A provider's own tool satisfies the choice too, and a refusal overrides it.
    acted = any(isinstance(part, ToolCall | Other) for part in turn.parts)
    if choice.mode == "required" and turn.stop is Stop.COMPLETE and not acted:
        wanted = " or ".join(choice.names) or "a tool"
        message = f"the tool choice demands a call to {wanted}, but the turn has none"
        report(TOOL_CHOICE_IGNORED, message, reading.stopped, turn.text)
    if not conversation.parallel_calls and len(reading.calls) > 1:
        message = f"the turn has {len(reading.calls)} calls, though parallel calls are off"
        report(PARALLEL_CALLS_IGNORED, message, reading.calls[1].opened)
