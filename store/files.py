"""Opens whatever the user names as a cassette: a tape, an import format, or a folder of them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import RetapeError
from .cassette import Cassette
from .redact.redactor import Redactor
from .redact.user_rules import SecretRules
from .tape import log
from .tape.reader import open_tape

LFS_POINTER = b"version https://git-lfs"


def open_cassette(name: str, rules: SecretRules | None = None) -> Cassette:
    """A file in another format is redacted as a recording is, by the user's `rules` too."""
    path = Path(name)
    try:
        if (tape := open_tape(name)) is not None:
            return tape.cassette()
        data = path.read_bytes()
    except FileNotFoundError as error:
        remedy = "Check the path, or make it with `retape record`."
        if os.path.exists(left := log.log_of(path)):
            remedy = f"A recorder that was killed left its log: retape import {left} -o NEW.tape"
        raise RetapeError(f"{name} does not exist. {remedy}") from error
    except OSError as error:
        raise RetapeError(f"cannot read {name}: {error.strerror}. Name a cassette.") from error
    if LFS_POINTER in data[:30]:
        raise RetapeError(
            f"{name} is a Git LFS pointer, not the cassette itself. Run `git lfs pull` "
            "(in GitHub Actions, check out with `lfs: true`)."
        )

    from .importers.detect import read_foreign

    return Redactor(os.environ, rules).cassette(read_foreign(name, data))


def for_report(cassette: Cassette, rules: SecretRules) -> Cassette:
    """A report goes further than its cassette, so it is held to today's rules."""
    reader = cassette.reader()
    is_due = reader.stale or (rules.redact and reader.on_tape)
    return Redactor(os.environ, rules).cassette(cassette) if is_due else cassette


def open_reported(names: Sequence[str], rules: SecretRules) -> Iterator[Cassette]:
    return (for_report(cassette, rules) for cassette in open_cassettes(names, rules))


def open_cassettes(names: Sequence[str], rules: SecretRules | None = None) -> Iterator[Cassette]:
    for name in names:
        if Path(name).is_dir():
            yield from _open_folder(name, rules)
        else:
            yield open_cassette(name, rules)


def _open_folder(folder: str, rules: SecretRules | None) -> Iterator[Cassette]:
    from .importers.detect import SUFFIXES, NotACassette

    found = False
    for path in sorted(Path(folder).rglob("*")):
        inner = path.relative_to(folder)
        hidden = any(part.startswith(".") for part in inner.parts)
        if hidden or not (path.name.lower().endswith((".tape", *SUFFIXES)) and path.is_file()):
            continue
        try:
            cassette = open_cassette(f"{folder.rstrip('/')}/{inner}", rules)
        except NotACassette:
            if path.suffix.lower() == ".tape":
                raise
            continue
        found = True
        yield cassette
    if not found:
        raise RetapeError(f"{folder} holds no cassettes. Name a folder that has .tape files.")
