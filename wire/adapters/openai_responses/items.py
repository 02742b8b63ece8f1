"""The items that make up both the input and the output of Responses."""

from dataclasses import dataclass

from ...json.exact import JsonPath
from ...json.shapes import Json, as_object, as_sent, as_text, joined_text, text_at
from ...neutral.model import Other, Part, Reasoning, ToolCall, ToolKind, ToolResult


@dataclass(frozen=True, slots=True)
class CallForm:
    """How one type of item holds a call."""

    kind: ToolKind
    # The key of the arguments.
    key: str


_CLIENT_CALLS = {
    "function_call": CallForm(ToolKind.FUNCTION, "arguments"),
    "custom_tool_call": CallForm(ToolKind.CUSTOM, "input"),
    "apply_patch_call": CallForm(ToolKind.BUILT_IN, "operation"),
    "computer_call": CallForm(ToolKind.BUILT_IN, "action"),
    "local_shell_call": CallForm(ToolKind.BUILT_IN, "action"),
    "shell_call": CallForm(ToolKind.BUILT_IN, "action"),
}


def client_call_form(item: Json) -> CallForm | None:
    """None unless the item is a call that the client is to run."""
    hosted = text_at(as_object(item.get("environment")), "type").startswith("container")
    if item.get("type") == "computer_call" and item.get("actions"):
        return CallForm(ToolKind.BUILT_IN, "actions")
    return None if hosted else _CLIENT_CALLS.get(text_at(item, "type"))


def call_name(item: Json) -> str:
    """A built-in tool's call is named by its type."""
    kind = text_at(item, "type")
    named = kind in ("function_call", "custom_tool_call", "mcp_call")
    return text_at(item, "name") if named else kind.removesuffix("_call")


def item_part(item: Json, path: JsonPath = ()) -> Part:
    """Any item but a message."""
    kind, item_id = text_at(item, "type"), as_text(item.get("id"))
    call_id = as_text(item.get("call_id"))
    if kind == "reasoning":
        text = joined_text(item.get("summary")) + joined_text(item.get("content"))
        return Reasoning(text, item_id, text_at(item, "encrypted_content") or None, path)
    if kind.endswith("_call"):
        form = client_call_form(item) or CallForm(ToolKind.SERVER, "arguments")
        arguments = as_sent(item.get(form.key, item.get("action")))
        call_id = call_id or item_id if form.kind is ToolKind.SERVER else call_id
        namespace = as_text(item.get("namespace"))
        return ToolCall(
            call_id, call_name(item), arguments, form.kind, None, path, item_id, namespace
        )
    if kind.removesuffix("_output") in _CLIENT_CALLS:
        # The local shell's output names its call by "id".
        call_id = call_id or item_id if kind == "local_shell_call_output" else call_id
        output = item.get("output")
        content = joined_text(output) if kind != "shell_call_output" else as_sent(output) or ""
        return ToolResult(call_id, content, None, item.get("status") == "failed", path)
    return Other(kind or "item_reference", path, item_id)
