"""Changes what a response says, consistently across its deltas and final objects.

The functions that take a request give back the same response when there is nothing to change.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from itertools import groupby

from ..http.exchange import Request, Response
from ..json.shapes import json_object, value_at
from ..neutral.call_states import CallProgress
from ..neutral.events import Event, Kind
from ..neutral.model import Stop, Text, ToolCall
from .draft import Draft, NotApplicable, View
from .editor import Editor

# The kinds of event that are each a step of their own in a stream.
_STEPS = (Kind.TEXT, Kind.CALL_NAME, Kind.ARGUMENTS, Kind.ARGUMENT_VALUE, Kind.STOP)


def rename_calls(request: Request, response: Response, new_ids: Mapping[str, str]) -> Response:
    """Gives calls new ids, by their old ones."""
    view = View(request, response)
    if not view.understood:
        return response
    draft = Draft(view)
    for event in view.events(Kind.CALL_ID):
        if isinstance(event.value, str) and event.value in new_ids:
            draft.put(event.number, event.path, new_ids[event.value])
    return finish(draft)


def remove_calls(request: Request, response: Response, positions: Collection[int]) -> Response:
    """Calls are named by their place in `Turn.tool_calls`, since Gemini's may have no id."""
    view = View(request, response)
    return without_calls(view, positions) if view.understood and positions else response


def rewrite_arguments(
    request: Request, response: Response, rewrite: Callable[[str], str]
) -> Response:
    """`rewrite` gets each call's whole argument text, however the stream has split it."""
    view = View(request, response)
    if not view.understood:
        return response
    draft = Draft(view)
    for progress, events in zip(view.reading.calls, events_by_call(view), strict=True):
        old = progress.call.arguments
        if old and (new := rewrite(old)) != old:
            set_arguments(draft, events, new)
    return finish(draft)


def rewrite_text(request: Request, response: Response, rewrite: Callable[[str], str]) -> Response:
    """`rewrite` gets each whole block of the answer's text, however the stream has split it."""
    view = View(request, response)
    if not view.understood:
        return response
    draft, index_key = Draft(view), editor_for(view).index_key or ""

    def block(event: Event) -> object:
        index = value_at(view.reading.payloads[event.number - 1], (index_key,))
        return event.path, index, event.restated and event.number

    for _, group in groupby(view.events(Kind.TEXT), block):
        pieces = list(group)
        old = "".join(event.value for event in pieces)
        if (new := rewrite(old)) != old:
            spread(draft, pieces, new)
    return finish(draft)


def editor_for(view: View) -> Editor:
    return view.reading.adapter.dialect.codec.editor


def finish(draft: Draft) -> Response:
    if key := draft.view.reading.adapter.dialect.grammar.sequence_key:
        draft.renumber(key)
    return draft.response()


def events_by_call(view: View) -> list[list[Event]]:
    grouped: list[list[Event]] = [[] for _ in view.reading.calls]
    for event in view.reading.events:
        if event.call is not None:
            grouped[event.call].append(event)
    return grouped


def is_delta(event: Event) -> bool:
    """Whether it is a piece of text that a stream adds, and no statement of the whole."""
    return isinstance(event.value, str) and "delta" in event.path


def set_arguments(draft: Draft, events: list[Event], text: str) -> None:
    """`events` are those of one call. Arguments sent as an object stay one if the text is one."""
    stated = [event for event in events if event.kind is Kind.ARGUMENTS]
    deltas = [event for event in stated if is_delta(event)]
    spread(draft, deltas, text)
    parsed = json_object(text)
    for event in stated:
        if not is_delta(event):
            as_text = isinstance(event.value, str) or parsed is None
            draft.put(event.number, event.path, text if as_text else parsed)
    editor_for(draft.view).replace_argument_values(draft, events, parsed)


def spread(draft: Draft, deltas: list[Event], text: str) -> None:
    """Makes the deltas add up to the text. Those before and after the change stay as they are."""
    first, last, start, end = 0, len(deltas) - 1, 0, len(text)
    while first < last and text.startswith(deltas[first].value, start):
        start += len(deltas[first].value)
        first += 1
    while first < last and text.endswith(deltas[last].value, start, end):
        end -= len(deltas[last].value)
        last -= 1
    for event in deltas[first : last + 1]:
        stop = end if event is deltas[last] else min(end, start + len(event.value))
        draft.put(event.number, event.path, text[start:stop])
        start = stop


