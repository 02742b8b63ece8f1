"""Gives a copied folder a git repository of its own, so that git in it changes no other."""

import os
import re
import shutil
from pathlib import Path

_LINK = "gitdir: "
# These tie a repository to a work tree other than the folder that holds it.
_TIES = re.compile(rb"(?mi)^\s*(?:worktree|bare)\s*=.*\n?")


def work_tree(folder: Path) -> Path | None:
    """The one that the folder is in. A home folder that is kept in git is no project."""
    root = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    return None if root and Path.home().is_relative_to(root) else root


def is_store(path: str | Path) -> bool:
    """Whether a folder holds a repository's objects."""
    parent, name = os.path.split(path)
    return name == "objects" and all(os.path.exists(f"{parent}/{n}") for n in ("HEAD", "refs"))


def borrow_objects(store: Path, target: Path) -> None:
    """git reads the stores that `alternates` lists, and writes only to its own."""
    for name in ("info", "pack"):
        (target / name).mkdir(parents=True)
    (target / "info" / "alternates").write_bytes(os.fsencode(store) + b"\n")


def linked_from(file: Path, root: Path) -> Path | None:
    """The repository outside `root` that a worktree's or a submodule's `.git` file names."""
    text = os.fsdecode(file.read_bytes()) if file.name == ".git" else ""
    if not text.startswith(_LINK):
        return None
    linked = (file.parent / text.removeprefix(_LINK).rstrip("\r\n")).resolve()
    return None if linked.is_relative_to(root) else linked


def copy_repository(linked: Path, target: Path) -> None:
    """A worktree has a HEAD and an index of its own, and shares the rest with the main one."""
    pointer = linked / "commondir"
    common = (linked / pointer.read_text().strip()).resolve() if pointer.exists() else linked
    for source in dict.fromkeys((common, linked)):
        left_out = {"objects", "worktrees", "modules", "lfs", "commondir", "gitdir", "locked"}
        for each in source.iterdir():
            # The main work tree's files, such as MERGE_HEAD, are not this one's.
            is_shared = each.is_dir() or each.name in ("config", "packed-refs", "shallow")
            if each.name in left_out or not (is_shared or source == linked):
                continue
            target.mkdir(exist_ok=True)
            if each.is_dir():
                shutil.copytree(each, target / each.name, dirs_exist_ok=True)
            elif each.is_file():
                shutil.copy2(each, target)
    borrow_objects(common / "objects", target / "objects")
    (target / "config").write_bytes(_TIES.sub(b"", (common / "config").read_bytes()))
