"""Finds the moments of a response by their meaning, splitting an event where one falls inside it.

At none of them has the client been given part of an argument's value.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ..framing.framer import Framing
from ..json.shapes import value_at
from ..json.spans import safe_cut, span
from ..neutral.call_states import CallProgress
from ..neutral.events import Event, Kind
from ..neutral.model import ToolKind
from .changes import divided, finish, is_delta
from .draft import Draft, NotApplicable, View, copied

_ARGUMENTS = (Kind.ARGUMENTS, Kind.ARGUMENT_VALUE)


@dataclass(frozen=True, slots=True)
class Point:
    """A moment in a response at which a fault can strike."""

    # The response that the point is in, which says the same as the one that was searched.
    view: View
    # How many whole raw events come before it.
    events: int
    # How many bytes do. More than those events hold where the protocol cannot split the next one.
    offset: int


def after_event(view: View, number: int) -> Point:
    if number and (number >= len(view.raw) or view.framing is Framing.WHOLE):
        raise NotApplicable
    return Point(view, number, view.end_of(number))


def first_text(view: View) -> Point:
    view, event = _alone(view, lambda seen: _first(seen.events(Kind.TEXT)))
    if not view.reading.streamed:
        return _inside(view, event, after=True)
    if event.number == view.reading.terminal:
        return _inside(view, event, after=False)
    return _settled(view, event.number)


def first_argument(view: View, position: int) -> Point:
    """After the first fragment of this call's arguments, or as much of it as is safe."""

    def find(seen: View) -> Event:
        events = [e for e in seen.events(Kind.CALL, *_ARGUMENTS) if e.call == position]
        stated = [event for event in events if event.kind is not Kind.CALL and event.value != ""]
        return next(iter(stated or events))

    progress = call_at(view, position)
    view, event = _alone(view, find)
    progress = view.reading.calls[progress.position]
    opens_only = event.kind is Kind.CALL and event.number != progress.done
    if is_delta(event) or opens_only:
        return _settled(view, event.number, progress)
    return _inside(view, event, after=False)


def call_done(view: View, position: int) -> Point:
    """After the event that closes this call, and before the one that ends the response."""
    if not (done := call_at(view, position).done):
        raise NotApplicable
    if not view.reading.streamed:
        holder = next(event for event in view.events(Kind.CALL) if event.call == position)
        return _inside(view, holder, after=True)
    if done == view.reading.terminal or done != view.reading.stopped:
        view = divided(view, done)
        done = view.reading.calls[position].done or done
    if done == view.reading.terminal:
        raise NotApplicable
    return _settled(view, done)


def early(view: View) -> Point:
    """At the first text or argument, whichever comes first; failing both, at the start."""
    found = (
        [e for e in view.events(Kind.TEXT, Kind.CALL) if e.value != ""] if view.understood else []
    )
    if not found:
        return after_event(view, 0)
    return first_text(view) if found[0].call is None else first_argument(view, found[0].call)


def call_at(view: View, position: int) -> CallProgress:
    if not 0 <= position < len(view.reading.calls):
        raise NotApplicable
    return view.reading.calls[position]


def _first(events: list[Event]) -> Event:
    for event in events:
        if event.value:
            return event
    raise NotApplicable


def _alone(view: View, find: Callable[[View], Event]) -> tuple[View, Event]:
    """What `find` finds, in a raw event that says nothing else."""
    view = divided(view, find(view).number)
    return view, find(view)


def _inside(view: View, event: Event, *, after: bool) -> Point:
    """Just before or after a value, in the middle of its raw event."""
    before = _settled(view, event.number - 1)
    view = before.view
    number = before.events + 1
    raw, at = view.raw[number - 1], view.data_start(number)
    if at is None or not raw.data:
        return before
    start, end = span(raw.data, event.path)
    return Point(view, before.events, at + (end if after else start))


def _settled(view: View, number: int, unfinished: CallProgress | None = None) -> Point:
    """The point after an event, with argument text past a safe cut moved to later events."""
    draft = Draft(view)
    for progress in view.reading.calls:
        deltas = [event for event in progress.fragments if is_delta(event)]
        sent = [event for event in deltas if event.number <= number]
        if sent and (len(sent) < len(deltas) or progress is unfinished):
            _hold_back(draft, progress, sent, deltas[len(sent) :], number)
    return after_event(view.of(finish(draft)), number)


def _hold_back(
    draft: Draft, progress: CallProgress, sent: list[Event], later: list[Event], number: int
) -> None:
    text = "".join([event.value for event in sent])
    whole = text + "".join([event.value for event in later])
    room = 0 if progress.call.kind is ToolKind.CUSTOM else safe_cut(whole, len(text))
    if not (held := text[room:]):
        return
    for event in sent:
        draft.put(event.number, event.path, event.value[:room])
        room = max(0, room - len(event.value))
    if later:
        draft.put(later[0].number, later[0].path, held + later[0].value)
    else:
        rest = copied(draft.view.reading.payloads[sent[-1].number - 1])
        value_at(rest, sent[-1].path[:-1])[sent[-1].path[-1]] = held
        draft.insert(number + 1, [rest])
