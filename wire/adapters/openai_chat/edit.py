"""What editing a Chat Completions response needs to know."""

from typing import Any

from ...edit.draft import Draft, Slot, View
from ...edit.editor import Editor
from ...json.shapes import Json, as_list, as_object, objects, value_at
from ...neutral.events import Kind
from ...neutral.model import Text, ToolCall
from .request import call_form
from .write import STOP_REASONS, call_deltas, call_object


class ChatEditor(Editor):
    """Edits a choice's deltas or message."""

    stop_reasons = STOP_REASONS
    opening_arguments = ("function", "arguments")

    def append(self, draft: Draft, part: Text | ToolCall, closing: int) -> None:
        view = draft.view
        if view.reading.streamed:
            used = [event.value for event in view.events(Kind.CALL_INDEX)]
            index = max([i + 1 for i in used if type(i) is int], default=len(view.reading.calls))
            deltas = (
                [{"content": part.text}] if isinstance(part, Text) else call_deltas(part, index)
            )
            model = view.reading.payloads[view.reading.events[0].number - 1]
            draft.insert(closing, [_chunk(model, delta) for delta in deltas])
            return
        message = as_object(value_at(draft.payload(closing), ("choices", 0, "message")))
        if isinstance(part, ToolCall):
            call = call_object(part, part.arguments or "")
            message["tool_calls"] = [*as_list(message.get("tool_calls")), call]
        else:
            message["content"] = view.reading.turn.text + part.text

    def empty_content(self, view: View) -> list[Slot]:
        key = "delta" if view.reading.streamed else "message"
        return [
            (number, ("choices", at, key, "content"))
            for number, payload in view.payloads()
            for at, choice in objects(payload.get("choices"))
            if (holder := as_object(choice.get(key))) and not holder.get("content")
            if holder.keys() & {"role", "content"}
        ]

    def indexes(self, view: View) -> list[Slot]:
        return [(event.number, event.path) for event in view.events(Kind.CALL_INDEX)]

    def divide(self, payload: Json) -> list[Json]:
        choices = as_list(payload.get("choices"))
        choice = as_object(choices[0]) if len(choices) == 1 else {}
        if not choice:
            return [payload]
        delta = dict(as_object(choice.get("delta")))
        calls = [d for _, call in objects(delta.pop("tool_calls", None)) for d in _apart(call)]
        deltas = [delta] * any(delta.values()) + [{"tool_calls": [call]} for call in calls]
        chunks = [_chunk(payload, delta) for delta in deltas]
        if choice.get("finish_reason") or payload.get("usage"):
            chunks.append(payload | {"choices": [choice | {"delta": {}}]})
        return chunks

    def is_only_usage(self, payload: Json) -> bool:
        return payload.get("choices") == []

    def tidy(self, draft: Draft) -> None:
        for number, payload in draft.settle():
            for _, choice in objects(payload.get("choices")):
                holder = as_object(choice.get("delta") or choice.get("message"))
                if holder.get("tool_calls") != []:
                    continue
                del holder["tool_calls"]
                left = (*holder.values(), choice.get("finish_reason"), payload.get("usage"))
                if "message" in choice:
                    holder["content"] = holder.get("content") or ""
                elif not any(left) and len(payload["choices"]) == 1:
                    draft.drop(number)


def _chunk(model: Json, delta: Json) -> Json:
    """A chunk with another's id, time and model."""
    identity = {key: model[key] for key in ("id", "object", "created", "model") if key in model}
    return identity | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}


def _apart(call: Json) -> list[Json]:
    """A call's opening, and then its arguments."""
    _, holder, key = call_form(call)
    function = as_object(call.get(holder))
    arguments: Any = function.get(key)
    if not (function.get("name") and arguments and isinstance(arguments, str)):
        return [call]
    index = {"index": call["index"]} if "index" in call else {}
    return [call | {holder: function | {key: ""}}, index | {holder: {key: arguments}}]
