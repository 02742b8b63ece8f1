"""Follows the items of a Responses output, which a stream states up to four times over."""

from abc import ABC
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ...http.exchange import Request
from ...json.exact import JsonPath
from ...json.shapes import Json, as_sent, as_text, excerpt, objects, parse, text_at
from ...neutral.call_states import CallProgress
from ...neutral.events import Kind
from ...neutral.model import Other, Part, Reasoning, Text, ToolKind
from ...neutral.observations import Deviation
from ..base.assembler import Assembler, Reading, assembled, whole_text
from .items import call_name, client_call_form, item_part

# "content" or "summary", and the index in it.
TextKey = tuple[str, int]


@dataclass(slots=True, eq=False)
class OutputItem:
    """One item of the output, as the events so far have stated it."""

    type: str
    id: str | None
    # Its latest full statement.
    sent: Json
    progress: CallProgress | None = None
    texts: dict[TextKey, list[str]] = field(default_factory=dict[TextKey, list[str]])
    closed: bool = False
    renamed: bool = False
    # Whether its arguments came as deltas.
    has_deltas: bool = False

    def parts(self) -> list[Part]:
        if self.progress:
            return [self.progress.call]
        texts = [whole_text(pieces) for pieces in self.texts.values()]
        if self.type == "message":
            parts: list[Part] = [Text(text, item_id=self.id) for text in texts]
            refusals = [p for _, p in objects(self.sent.get("content")) if p.get("refusal")]
            return parts + [Other("refusal") for _ in refusals]
        part = item_part({**self.sent, "type": self.type})
        if isinstance(part, Reasoning):
            part.text = "".join(texts)
        return [part]


