"""The settings that exist, and what each may hold. docs/settings.md lists them."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypeVar, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ...errors import RetapeError

Model = TypeVar("Model", bound="Table")

_WRAPPED = "a command under `retape record` or `retape replay`, which may be pytest itself"
_NOT_FOR_TESTS = {
    **dict.fromkeys(("https", "intercept", "host", "port", "allow_host"), _WRAPPED),
    **dict.fromkeys(("deadline", "jobs", "reset"), "`retape sweep`"),
    "gate": "`retape gate`",
}
# How like a setting's name a variable's must be, to be taken for a slip of the hand.
_MISSPELT = 0.75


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


class Settings(Table):
    mode: Annotated[Literal["replay", "once", "append", "overwrite"], BeforeValidator(_lower)] = (
        "replay"
    )
    host: str | None = None
    port: Annotated[int, Field(ge=0, le=65535)] | None = None
    allow_host: Many = []
    quiet: bool = False
    upstream: Many = []
    https: bool = False
    intercept: Many = []
    speed: Annotated[float, Field(gt=0)] | None = None
    strict: bool = False
    ignore_path: Many = []
    mask: Many = []
    redact: Many = []
    keep: Many = []
    fail_on: Annotated[Literal["error", "warning"], BeforeValidator(_lower)] = "error"
    ignore: Many = []
    max_calls: Annotated[int, Field(ge=1)] | None = None
    max_silence: Annotated[float, Field(gt=0)] | None = None
    seed: int | None = None
    read_only: Many = []
    deadline: Annotated[float, Field(gt=0)] | None = None
    jobs: Annotated[int, Field(ge=1)] = 1
    reset: str | None = None
    # The gate reads its own table.
    gate: dict[str, Any] = {}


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

    return validated(Settings, table or {}, source).model_dump(exclude_unset=True)


def from_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those that a test gives, in its marker or to `cassette`."""
    settings = validated(Settings, arguments, lambda name: f"`{name}`" if name else "an argument")
    given = settings.model_dump(exclude_unset=True)
    for name in _NOT_FOR_TESTS:
        if given.get(name):
            raise RetapeError(
                f"`{name}` has no effect in a test: it is for {_NOT_FOR_TESTS[name]}. Leave it out."
            )
    return given


def from_variables(variables: dict[str, str]) -> dict[str, Any]:
    """One that is like no setting may be the user's own, such as RETAPE_GIT_URL, and is left."""
    for name in variables.keys() - Settings.model_fields.keys():
        if close := get_close_matches(name, Settings.model_fields, 1, _MISSPELT):
            typed, meant = (f"RETAPE_{each.upper()}" for each in (name, close[0]))
            raise RetapeError(f"there is no setting {typed}. Did you mean {meant}?")
    known = {name: value for name, value in variables.items() if name in Settings.model_fields}
    settings = validated(Settings, known, lambda name: f"RETAPE_{name.upper()}")
    return settings.model_dump(exclude_unset=True)
