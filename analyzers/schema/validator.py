"""jsonschema, made safe for schemas and arguments that anyone may have written."""

import math
import re
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any

import jsonschema
import regex
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from ...wire.json.exact import dumps, format_path
from ...wire.json.shapes import Json, as_list, as_object, as_text, excerpt, parse, text_at
from .metaschema import flat_metaschema

# For one call, with more for long arguments so that size alone never runs out of it.
VALIDATION_SECONDS = 0.5
SECONDS_PER_CHARACTER = 2e-5
PATTERN_SECONDS = 0.1
# The regex compiler writes counted repeats out in full.
PATTERN_REPEATS = 100_000
NESTED_SUBSCHEMAS = 100

# jsonschema's own types are too loose to check against.
_library: Any = jsonschema
_Keyword = Callable[[Any, Any, Any, Json], Iterator[Any]]
# Tools seldom name their draft, and generators still write the older ones.
_DRAFTS = (_library.Draft202012Validator, _library.Draft7Validator, _library.Draft4Validator)
_BRANCHING = (
    "$ref $dynamicRef $recursiveRef allOf anyOf oneOf unevaluatedProperties unevaluatedItems"
)
_NAME_MAPS = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
_VALUES = {"const", "default", "enum", "examples", "example"}
_TYPE_AND_NOTES = {"type", "title", "description", "default"}
_TYPE_NAMES: dict[type, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}
_COUNTED_REPEAT = re.compile(r"(\)?)\{(\d+)")


class BadSchema(Exception):
    """The schema is not valid JSON Schema."""


class GaveUp(Exception):
    """Validation cannot be finished, so the arguments are neither valid nor invalid."""


@dataclass(slots=True)
class _Budget:
    deadline: float
    depth: int = 0


_budget: ContextVar[_Budget] = ContextVar("budget")


class Validator:
    """One compiled schema."""

    def __init__(self, schema: Any) -> None:
        self._flaw: Exception | None = None
        try:
            self._validator = _build(schema)
        except (BadSchema, GaveUp) as flaw:
            self._flaw = flaw

    def first_error(self, arguments: str | None) -> str | None:
        """With None, only the schema is judged. Raises BadSchema or GaveUp."""
        if self._flaw:
            raise self._flaw.with_traceback(None)
        if arguments is None:
            return None
        seconds = VALIDATION_SECONDS + len(arguments) * SECONDS_PER_CHARACTER
        _budget.set(_Budget(time.monotonic() + seconds))
        try:
            errors = filter(_is_not_redaction, self._validator.iter_errors(parse(arguments)))
            error = _best(errors)
        except Unresolvable as missing:
            raise GaveUp(f"the $ref {excerpt(missing.ref)} is not in the schema") from missing
        except (
            ArithmeticError,
            AttributeError,
            TypeError,
            re.error,
            _library.exceptions.UnknownType,
        ) as odd:
            # A $ref can lead to a value that no metaschema has looked at.
            raise GaveUp(f"the schema cannot be applied: {odd}") from odd
        return _describe(error) if error else None


@lru_cache(maxsize=2048)
def compiled(schema: bytes) -> Validator:
    return Validator(parse(schema))


def _best(errors: Iterator[Any]) -> Any:
    found = list(islice(errors, 20))
    return _library.exceptions.best_match(found) if found else None


def _is_not_redaction(error: Any) -> bool:
    return error.validator == "type" or "[REDACTED" not in (as_text(error.instance) or "")


def _describe(error: Any) -> str:
    message: str = error.message
    message = message if len(message) <= 200 else f"{message[:80]} … {message[-110:]}"
    where = format_path(tuple(error.absolute_path))
    return f"{where}: {message}" if where else message


def _build(schema: Any) -> Any:
    if not isinstance(schema, dict | bool):
        raise BadSchema(f"{excerpt(schema)} is not an object")
    named = as_text(as_object(schema).get("$schema"))
    declared = named and _library.validators.validator_for(schema, default=None)
    draft = _fitting_draft(schema, (declared, *_DRAFTS) if declared else _DRAFTS)
    keywords: set[str] = set()
    pointers: list[str] = []
    for subschema in _subschemas(schema):
        # It would switch back to a validator with no guards.
        subschema.pop("$schema", None)
        keywords.update(subschema)
        patterns = [subschema.get("pattern"), *as_object(subschema.get("patternProperties"))]
        for pattern in filter(None, map(as_text, patterns)):
            _compile(pattern)
        if (reference := text_at(subschema, "$ref")).startswith("#/"):
            pointers.append(reference)
    # Under an $id, a pointer starts from there and not from the top.
    if pointers and "$id" not in keywords:
        _check_pointers(schema, pointers)
    if {"unevaluatedProperties", "patternProperties"} <= keywords:
        raise GaveUp("unevaluatedProperties would run patternProperties with no time limit")
    # An empty registry has no way to fetch.
    return _guarded(draft)(schema, registry=Registry[Any]())


