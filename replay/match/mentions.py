"""Puts placeholders where a request mentions the folders that its agent has labelled."""

import re
from functools import lru_cache
from typing import Any

from ...wire.adapters.base.places import Places, Zone
from ...wire.coding_agents import FIXED_FOLDERS, PATH_LEADS, SAME_FOLDERS, SHARED_TMP
from ...wire.json.exact import dumps, loads_exact
from ...wire.json.selectors import child_keys
from .folder_names import FolderFinder, is_specific
from .labels import Labelled, selector
from .placeholders import placeholder

_TOP_LEVEL = re.compile(r"/[^/.][^/]*")


def movable(folders: dict[str, str]) -> dict[str, str]:
    """Those that replay rewrites in a call's arguments."""
    return {n: path for n, path in folders.items() if n not in FIXED_FOLDERS and is_specific(path)}


def mask_mentions(body: Any, found: Labelled, places: Places) -> None:
    """Changes `body`."""
    zones = {(id(holder), key): Zone.AGENT for holder, key in found.slots}
    for zone, paths in (
        (Zone.AGENT, (*places.instructions, places.tools)),
        (Zone.MODEL, places.model_output),
        (Zone.ARGUMENTS, places.arguments),
    ):
        zones |= {(id(held), key): zone for p in paths for held, key in selector(p).slots(body)}
    _masker(tuple(found.folders.items())).walk(body, Zone.WORLD, zones)


class _Masker:
    def __init__(self, labelled: tuple[tuple[str, str], ...]) -> None:
        folders = {
            name: path
            for name, path in labelled
            if is_specific(path) and not (name in FIXED_FOLDERS and path == SHARED_TMP)
        }
        self._words = {name for name, path in folders.items() if _TOP_LEVEL.fullmatch(path)}
        self._finders = {
            Zone.WORLD: FolderFinder(folders),
            # What is listed beside the working folder is a setting, even if it is also TMPDIR.
            Zone.AGENT: FolderFinder({n: path for n, path in folders.items() if n != "tmpdir"}),
            Zone.ARGUMENTS: FolderFinder(movable(folders)),
        }

    def walk(self, holder: Any, inherited: Zone, zones: dict[tuple[int, str | int], Zone]) -> None:
        for key in child_keys(holder):
            value = holder[key]
            is_text = type(value) is str
            if is_text and "/" not in value:
                continue
            zone = zones.get((id(holder), key), inherited)
            if is_text:
                holder[key] = self._masked(value, zone)
            elif zone is Zone.ARGUMENTS:
                # As text, since that is how replay rewrites them. A key may be a path too.
                holder[key] = loads_exact(self._masked(dumps(value).decode(), zone).encode())
            elif zone is not Zone.AGENT or self._finders[zone].may_hold(dumps(value)):
                self.walk(value, zone, zones)

    def _masked(self, text: str, zone: Zone) -> str:
        if zone is Zone.MODEL:
            return text

        def replacement(name: str, lead: str) -> str | None:
            in_passing = zone is Zone.AGENT and name in self._words
            if in_passing and not lead.endswith(PATH_LEADS):
                return None
            return placeholder(SAME_FOLDERS.get(name, name))

        return self._finders[zone].replace(text, replacement)


_masker = lru_cache(maxsize=64)(_Masker)
