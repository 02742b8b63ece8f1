"""Adds to an agent's settings for one run, and leaves the user's own files as they are."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ...wire.coding_agents import STAND_INS
from ...wire.json.shapes import Json, as_list, as_object
from .start import Supplies

_STRING = r'("[^"\\]*(?:\\.[^"\\]*)*")'
_COMMENT = re.compile(rf"(?s){_STRING}|//[^\n]*|/\*.*?\*/")
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])")


def parse_settings(text: str) -> Json:
    """An object in JSON with comments. Raises ValueError."""
    text = _LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text.lstrip("\ufeff")))
    settings = json.loads(text.strip() or "{}")
    if as_object(settings) is not settings:
        raise ValueError("it is not an object")
    return settings


def merged(under: Json, over: Json) -> Json:
    """Lists are joined. Elsewhere the values of `over` win."""
    result = under | over
    for name in under.keys() & over.keys():
        low, high = under[name], over[name]
        if as_object(low) is low and as_object(high) is high:
            result[name] = merged(low, high)
        elif as_list(low) is low and as_list(high) is high:
            result[name] = low + high
    return result


def stand_in_for(own: Path, file: str, change: Callable[[Json], Json], supplies: Supplies) -> Path:
    """A folder of links to all that `own` holds, but with a changed copy of one settings file.

    If that file cannot be read, it is `own` itself, so that the agent says what is wrong.
    """
    try:
        settings = parse_settings((own / file).read_text("utf-8"))
    except FileNotFoundError:
        settings = {}
    except (OSError, ValueError):
        return own
    # Matching reads the real path out of this one. It is the same each time that a script starts
    # the agent, which may resume a session.
    own = Path(os.path.abspath(own))
    folder = Path(supplies.folder, STAND_INS, *own.parts[1:])
    supplies.write(str(folder / file), json.dumps(change(settings)))
    for level in Path(file).parents:
        for entry in (own / level).glob("*"):
            with suppress(FileExistsError):
                (folder / level / entry.name).symlink_to(entry)
    return folder