def without_calls(view: View, positions: Collection[int]) -> Response:
    """With no call left, the response stops as a plain answer does."""
    draft, editor, reading = Draft(view), editor_for(view), view.reading
    doomed = [event for event in reading.events if event.call in positions]
    _close_index_gaps(draft, positions)
    # A call is an entry in a list of its event, or else the whole event is about it.
    listed = [event for event in doomed if event.kind is Kind.CALL and len(event.path) > 1]
    for event in listed:
        draft.delete(event.number, event.path)
    shared = {event.number for event in listed} | {reading.stopped, reading.terminal}
    for number in {event.number for event in doomed} - shared:
        draft.drop(number)
    if reading.turn.stop is Stop.TOOL_CALL and all(c.position in positions for c in reading.calls):
        editor.set_stop(draft, Stop.COMPLETE)
    editor.tidy(draft)
    return finish(draft)


def _close_index_gaps(draft: Draft, removed: Collection[int]) -> None:
    view = draft.view
    indexes = [event for event in view.events(Kind.CALL_INDEX) if type(event.value) is int]
    freed = {event.value for event in indexes if event.call in removed}
    freed -= {event.value for event in indexes if event.call not in removed}
    for number, path in editor_for(view).indexes(view):
        index = value_at(view.reading.payloads[number - 1], path)
        if type(index) is int and (gaps := sum(gap < index for gap in freed)):
            draft.put(number, path, index - gaps)


def divided(view: View, number: int) -> View:
    """The same response, in which an event that took several steps at once takes them singly."""
    steps = [event for event in view.events(*_STEPS) if event.number == number]
    if len(steps) < 2 or not view.reading.streamed:
        return view
    payload = view.reading.payloads[number - 1]
    pieces = editor_for(view).divide(payload)
    if len(pieces) < 2:
        return view
    draft = Draft(view)
    draft.replace(number, pieces)
    return view.of(finish(draft))


def closing_event(view: View) -> int:
    """The event that closes a response's content. Raises NotApplicable if it has not ended well."""
    reading = view.reading
    closing = reading.stopped or reading.terminal
    if not closing or reading.failed or reading.pending:
        raise NotApplicable
    return closing


def with_part(view: View, part: Text | ToolCall) -> Response:
    view = divided(view, closing_event(view))
    draft = Draft(view)
    editor_for(view).append(draft, part, closing_event(view))
    return finish(draft)


def shorten_text(draft: Draft, length: int) -> None:
    """Keeps the first `length` characters of the answer."""
    kept: defaultdict[str, str] = defaultdict(str)
    events = draft.view.events(Kind.TEXT)
    pieces: list[str] = []
    room = length
    for event in events:
        if event.restated:
            # A statement of the whole follows its own deltas, or repeats an earlier statement.
            if pieces:
                kept[event.value], pieces = "".join(pieces), []
            draft.put(event.number, event.path, kept[event.value])
            continue
        piece = event.value[:room]
        room -= len(piece)
        if is_delta(event):
            pieces.append(piece)
        else:
            kept[event.value] = piece
        if piece or not _stands_alone(draft.view, event):
            draft.put(event.number, event.path, piece)
        else:
            draft.drop(event.number)


def _stands_alone(view: View, event: Event) -> bool:
    """Whether it is a delta in a raw event that has no part in the response's end."""
    return is_delta(event) and event.number not in (view.reading.stopped, view.reading.terminal)


def arguments_as_object(draft: Draft, progress: CallProgress, events: list[Event]) -> bool:
    """Sends a call's argument text as an object, in one piece. False if there is no such text."""
    parsed = json_object(progress.call.arguments)
    stated = [e for e in events if e.kind is Kind.ARGUMENTS and isinstance(e.value, str)]
    if parsed is None or not stated:
        return False
    opening_path = editor_for(draft.view).opening_arguments
    only_deltas = all(map(is_delta, stated))
    in_first_delta = only_deltas and not opening_path
    for event in stated:
        if not is_delta(event) or (in_first_delta and event is stated[0]):
            draft.put(event.number, event.path, parsed)
        elif len(event.path) > 2 and not in_first_delta:
            draft.delete(event.number, event.path)
        else:
            draft.drop(event.number)
    if only_deltas and opening_path:
        opening = next(event for event in events if event.kind is Kind.CALL)
        draft.put(opening.number, (*opening.path, *opening_path), parsed)
    return True