def _fitting_draft(schema: Any, drafts: tuple[Any, ...]) -> Any:
    errors: list[Any] = []
    for draft in drafts:
        error = _best(_metaschema(draft).iter_errors(schema))
        if error is None:
            return draft
        errors.append(error)
    raise BadSchema(_describe(errors[0]))


@cache
def _metaschema(draft: Any) -> Any:
    return draft(flat_metaschema() if draft is _DRAFTS[0] else draft.META_SCHEMA)


def _subschemas(schema: Any) -> Iterator[Json]:
    waiting = [schema]
    while waiting:
        node = waiting.pop()
        waiting += as_list(node)
        if members := as_object(node):
            yield members
            for key, value in members.items():
                if key not in _VALUES:
                    waiting += as_object(value).values() if key in _NAME_MAPS else [value]


def _check_pointers(root: Any, references: list[str]) -> None:
    resolver = Registry[Any]().with_resource("", DRAFT202012.create_resource(root)).resolver()
    for reference in references:
        try:
            resolver.lookup(reference)
        except (Unresolvable, TypeError, ValueError) as missing:
            raise BadSchema(f"the $ref {excerpt(reference)} points at nothing") from missing


@cache
def _guarded(draft: Any) -> Any:
    stock = draft.VALIDATORS
    keywords = {name: _within_budget(stock[name]) for name in _BRANCHING.split() if name in stock}
    keywords |= {
        "pattern": _pattern,
        "properties": partial(_properties, stock["properties"]),
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "uniqueItems": _unique_items,
    }
    return _library.validators.extend(draft, keywords)


def _check_time() -> _Budget:
    budget = _budget.get()
    if time.monotonic() > budget.deadline:
        raise GaveUp("the schema takes too long to apply")
    return budget


def _within_budget(keyword: _Keyword) -> _Keyword:
    def guarded(validator: Any, value: Any, instance: Any, schema: Json) -> Iterator[Any]:
        budget = _check_time()
        if budget.depth >= NESTED_SUBSCHEMAS:
            raise GaveUp(f"the schema recurses more than {NESTED_SUBSCHEMAS} deep")
        budget.depth += 1
        try:
            yield from keyword(validator, value, instance, schema)
        finally:
            budget.depth -= 1

    return guarded


@lru_cache(maxsize=1024)
def _compile(pattern: str) -> regex.Pattern[str]:
    repeats = [(group, int(count[:9])) for group, count in _COUNTED_REPEAT.findall(pattern)]
    nested = math.prod(count or 1 for group, count in repeats if group)
    if nested * max(sum(count for group, count in repeats if not group), 1) > PATTERN_REPEATS:
        raise GaveUp(f"the pattern {excerpt(pattern)} repeats too often")
    try:
        return regex.compile(pattern)
    except regex.error as error:
        raise GaveUp(f"the pattern {excerpt(pattern)} cannot be read: {error}") from error


def _matches(pattern: str, text: str) -> bool:
    _check_time()
    try:
        seconds = PATTERN_SECONDS + len(text) * 1e-6
        return _compile(pattern).search(text, timeout=seconds) is not None
    except TimeoutError as error:
        raise GaveUp(f"the pattern {excerpt(pattern)} takes too long") from error


def _pattern(validator: Any, pattern: str, instance: Any, schema: Json) -> Iterator[Any]:
    if isinstance(instance, str) and not _matches(pattern, instance):
        yield _library.ValidationError(f"{instance!r} does not match {pattern!r}")


def _properties(
    stock: _Keyword, validator: Any, properties: Json, instance: Any, schema: Json
) -> Iterator[Any]:
    """Most ask only for a type, and jsonschema would build a validator for each."""
    members = as_object(instance)
    rest = {key: each for key, each in properties.items() if not _fits(members.get(key), each)}
    return stock(validator, rest, instance, schema)


def _fits(value: object, schema: Any) -> bool:
    name, asked = _TYPE_NAMES.get(type(value)), as_object(schema)
    return name is not None and asked.get("type") == name and asked.keys() <= _TYPE_AND_NOTES


def _pattern_properties(
    validator: Any, patterns: Json, instance: Any, schema: Json
) -> Iterator[Any]:
    for key, value in as_object(instance).items():
        for pattern, subschema in patterns.items():
            if _matches(pattern, key):
                yield from validator.descend(value, subschema, path=key)


def _additional_properties(
    validator: Any, allowed: Any, instance: Any, schema: Json
) -> Iterator[Any]:
    named, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    for key, value in as_object(instance).items():
        if key in named or any(_matches(pattern, key) for pattern in patterns):
            continue
        if allowed is False:
            yield _library.ValidationError(f"{key!r} is not a property that the schema allows")
        else:
            yield from validator.descend(value, allowed, path=key)


def _unique_items(validator: Any, unique: bool, instance: Any, schema: Json) -> Iterator[Any]:
    """jsonschema's own compares every pair."""
    items = as_list(instance)
    if unique and len({dumps(item, sort_keys=True) for item in items}) < len(items):
        yield _library.ValidationError("its items are not unique")
