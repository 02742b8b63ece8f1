"""Where a finished report goes."""

import sys
from pathlib import Path

from ..errors import RetapeError
from .terminal import takes_colour


def in_colour(output: Path | None) -> bool:
    return output is None and takes_colour(sys.stdout)


def write_report(text: str, output: Path | None) -> None:
    if text and not text.endswith("\n"):
        text += "\n"
    if output is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
        sys.stdout.flush()
        return
    from ..store.tape.reader import is_sqlite

    if is_sqlite(output):
        raise RetapeError(f"{output} is a cassette, and a report would replace it. Name another.")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(text.encode(errors="backslashreplace"))
    except OSError as error:
        raise RetapeError(f"cannot write {output}: {error.strerror}. Name another.") from error
