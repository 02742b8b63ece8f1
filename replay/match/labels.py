"""Takes out of a request what its agent has labelled as varying, and learns its folders."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from ...wire.adapters.base.places import Places
from ...wire.coding_agents import FOLDER_LIST, FOLDERS, SHARED_TMP, Agent, Label
from ...wire.json.selectors import Selector, Slot
from ...wire.json.shapes import as_list
from .placeholders import placeholder

selector = cache(Selector)

_LISTED = re.compile(r"`([^`]+)`")


@dataclass(slots=True)
class Labelled:
    """What an agent's labels said in one request."""

    folders: dict[str, str] = field(default_factory=dict[str, str])
    # The strings that held them, which the agent wrote even where it calls them the user's.
    slots: list[Slot] = field(default_factory=list[Slot])


def mask_labels(body: Any, agent: Agent, places: Places) -> Labelled | None:
    """Changes `body`. None if the request is not this agent's."""
    labelled = Labelled()
    if not _apply(agent.labels[0], body, places, labelled):
        return None
    if "cwd" in labelled.folders:
        _mask_cwd_again(agent, labelled)
    for label in agent.labels[1:]:
        _apply(label, body, places, labelled)
    for path in agent.unordered_lists:
        for holder, key in selector(path).slots(body):
            as_list(holder[key]).sort(key=repr)
    labelled.folders = {
        name: labelled.folders[name] for name in FOLDERS if name in labelled.folders
    }
    return labelled


def _mask_cwd_again(agent: Agent, labelled: Labelled) -> None:
    holder, key = labelled.slots[0]
    cwd = re.escape(labelled.folders["cwd"].rstrip("/"))
    holder[key] = re.sub(agent.cwd_again.replace("{cwd}", cwd), placeholder("cwd"), holder[key])


def _apply(label: Label, body: Any, places: Places, labelled: Labelled) -> bool:
    for holder, key in _strings(label, body, places):
        text: str = holder[key]
        block = re.search(label.block, text)
        if not block:
            continue
        masked = _sorted(block[0], label.unordered) if label.unordered else block[0]
        for pattern in label.patterns:
            if found := re.search(pattern, masked):
                masked = _masked(found, label, labelled)
        for pattern in label.erased:
            masked = re.sub(_with_folders(pattern, labelled.folders), "", masked)
        if masked != block[0]:
            holder[key] = text[: block.start()] + masked + text[block.end() :]
            if not label.repeats:
                labelled.slots.append((holder, key))
                return True
    return False


def _sorted(text: str, pattern: str) -> str:
    in_order = iter(sorted(re.findall(pattern, text)))
    return re.sub(pattern, lambda _: next(in_order), text)


def _with_folders(pattern: str, folders: dict[str, str]) -> str:
    relative = folders.get("cwd", "").removeprefix(folders.get("root", "")).lstrip("/")
    return pattern.replace("{from_root}", re.escape(relative) or "(?!)")


def _strings(label: Label, body: Any, places: Places) -> Iterator[Slot]:
    paths = label.places or [
        path + inside for path in places.instructions for inside in ("", "..text", ".content")
    ]
    for path in paths:
        yield from (slot for slot in selector(path).slots(body) if type(slot[0][slot[1]]) is str)


def _masked(found: re.Match[str], label: Label, labelled: Labelled) -> str:
    text, pieces, end = found.string, list[str](), 0
    for name, value in found.groupdict().items():
        if value is None or (name == FOLDER_LIST and not _learn_tmpdir(value, labelled)):
            continue
        if name in FOLDERS:
            path = html.unescape(value) if label.xml_escaped else value
            path = path.rstrip("/") or "/"
            # A later label that names another folder says something new.
            if labelled.folders.setdefault(name, path) != path:
                continue
        # A group inside another has gone with it.
        if found.start(name) >= end:
            pieces += [text[end : found.start(name)], placeholder(name)]
            end = found.end(name)
    return "".join(pieces) + text[end:]


def _learn_tmpdir(listing: str, labelled: Labelled) -> bool:
    """Whether the list adds nothing but TMPDIR to what the agent's first label says."""
    holder, key = labelled.slots[0]
    known = {SHARED_TMP, *labelled.folders.values()}
    others = [
        path
        for path in _LISTED.findall(listing)
        if path not in known and f">{html.escape(path, False)}<" not in holder[key]
    ]
    if len(others) == 1:
        labelled.folders.setdefault("tmpdir", others[0].rstrip("/"))
    return len(others) <= 1
