"""Gemini's subset of OpenAPI schemas, as JSON Schema."""

from typing import Any

from ...json.shapes import Json, as_list, as_object, parse
from .spelling import snake_case

_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_KEYWORDS = {
    **{snake_case(name): name for name in (*_COUNTS, "anyOf", "additionalProperties")},
    "ref": "$ref",
    "defs": "$defs",
}


def to_json_schema(schema: Any) -> Any:
    """What is wrong in the dialect stays wrong, for the schema rule to find."""
    if not isinstance(schema, dict):
        return schema
    result: Json = {}
    for key, value in as_object(schema).items():
        keyword = _KEYWORDS.get(key, key)
        if value is not None:
            result[keyword] = _translate(keyword, value)
    if result.get("type") == "type_unspecified":
        del result["type"]
    if result.get("type") in ("integer", "number", "boolean") and as_list(result.get("enum")):
        # The dialect spells every enum value as a string.
        result["enum"] = [_unquoted(value) for value in result["enum"]]
    if not result.pop("nullable", False):
        return result
    # References look for definitions at the top.
    definitions = {"$defs": result.pop("$defs")} if "$defs" in result else {}
    return {"anyOf": [result, {"type": "null"}], **definitions}


def _translate(keyword: str, value: Any) -> Any:
    if keyword in ("properties", "$defs") and isinstance(value, dict):
        return {name: to_json_schema(schema) for name, schema in as_object(value).items()}
    if keyword in ("items", "additionalProperties"):
        return to_json_schema(value)
    if keyword == "anyOf" and isinstance(value, list):
        return [to_json_schema(schema) for schema in as_list(value)]
    if keyword == "type" and isinstance(value, str):
        return value.lower()
    if keyword == "$ref" and isinstance(value, str):
        return value.replace("#/defs/", "#/$defs/", 1)
    # Protobuf writes a 64-bit integer as a string.
    return _unquoted(value) if keyword in _COUNTS else value


def _unquoted(value: Any) -> Any:
    try:
        return parse(value) if isinstance(value, str) else value
    except ValueError:
        return value