class OutputAssembler(Assembler, ABC):
    """Compares each statement of an item with the earlier ones."""

    def __init__(self, reading: Reading, request: Request) -> None:
        super().__init__(reading, request)
        # Whether earlier events were asked to be left out, so that no sum of deltas can be judged.
        self.resumed = "starting_after=" in request.endpoint.query
        self.items: list[OutputItem] = []
        self.by_index: dict[int, OutputItem] = {}
        self.by_id: dict[str, OutputItem] = {}

    def close(self) -> None:
        self.turn.parts = [part for item in self.items for part in item.parts()]
        super().close()

    def register(self, sent: Json, index: int | None) -> OutputItem:
        item = OutputItem(text_at(sent, "type"), as_text(sent.get("id")), sent)
        if form := client_call_form(sent):
            item.progress = self.open_call(form.kind)
            item.progress.call.item_id = item.id
        self.items.append(item)
        self.by_index[len(self.by_index) if index is None else index] = item
        if item.id:
            self.by_id[item.id] = item
        return item

    def check_id(self, item: OutputItem, item_id: str | None, deviation: Deviation) -> None:
        if item.id and item_id and item_id != item.id:
            self.changed(deviation, "the item's id", item.id, item_id)
            item.renamed = True

    def take_output(self, response: Json, path: JsonPath, complete: bool) -> None:
        """Reads the final list of items, and holds it against those that were streamed."""
        streamed = dict(self.by_index)
        unlisted = dict.fromkeys([*self.by_id.values(), *streamed.values()])
        for position, sent in objects(response.get("output")):
            item = self.by_id.get(text_at(sent, "id"))
            if item not in unlisted:
                item = streamed.get(position)
            if item and item in unlisted and item.type == sent.get("type"):
                del unlisted[item]
                self._compare_item(item, sent, complete)
            else:
                item = self.register(sent, None)
                if item.progress and self.streamed and not self.resumed:
                    message = "the final output has a call that was never streamed"
                    self.observe(Deviation.BLOCK_NESTING, message)
            self.state_item(item, sent, (*path, "output", position), whole=True)
            whole = complete or sent.get("status") == "completed" or not self.streamed
            if item.progress and item.progress.done is None and whole:
                self.finish_call(item.progress)
        if complete and response.get("output") is None:
            # The SDK falls back on the streamed items here, as it does not for an empty list.
            self.observe(Deviation.FIELD_MISSING, "the final response has no output")
        elif complete:
            self._report_lost(unlisted)

    def _compare_item(self, item: OutputItem, sent: Json, complete: bool) -> None:
        if not item.renamed:
            # The SDK knows a call by its call_id, and raises if that has another item id.
            deviation = Deviation.ITEM_ID_CHANGED if item.progress else Deviation.FINAL_ID_CHANGED
            self.check_id(item, as_text(sent.get("id")), deviation)
        # OpenAI itself leaves some of its own tools' items open.
        matters = item.progress or item.type == "message"
        if complete and matters and not item.closed and not self.resumed:
            self.observe(Deviation.BLOCK_NESTING, f"item {excerpt(item.id)} was never done")

    def _report_lost(self, items: Iterable[OutputItem]) -> None:
        for item in items:
            if item.progress:
                message = f"the final output lacks the call to {excerpt(item.progress.call.name)}"
                self.damage(item.progress, Deviation.CALL_MISMATCH, message)
            elif item.type == "message" and any(map(any, item.texts.values())):
                self.observe(Deviation.TEXT_LOST, "the final output lacks the streamed message")

    def state_item(self, item: OutputItem, sent: Json, path: JsonPath, whole: bool) -> None:
        """Reads an item object, which is `whole` unless it only announces the item."""
        item.sent = sent
        if item.progress:
            self._state_call(item.progress, sent, path, whole)
        elif whole and item.type in ("message", "reasoning"):
            for key in ("summary", "content"):
                for position, part in objects(sent.get(key)):
                    self.state_text(item, (key, position), part, (*path, key, position))

    def state_text(self, item: OutputItem, key: TextKey, holder: Json, path: JsonPath) -> None:
        if (text := as_text(holder.get("text"))) is None:
            return
        kind = Kind.TEXT if item.type == "message" else Kind.REASONING
        earlier = item.texts.get(key)
        self.emit(kind, (*path, "text"), text, restated=earlier is not None)
        if earlier and kind is Kind.TEXT and not self.resumed and whole_text(earlier) != text:
            self.observe(Deviation.TEXT_MISMATCH, _difference(whole_text(earlier), text))
        item.texts[key] = [text]

    def _state_call(self, progress: CallProgress, sent: Json, path: JsonPath, whole: bool) -> None:
        call = progress.call
        self.emit(Kind.CALL, path, None, progress, restated=progress.opened != self.number)
        call.namespace = as_text(sent.get("namespace")) or call.namespace
        if (call_id := as_text(sent.get("call_id"))) is not None:
            self.emit(Kind.CALL_ID, (*path, "call_id"), call_id, progress, bool(call.id))
            if call.id and call_id != call.id:
                self.changed(Deviation.CALL_ID_CHANGED, "the call's id", call.id, call_id)
            call.id = call_id
        if call.kind is ToolKind.BUILT_IN:
            call.name = call_name(sent)
        else:
            self.state_name(progress, sent, path)
        if (form := client_call_form(sent)) and sent.get(form.key) is not None:
            value, at = sent[form.key], (*path, form.key)
            if whole:
                self.state_arguments(progress, value, at)
            elif value and call.kind is not ToolKind.BUILT_IN:
                # Deltas may yet say it all again, so it is kept only until one comes.
                call.arguments = as_sent(value)
                self.emit(Kind.ARGUMENTS, at, value, progress, restated=True)

    def state_name(self, progress: CallProgress, holder: Json, path: JsonPath) -> None:
        call = progress.call
        if not (name := text_at(holder, "name")):
            return
        self.emit(Kind.CALL_NAME, (*path, "name"), name, progress, bool(call.name))
        if call.name and name != call.name:
            message = f"the call's name {excerpt(call.name)} became {excerpt(name)}"
            self.damage(progress, Deviation.CALL_MISMATCH, message)
        elif not call.name and progress.opened != self.number and not self.resumed:
            self.name_late(progress, name)
        call.name = name

    def state_arguments(self, progress: CallProgress, value: Any, path: JsonPath) -> None:
        call, text = progress.call, as_sent(value) or ""
        if type(value) is not str and call.kind is not ToolKind.BUILT_IN:
            self.wrong_type(progress, value, "a string")
        if not progress.fragments and progress.done is None and not progress.arguments_done:
            self.add_arguments(progress, value, path)
        else:
            self.emit(Kind.ARGUMENTS, path, value, progress, restated=True)
            earlier = assembled(progress) if call.arguments is None else call.arguments
            if earlier != text and not (self.resumed or progress.damaged):
                self._compare_arguments(progress, earlier, text)
        call.arguments = text

    def _compare_arguments(self, progress: CallProgress, earlier: str, final: str) -> None:
        try:
            # Gateways write the same value out again with other spacing.
            same = parse(earlier or "{}") == parse(final or "{}")
        except ValueError:
            same = False
        if not same:
            self.damage(progress, Deviation.CALL_MISMATCH, _difference(earlier, final))


def _difference(earlier: str, final: str) -> str:
    pairs = enumerate(zip(earlier, final, strict=False))
    at = next((i for i, (a, b) in pairs if a != b), min(len(earlier), len(final)))
    start = max(at - 12, 0)
    return (
        f"at character {at + 1}, the events so far give {excerpt(earlier[start:], 40)}, "
        f"but this one gives {excerpt(final[start:], 40)}"
    )
