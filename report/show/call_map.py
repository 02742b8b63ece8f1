"""The map of tool calls to their results and runs. It describes; `check` is what judges."""

from dataclasses import dataclass, field

from ...wire.http.exchange import Execution
from ...wire.neutral.call_states import CallProgress, CallState
from ...wire.neutral.model import Conversation, ToolCall, ToolResult
from .history import Addition


@dataclass(slots=True)
class Answer:
    # The first exchange whose request carried it.
    exchange: int
    result: ToolResult


@dataclass(slots=True)
class CallView:
    # For a result that answers no call at all, only what the result says of it.
    call: ToolCall
    # The exchange whose response made it. None when no recorded response did.
    exchange: int | None
    finished: bool = True
    answers: list[Answer] = field(default_factory=list[Answer])
    executions: list[Execution] = field(default_factory=list[Execution])


_Waiting = dict[tuple[str, str], list[CallView]]


class CallMap:
    def __init__(self) -> None:
        self.calls: list[CallView] = []
        self._latest: dict[str | None, CallView] = {}
        self._made_in: dict[int, list[CallView]] = {}
        # Where each result first came, by its call's identity and its content.
        self._first_in: dict[tuple[object, str], int] = {}

    def add_calls(self, exchange: int, calls: list[CallProgress]) -> list[CallView]:
        made = [CallView(c.call, exchange, c.state is not CallState.CANCELLED) for c in calls]
        self._made_in[exchange] = made
        self._latest.update((view.call.id, view) for view in made if view.call.id)
        self.calls += made
        return made

    def add_results(self, exchange: int, conversation: Conversation, addition: Addition) -> None:
        results = [said.part for said in addition.said if isinstance(said.part, ToolResult)]
        if not results:
            return
        echoes = {
            part.id: part
            for message in conversation.messages
            for part in message.parts
            if isinstance(part, ToolCall) and part.id
        }
        waiting = _waiting(self._made_in.get(addition.link.exchange, []) if addition.link else [])
        for result in results:
            echo = echoes.get(result.call_id or "")
            call = echo or ToolCall(result.call_id, result.name or "", None)
            self._answer(call, self._made(call, waiting), Answer(exchange, result))

    def _made(self, call: ToolCall, waiting: _Waiting) -> CallView | None:
        """Some providers' ids are unique only within a response, so the linked one comes first."""
        for key in (("id", call.id or ""), ("name", call.name)):
            if waiting.get(key):
                return waiting[key].pop()
        return self._latest.get(call.id)

    def _answer(self, call: ToolCall, view: CallView | None, answer: Answer) -> None:
        key = (id(view) if view else (call.id, call.name), answer.result.content)
        if self._first_in.setdefault(key, answer.exchange) != answer.exchange:
            return
        if view is None:
            view = CallView(call, None)
            self.calls.append(view)
        view.answers.append(answer)


def _waiting(calls: list[CallView]) -> _Waiting:
    """By id, or by name for those that have none. The first is last, ready to be popped."""
    waiting: _Waiting = {}
    for view in reversed(calls):
        key = ("id", view.call.id) if view.call.id else ("name", view.call.name)
        waiting.setdefault(key, []).append(view)
    return waiting
