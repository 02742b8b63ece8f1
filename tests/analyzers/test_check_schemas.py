"""Arguments against schemas, also where either is hostile."""

import json
import random
import socket

import pytest
from jsonschema import Draft202012Validator

from retape.analyzers.schema.arguments import validate_arguments
from retape.analyzers.schema.metaschema import flat_metaschema
from retape.wire.adapters.gemini.schema import to_json_schema
from retape.wire.neutral.model import Tool, ToolCall, ToolKind

RUNAWAY = "^(a|aa|a?)+(?<!b)\\1$"
BAIT = "a" * 60 + "!"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def flaw(schema, arguments):
    problem = validate_arguments(ToolCall("c", "t", json.dumps(arguments)), Tool("t", "", schema))
    return problem and problem.flaw


def of_a(schema, **more):
    return {"type": "object", "properties": {"a": schema}, **more}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "integer"}, 2**70 + 1, "1"),
        ({"enum": [2**70 + 1]}, 2**70 + 1, 2**70),
        ({"pattern": r"^\p{L}+$"}, "Zoë", "Z1"),
        ({"pattern": "^sk-"}, "[REDACTED]", "pk-1"),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"items": [{"type": "string"}]}, ["a", 1], [1]),
        ({"uniqueItems": True}, [1, True], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]),
        ({"$ref": "#"}, {"a": {"a": {}}}, {"a": {"a": 1}}),
        (
            {"patternProperties": {"^x": {"type": "null"}}, "additionalProperties": False},
            {"x1": None},
            {"y": None},
        ),
    ],
)
def test_keywords(schema, good, bad):
    assert flaw(of_a(schema), {"a": good}) is None
    assert flaw(of_a(schema), {"a": bad}) == "invalid"


@pytest.mark.parametrize(
    ("dialect", "good", "bad"),
    [
        ({"type": "STRING", "nullable": True, "enum": ["x"]}, None, "y"),
        ({"type": "ARRAY", "items": {"type": "INTEGER"}, "min_items": "2"}, [1, 2], [1]),
        ({"type": "INTEGER", "format": "enum", "enum": ["1", "2"]}, 2, 3),
        ({"any_of": [{"type": "BOOLEAN"}, {"ref": "#/defs/name"}]}, "x", 1),
    ],
)
def test_geminis_dialect(dialect, good, bad):
    schema = to_json_schema(
        {"type": "OBJECT", "properties": {"a": dialect}, "defs": {"name": {"type": "STRING"}}}
    )
    assert flaw(schema, {"a": good}) is None
    assert flaw(schema, {"a": bad}) == "invalid"


def doubling(levels):
    defs = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/d0", "$defs": {**defs, f"d{levels}": False}}


@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        (of_a({"pattern": RUNAWAY}), {"a": BAIT}),
        (of_a({"$schema": DRAFT_7, "pattern": RUNAWAY}), {"a": BAIT}),
        ({"patternProperties": {RUNAWAY: {}}, "additionalProperties": False}, {BAIT: 1}),
        ({"patternProperties": {RUNAWAY: {}}, "unevaluatedProperties": False}, {BAIT: 1}),
        (of_a({"pattern": "((a{9999}){9999}){9999}"}), {"a": "a"}),
        ({"$ref": "#"}, {}),
        (doubling(40), {}),
    ],
)
def test_a_schema_that_runs_away_is_given_up(schema, arguments):
    assert flaw(schema, arguments) == "unchecked"


@pytest.mark.parametrize("schema", ["object", {"type": "dict"}, of_a({"$ref": "#/$defs/lost"})])
def test_a_wrong_schema_is_told_from_wrong_arguments(schema):
    assert flaw(schema, {}) == "bad-schema"


def test_a_ref_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        assert flaw({"$ref": url}, {}) == "unchecked"
        with pytest.raises(BlockingIOError):
            server.accept()


def test_only_free_text_may_be_anything():
    assert validate_arguments(ToolCall("c", "t", "ls {", ToolKind.CUSTOM), None) is None
    assert validate_arguments(ToolCall("c", "t", '{"a":NaN}'), None).flaw == "not-json"
    assert validate_arguments(ToolCall("c", "t", "[]"), None).flaw == "invalid"


def test_the_flat_metaschema_agrees_with_the_published_one():
    rng, flat = random.Random(1), flat_metaschema()
    keywords = list(flat["properties"])
    leaves = [None, True, -1, 2, 1.5, "string", "a b#c", [], ["a"], ["a", "a"], {}, {"a": 1}]

    def schema(depth):
        inner = schema(depth - 1) if depth else rng.choice(leaves)
        return {rng.choice(keywords): rng.choice([inner, [inner], {"a": inner}])}

    schemas = [{keyword: leaf} for keyword in keywords for leaf in leaves]
    schemas += [schema(rng.randrange(3)) for _ in range(1500)]
    ours, theirs = map(Draft202012Validator, (flat, Draft202012Validator.META_SCHEMA))
    verdicts = [theirs.is_valid(each) for each in schemas]
    assert [ours.is_valid(each) for each in schemas] == verdicts
    assert 300 < sum(verdicts) < len(verdicts) - 300
