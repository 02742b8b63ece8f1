"""Finds the settings that stand in for flags: `RETAPE_*` first, then a TOML file."""

import os
from pathlib import Path
from typing import Any

from ...errors import RetapeError

_PREFIX = "RETAPE_"
# retape sets these for the command that it runs.
_NOT_SETTINGS = {"RETAPE_URL", "RETAPE_RUN", "RETAPE_PROMPT", "RETAPE_TOKEN"}


def load_settings(folder: Path | None = None) -> dict[str, Any]:
    """Only those that are set, under their flags' names with underscores."""
    path, table = _find_table(folder or Path.cwd())
    variables = {
        name.removeprefix(_PREFIX).lower(): value
        for name, value in os.environ.items()
        if name.startswith(_PREFIX) and name not in _NOT_SETTINGS and value
    }
    if not (table or variables):
        return {}
    from .model import from_file, from_variables

    return from_file(table, str(path)) | from_variables(variables)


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
            f"{path} is not valid TOML: {error}. Mend that line; a regular expression goes in "
            "'single quotes'."
        ) from error
    except OSError as error:
        raise RetapeError(f"cannot read {path}: {error.strerror}.") from error
