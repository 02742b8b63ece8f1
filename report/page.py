"""Lays out labelled rows and tables of recorded text for a terminal, or for a pipe."""

import shutil
import sys
import textwrap
from dataclasses import dataclass
from itertools import chain

from .table import table_lines
from .terminal import Colour, inert, one_line, paint, takes_colour

# How much of one text a clipped row shows.
CLIP = 300
_NOTE_WIDTH = 15
_LABEL_WIDTH = 11
_NARROWEST_TEXT = 30
_WIDEST_CELL = 100


@dataclass(frozen=True)
class Page:
    """Where text is going: whether it takes colour, and how wide it is."""

    coloured: bool = False
    # None for a pipe or a file, where a row is never wrapped.
    width: int | None = None

    @classmethod
    def for_stdout(cls) -> "Page":
        if not sys.stdout.isatty():
            return cls()
        return cls(takes_colour(sys.stdout), shutil.get_terminal_size().columns)

    def paint(self, text: str, colour: Colour) -> str:
        return paint(text, colour, self.coloured)

    def row(self, mark: str, label: str, text: str, colour: Colour = Colour.NONE) -> str:
        """Later lines are indented, so that recorded text cannot pass for a row of its own."""
        name = one_line(label, 24).ljust(_LABEL_WIDTH - 1)
        indent = " " * (len(name) + 5)
        lines = inert(text).split("\n")
        if self.width:
            room = max(self.width - len(indent), _NARROWEST_TEXT)
            lines = [piece for line in lines for piece in _wrapped(line, room)]
        if colour is Colour.DIM:
            lines = [self.paint(line, colour) for line in lines]
        body = "\n".join([lines[0], *(line and indent + line for line in lines[1:])])
        return f"  {self.paint(mark, Colour.DIM)} {self.paint(name, colour)} {body}".rstrip(" ")

    def table(self, heads: list[str], rows: list[list[str]], right: set[str]) -> list[str]:
        """A line for the heads and one for each row. `right` names the columns of numbers."""
        safe = {cell: one_line(cell, _WIDEST_CELL) or "-" for cell in set(chain(heads, *rows))}
        cells = [[safe[cell] for cell in row] for row in (heads, *rows)]
        numbers = {at for at, head in enumerate(heads) if head in right}
        lines = [f"    {line}" for line in table_lines(cells, numbers)]
        return [self.paint(lines[0], Colour.DIM), *lines[1:]]


def clipped(text: str, limit: int = CLIP) -> str:
    """The start of the text, on one line, and how much is left out."""
    if len(text) <= limit + _NOTE_WIDTH:
        return " ".join(text.split())
    return f"{' '.join(text[:limit].split())}… (+{len(text) - limit:,} chars)"


def _wrapped(line: str, width: int) -> list[str]:
    if len(line) <= width:
        return [line]
    # textwrap takes quadratic time over a long word, such as an image in base64.
    blocks = (line[start : start + 100 * width] for start in range(0, len(line), 100 * width))
    pieces = [p for block in blocks for p in textwrap.wrap(block, width, break_on_hyphens=False)]
    return pieces or [""]
