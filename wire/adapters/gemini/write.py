"""Writes Gemini requests and responses."""

from collections.abc import Iterator

from ...json.shapes import Json, json_object, present
from ...neutral.model import (
    Conversation,
    Part,
    Reasoning,
    Stop,
    Text,
    ToolCall,
    ToolKind,
    ToolResult,
    Turn,
)
from ..base.composition import (
    arguments_object,
    client_tools,
    declaration,
    grouped_messages,
    stop_reason,
    usage_object,
    words,
)

ID_PREFIX = ""
CALL_ID_PREFIX = ""
SIGNS_CALLS = True
COUNTERS = ("promptTokenCount", "candidatesTokenCount", "totalTokenCount")
STOP_REASONS = {
    Stop.COMPLETE: "STOP",
    Stop.TRUNCATED: "MAX_TOKENS",
    Stop.TOOL_CALL: "STOP",
    Stop.FILTERED: "SAFETY",
}
_WORDS_A_CHUNK = 4


def reasoning(text: str, signature: str) -> Reasoning:
    return Reasoning(text)


def request_body(conversation: Conversation) -> Json:
    system, limit = conversation.instructions, conversation.max_tokens
    tools = client_tools(conversation)
    declarations = [declaration(tool, parametersJsonSchema=tool.schema) for tool in tools]
    return present(
        contents=_contents(conversation),
        systemInstruction={"parts": [{"text": system}]} if system else None,
        tools=[{"functionDeclarations": declarations}] if declarations else None,
        toolConfig=_tool_config(conversation) if declarations else None,
        generationConfig=None if limit is None else {"maxOutputTokens": limit},
    )


def _contents(conversation: Conversation) -> list[Json]:
    names: dict[str | None, str] = {}

    def write(parts: list[Part]) -> list[Json]:
        names.update({part.id: part.name for part in parts if isinstance(part, ToolCall)})
        return _parts(parts, names)

    return [
        {"role": "model" if role == "assistant" else "user", "parts": parts}
        for role, parts in grouped_messages(conversation, write)
    ]


def _tool_config(conversation: Conversation) -> Json | None:
    choice = conversation.tool_choice
    # AUTO takes no names. VALIDATED is the mode that may answer in text and does.
    mode = {"required": "ANY", "none": "NONE"}.get(choice.mode, choice.names and "VALIDATED")
    config = present(mode=mode, allowedFunctionNames=list(choice.names) or None)
    return {"functionCallingConfig": config} if mode else None


def _parts(parts: list[Part], names: dict[str | None, str]) -> list[Json]:
    return [written for part in parts if (written := content_part(part, names))]


def content_part(part: Part, names: dict[str | None, str]) -> Json | None:
    if isinstance(part, Text):
        return {"text": part.text}
    if isinstance(part, Reasoning):
        return present(text=part.text, thought=True, thoughtSignature=part.signature)
    if isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER:
        call = present(id=part.id, name=part.name, args=arguments_object(part))
        return present(functionCall=call, thoughtSignature=part.signature)
    if isinstance(part, ToolResult):
        name = part.name or names.get(part.call_id, "")
        return {"functionResponse": present(id=part.call_id, name=name, response=_result(part))}
    return None


def _result(result: ToolResult) -> Json:
    parsed = json_object(result.content)
    if parsed is not None and (not result.is_error or "error" in parsed):
        return parsed
    return {"error" if result.is_error else "output": parsed or result.content}


def whole(asked: Json, conversation: Conversation, turn: Turn) -> Json:
    return _chunk(turn, _parts(turn.parts, {}), last=True)


def events(asked: Json, conversation: Conversation, turn: Turn) -> Iterator[Json]:
    for part in _parts(turn.parts, {}):
        yield from (_chunk(turn, [piece]) for piece in _pieces(part))
    if turn.error is None:
        yield _chunk(turn, [{"text": ""}], last=True)


def _pieces(part: Json) -> Iterator[Json]:
    """A call comes whole. Text comes a few words at a time, with its signature last."""
    split = words(part.get("text", ""))
    unsigned = {key: value for key, value in part.items() if key != "thoughtSignature"}
    for at in range(0, len(split), _WORDS_A_CHUNK):
        last = at + _WORDS_A_CHUNK >= len(split)
        yield (part if last else unsigned) | {"text": "".join(split[at : at + _WORDS_A_CHUNK])}
    if not split:
        yield part


def _chunk(turn: Turn, parts: list[Json], last: bool = False) -> Json:
    candidate = present(
        content={"parts": parts, "role": "model"},
        finishReason=stop_reason(turn, STOP_REASONS) if last else None,
        index=0,
    )
    counts = usage_object(turn.usage, *COUNTERS) if last else None
    return present(
        candidates=[candidate], usageMetadata=counts, modelVersion=turn.model, responseId=turn.id
    )
