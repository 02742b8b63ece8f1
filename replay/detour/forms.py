"""Gives a recorded answer in the form that a fallback asks for."""

import re
from base64 import b64encode
from dataclasses import replace

from ...store.redact.bodies import Edit, edit_response
from ...wire.framing.framer import Framing
from ...wire.http.exchange import Request, Response
from ...wire.json.exact import dumps
from ...wire.neutral.model import Other, Part, Stop, Text, ToolCall, ToolKind, Turn, Usage
from ...wire.reader import read_response
from ...wire.writer import call_id, response_id, write_response
from ..library import RecordedExchange
from .context import Question

# What every provider takes for a call's id.
_PORTABLE_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_BYTES_A_TOKEN = 4


def can_answer(turn: Turn, recorded: Question, asked: Question) -> bool:
    """Whether a model could give this turn, and retape can write it."""
    choice, calls = asked.conversation.tool_choice, turn.tool_calls
    if choice != recorded.conversation.tool_choice and (
        choice.mode == ("none" if calls else "required")
        or (choice.names and any(call.name not in choice.names for call in calls))
    ):
        return False
    is_writable = all(call.kind is not ToolKind.BUILT_IN for call in calls)
    # An answer that is only an image, say, would come out empty.
    is_writable &= bool(turn.text or calls or not turn.parts or turn.stop is not Stop.COMPLETE)
    return asked.form == recorded.form or (is_writable and asked.conversation.choices == 1)


def in_form(
    response: Response,
    recording: RecordedExchange,
    recorded: Question,
    request: Request,
    asked: Question,
    seed: int,
) -> Response:
    """`response` answered `recorded`, and is to answer `asked`. New ids vary by `seed`."""
    model = asked.conversation.model
    if (asked.form, model) == (recorded.form, recorded.conversation.model):
        return response
    if not (reading := read_response(recording.request(), response, skim=True)):
        return response
    turn = reading.turn
    if asked.form == recorded.form:
        return _from_model(request, response, turn.model or "", model)
    if asked.adapter.dialect is not recorded.adapter.dialect:
        turn = _translated(turn, asked, seed)
    parts = [part for part in turn.parts if not isinstance(part, Other)]
    usage = turn.usage or Usage(None, None)
    usage = Usage(usage.input or len(request.body) // _BYTES_A_TOKEN, usage.output or 1)
    turn = replace(turn, parts=parts, usage=usage, model=model or turn.model)
    written = write_response(request, asked.conversation, turn)
    return replace(written, head_ms=response.head_ms, end_ms=response.end_ms)


def _translated(turn: Turn, asked: Question, seed: int) -> Turn:
    """Reasoning is signed by its own provider, so it is left out. A call keeps its id if it can."""
    protocol, writer = asked.adapter.name, asked.adapter.dialect.codec.writer
    name = response_id(protocol, turn.id, seed)
    signature = b64encode(name.encode()).decode() if writer.SIGNS_CALLS else None
    parts: list[Part] = []
    for place, part in enumerate(turn.parts):
        if isinstance(part, Text):
            parts.append(Text(part.text))
        elif isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER:
            kept = part.id if _PORTABLE_ID.fullmatch(part.id or "") else None
            new_id = kept or call_id(protocol, name, place)
            parts.append(ToolCall(new_id, part.name, part.arguments or "{}", part.kind, signature))
            signature = None
    usual = Stop.TOOL_CALL if turn.tool_calls else Stop.COMPLETE
    stop = turn.stop if turn.stop in (Stop.TRUNCATED, Stop.FILTERED) else usual
    return Turn(parts, stop, usage=turn.usage, id=name)


def _from_model(request: Request, response: Response, old: str, new: str) -> Response:
    """The same bytes, but for the name of the model that answers."""
    member = re.compile(rb'"model\w*": ?(%s)' % re.escape(dumps(old)))

    def edits(body: bytes, _: Framing) -> list[Edit]:
        return [(*found.span(1), dumps(new)) for found in member.finditer(body)]

    return edit_response(request, response, edits) if old and new else response
