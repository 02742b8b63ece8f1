"""The settings of a request that shape the answer, and that only a provider has use for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .adapters.gemini.schema import to_json_schema
from .adapters.gemini.spelling import member
from .composing import json_object
from .endpoints import Protocol
from .http.exchange import Request
from .json.shapes import Json, as_object


@dataclass(frozen=True, slots=True)
class Preferences:
    # What the answer's text must be JSON of: {} for any JSON, None for plain text.
    output_schema: Any = None
    # Whether the answer is to show its reasoning.
    reasoning: bool = False
    # Whether a later request may continue from the response.
    stored: bool = False
    # Whether tools and instructions carry over from the response that this request continues.
    inherits_setup: bool = False


def read_preferences(request: Request) -> Preferences:
    protocol = request.endpoint.protocol
    return _READERS[protocol](json_object(request.body) or {}) if protocol else Preferences()


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = as_object(value).get(key)
    return value


def _openai_schema(form: Any) -> Any:
    if _at(form, "type") not in ("json_schema", "json_object"):
        return None
    return as_object(_at(form, "schema") or _at(form, "json_schema", "schema"))


def _chat(body: Json) -> Preferences:
    return Preferences(_openai_schema(body.get("response_format")))


def _responses(body: Json) -> Preferences:
    return Preferences(
        _openai_schema(_at(body, "text", "format")),
        reasoning=_at(body, "reasoning", "effort") not in (None, "none"),
        stored=body.get("store") is not False,
    )


def _anthropic(body: Json) -> Preferences:
    return Preferences(
        _at(body, "output_config", "format", "schema") or _at(body, "output_format", "schema"),
        reasoning=_at(body, "thinking", "type") in ("enabled", "adaptive"),
        # Any message may be continued, so that a request can join a thread that it did not create.
        stored=True,
        inherits_setup=True,
    )


def _gemini(body: Json) -> Preferences:
    config = member(body, "generationConfig")
    any_json: Json | None = {} if member(config, "responseMimeType") == "application/json" else None
    schema = member(config, "responseJsonSchema") or to_json_schema(
        member(config, "responseSchema")
    )
    thinks = member(member(config, "thinkingConfig"), "includeThoughts")
    return Preferences(schema or any_json, reasoning=bool(thinks))


_READERS: dict[Protocol, Callable[[Json], Preferences]] = {
    Protocol.OPENAI_CHAT: _chat,
    Protocol.OPENAI_RESPONSES: _responses,
    Protocol.ANTHROPIC: _anthropic,
    Protocol.GEMINI: _gemini,
}
