import random
import re

import pytest
from jsonschema import Draft202012Validator, FormatChecker
from support import logged_exchanges, needs_shared, traffic_files

from retape.replay.mock.patterns import matching
from retape.replay.mock.values import ImpossibleSchema, example
from retape.wire.reader import read_request


def holding(schema, **more):
    return {"type": "object", "properties": {"x": schema}, "required": ["x"], **more}


def assert_passes(schema):
    Draft202012Validator(schema, format_checker=FormatChecker()).validate(example(schema))


NODE = {"$ref": "#/$defs/node"}


@pytest.mark.parametrize(
    "schema",
    [
        {"const": None},
        {"enum": [1, "two"], "type": "string"},
        {"type": ["null", "integer"], "exclusiveMinimum": 5, "multipleOf": 5},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": "number", "maximum": -2.5},
        {"type": "string", "minLength": 30},
        {"type": "string", "maxLength": 2},
        {"type": "string", "pattern": "^[0-9a-f]+$", "minLength": 8, "maxLength": 8},
        *({"type": "string", "format": name} for name in ("date", "email", "ipv4", "ipv6", "uuid")),
        {"type": "array", "items": {"type": "string"}, "minItems": 3, "uniqueItems": True},
        {"type": "array", "items": {"enum": ["a", "b"]}, "minItems": 2, "uniqueItems": True},
        {"type": "array", "prefixItems": [{"type": "integer"}, {"const": 2}], "items": False},
        {"type": "array", "maxItems": 0},
        {"oneOf": [{"type": "integer"}, {"type": "number", "maximum": 3}]},
        {"allOf": [holding({"type": "integer"}), holding({"minimum": 7})]},
        {"type": "string", "not": {"const": "example"}},
        {"type": "object", "minProperties": 2, "additionalProperties": {"type": "boolean"}},
    ],
    ids=str,
)
def test_a_made_up_value_passes_its_schema(schema):
    assert_passes(holding(schema))


@pytest.mark.parametrize(
    "link", [{"anyOf": [NODE, {"type": "null"}]}, {"type": "array", "items": NODE}]
)
def test_a_recursive_schema_ends(link):
    assert_passes(holding(NODE, **{"$defs": {"node": holding(link)}}))


@pytest.mark.parametrize(
    "schema",
    [
        holding({"$ref": "#"}),
        holding({"$ref": "other.json"}),
        holding({"$ref": "#/nowhere"}),
        holding({"type": "string", "minLength": 10**12}),
        holding({"type": "array", "minItems": 10**12}),
        holding({"enum": []}),
        {"required": 3},
    ],
    ids=str,
)
def test_an_impossible_schema_is_refused(schema):
    with pytest.raises(ImpossibleSchema):
        example(schema)


@pytest.mark.parametrize(
    "pattern",
    [r"^[A-Z]{3}-\d{4}$", r"^(ab|cd)+\.txt$", r"^[^a-z\s]+$", r"^\S+@\w+$", "^[а-я]{2}$", "^.*$"],
)
def test_a_pattern_is_matched(pattern):
    assert re.search(pattern, matching(pattern, 0, 100, 0))


def random_schema(rng, depth=0):
    low = rng.randint(-20, 20)
    makers = [
        lambda: {"type": "integer", "minimum": low, "maximum": low + 7, "multipleOf": 7},
        lambda: {"type": "number", "exclusiveMinimum": low / 8, "exclusiveMaximum": low / 8 + 0.1},
        lambda: {"type": "string", "minLength": abs(low), "maxLength": abs(low) + 1},
        lambda: {"enum": rng.sample([1, "a", None, [2], False], 2)},
        lambda: {"type": "array", "items": random_schema(rng, depth + 1), "minItems": low % 3},
        lambda: {"anyOf": [random_schema(rng, depth + 1), random_schema(rng, depth + 1)]},
        lambda: holding(random_schema(rng, depth + 1), additionalProperties=False),
    ]
    return rng.choice(makers[: 4 if depth > 3 else None])()


def test_random_schemas_are_passed():
    rng = random.Random(1)
    for _ in range(400):
        assert_passes(holding(random_schema(rng)))


@needs_shared
def test_every_real_tool_gets_valid_arguments():
    exchanges = [exchange for path in traffic_files() for exchange in logged_exchanges(path)]
    conversations = filter(None, (read_request(exchange.request) for exchange in exchanges))
    schemas = [tool.schema for found in conversations for tool in found.tools if tool.schema]
    assert len(schemas) > 200
    for schema in schemas:
        assert_passes(schema)
