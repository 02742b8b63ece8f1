"""Validates settings as people type them, and says where a mistake is."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import fields
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypeVar, cast, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
    model_validator,
)

from ...errors import RetapeError
from .model import Settings

Model = TypeVar("Model", bound="Table")

_WRAPPED = "a command under `retape record` or `retape replay`, which may be pytest itself"
_NOT_FOR_TESTS = {
    **dict.fromkeys(("https", "host", "port", "allow_host"), _WRAPPED),
    **dict.fromkeys(
        ("deadline", "jobs", "reset", "copy", "failed_when", "same_output", "check", "baseline"),
        "`retape sweep`",
    ),
    "gate": "`retape gate`",
}


def _as_list(value: Any) -> Any:
    if isinstance(value, dict):
        return [f"{name}={url}" for name, url in cast(dict[str, Any], value).items()]
    # In a variable, each line is one value.
    return value.splitlines() if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Many = Annotated[list[str], BeforeValidator(_as_list)]


class Table(BaseModel):
    """A TOML table, whose keys may be typed in any case and with `-` or `_`."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _know_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        known: dict[str, Any] = {}
        for key, value in cast(dict[str, Any], table).items():
            name = key.lower().replace("-", "_")
            if name in known:
                raise ValueError(f"`{key}` is given twice, in two spellings. Keep one")
            if name not in cls.model_fields:
                names = [field.replace("_", "-") for field in cls.model_fields]
                close = get_close_matches(name.replace("_", "-"), names, 1)
                hint = f"Did you mean `{close[0]}`?" if close else f"There are: {', '.join(names)}."
                raise ValueError(f"there is no setting `{key}`. {hint}")
            known[name] = value
        return known


def _lenient(kind: Any) -> Any:
    """A list may be typed as one value, and a choice in any case."""
    if kind == Sequence[str]:
        return Many
    is_choice = any(get_origin(each) is Literal for each in (kind, *get_args(kind)))
    return Annotated[kind, BeforeValidator(_lower)] if is_choice else kind


_FIELDS: dict[str, Any] = {
    each.name: (_lenient(each.type), Field(None, **each.metadata)) for each in fields(Settings)
}
# pydantic warns that the setting `copy` hides a deprecated method of its own, which nothing calls.
with warnings.catch_warnings(action="ignore"):
    _SettingsTable = create_model("Settings", __base__=Table, **_FIELDS)


def validated(model: type[Model], table: Any, source: Callable[[str], str]) -> Model:
    """`source` says where the setting of a name was given; the name is empty for the table."""
    try:
        return model.model_validate(table)
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"]))
        raise RetapeError(
            f"{source(name)}: {problem['msg'].removeprefix('Value error, ')}"
        ) from None


def from_file(table: Any, path: str) -> dict[str, Any]:
    def source(name: str) -> str:
        return f"{path}, `{name.replace('_', '-')}`" if name else path

    return validated(_SettingsTable, table or {}, source).model_dump(exclude_unset=True)


def from_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    settings = validated(
        _SettingsTable, arguments, lambda name: f"`{name}`" if name else "an argument"
    )
    given = settings.model_dump(exclude_unset=True)
    for name in _NOT_FOR_TESTS:
        if given.get(name):
            raise RetapeError(
                f"`{name}` has no effect in a test: it is for {_NOT_FOR_TESTS[name]}. Leave it out."
            )
    return given


def from_variables(variables: dict[str, str]) -> dict[str, Any]:
    settings = validated(_SettingsTable, variables, lambda name: f"RETAPE_{name.upper()}")
    return settings.model_dump(exclude_unset=True)
