"""Finds the settings that stand in for flags: `RETAPE_*` first, then a TOML file."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import RetapeError
from .model import NAMES, Settings

_PREFIX = "RETAPE_"
# Names that are shorter than this differ from many ordinary words by one letter.
_DISTINCTIVE_LETTERS = 6


def find_settings(folder: Path | None = None) -> Settings:
    """pydantic is slow to import, so it is loaded only if there is something to validate."""
    path, table = _find_table(folder or Path.cwd())
    variables = _variables()
    if not (table or variables):
        return Settings()
    from .validation import from_file, from_variables

    written = from_file(table, str(path))
    if path and written.get("baseline"):
        # The file is found from any folder of the project, and so must the report be.
        written["baseline"] = os.path.relpath(path.parent / written["baseline"])
    return Settings(**written | from_variables(variables))


def with_arguments(settings: Settings, arguments: Mapping[str, object]) -> Settings:
    """Adds those that a test gives, in its marker or to `cassette`. None changes nothing."""
    given = {name: value for name, value in arguments.items() if value is not None}
    if not given:
        return settings
    from .validation import from_arguments

    return replace(settings, **from_arguments(given))


def _variables() -> dict[str, str]:
    """A variable that names no setting is the user's own, unless it looks like a typo."""
    variables = {
        name.removeprefix(_PREFIX).lower(): value
        for name, value in os.environ.items()
        if name.startswith(_PREFIX) and value
    }
    for typed in variables.keys() - NAMES:
        if meant := next((name for name in NAMES if _is_typo(typed, name)), None):
            raise RetapeError(
                f"there is no setting {_PREFIX}{typed.upper()}. "
                f"Did you mean {_PREFIX}{meant.upper()}?"
            )
    return {name: value for name, value in variables.items() if name in NAMES}


def _is_typo(typed: str, name: str) -> bool:
    """Two letters swapped, one doubled or a plural; in a longer name, any one wrong letter too.

    So STIRCT and MASKS are typos, and MODEL and UPSTREAM_KEY are not.
    """
    typed, name = typed.replace("_", ""), name.replace("_", "")
    splits = [(name[:at], name[at:]) for at in range(len(name) + 1)]
    swapped = [head + tail[1::-1] + tail[2:] for head, tail in splits]
    doubled = [head + tail[:1] + tail for head, tail in splits]
    patterns = [*swapped, *doubled]
    if len(name) >= _DISTINCTIVE_LETTERS:
        patterns += [f"{head}.?{tail[skip:]}" for head, tail in splits for skip in (0, 1)]
    return bool(re.fullmatch(f"(?:{'|'.join(patterns)})s?", typed))


def _find_table(start: Path) -> tuple[Path | None, Any]:
    """Looks upward as far as the project's root. A stranger's file above it could redirect keys."""
    folders = [start, *start.parents]
    roots = (f for f in folders if (f / ".git").exists() or (f / "pyproject.toml").exists())
    for folder in folders[: folders.index(next(roots, start)) + 1]:
        if (path := folder / "retape.toml").is_file():
            table = _read(path)
            return path, _under_tool(table, table)
        if (path := folder / "pyproject.toml").is_file() and b"tool.retape" in path.read_bytes():
            return path, _under_tool(_read(path), None)
    return None, None


def _under_tool(document: dict[str, Any], otherwise: Any) -> Any:
    try:
        return document["tool"]["retape"]
    except (KeyError, TypeError):
        return otherwise


def _read(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise RetapeError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise RetapeError(
            f"{path} is not valid TOML: {error}. Fix that line; a regular expression goes in "
            "'single quotes'."
        ) from error
    except OSError as error:
        raise RetapeError(f"cannot read {path}: {error.strerror}.") from error
