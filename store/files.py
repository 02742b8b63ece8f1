"""Opens whatever the user names as a cassette: a tape, an import format, or a folder of them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import RetapeError
from .cassette import Cassette
from .redact.redactor import Redactor
from .redact.user_rules import SecretRules
from .tape import log
from .tape.reader import REDACTION_VERSION, SQLITE_MAGIC, Tape, head_of

LFS_POINTER = b"version https://git-lfs"


def open_cassette(name: str, rules: SecretRules | None = None) -> Cassette:
    """A file in another format is redacted as a recording is, by the user's `rules` too."""
    path = Path(name)
    if logged := log.open_superseding(path):
        return Tape(name, logged).cassette()
    try:
        # A pipe can be read only once.
        data = None if path.is_file() else path.read_bytes()
        head = head_of(path) if data is None else data
        if data is None and head.startswith(SQLITE_MAGIC):
            return Tape(name).cassette()
        if data is None and head.startswith(log.MAGIC):
            return Tape(name, path.open("rb")).cassette()
        if LFS_POINTER in head[:30]:
            raise RetapeError(
                f"{name} is a Git LFS pointer, not the cassette itself. Run `git lfs pull` "
                "(in GitHub Actions, check out with `lfs: true`)."
            )
        data = path.read_bytes() if data is None else data
    except FileNotFoundError as error:
        remedy = "Check the path, or make it with `retape record`."
        if os.path.exists(left := log.log_of(path)):
            remedy = f"A recorder that was killed left its log: retape import {left} -o NEW.tape"
        raise RetapeError(f"{name} does not exist. {remedy}") from error
    except OSError as error:
        raise RetapeError(f"cannot read {name}: {error.strerror}. Name a cassette.") from error

    from .importers.detect import read_foreign

    return Redactor(os.environ, rules).cassette(read_foreign(name, data))


def is_stale(cassette: Cassette) -> bool:
    """Whether it may hold secrets that an earlier release did not find."""
    exchanges = cassette.exchanges
    return isinstance(exchanges, Tape) and exchanges.redaction != REDACTION_VERSION


def for_report(cassette: Cassette, rules: SecretRules) -> Cassette:
    """A report goes further than its cassette, so it is held to today's rules."""
    is_due = is_stale(cassette) or (rules.redact and isinstance(cassette.exchanges, Tape))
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
