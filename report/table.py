"""The layout of every table that a report prints."""

import re
from collections.abc import Container, Sequence
from itertools import zip_longest

_COLOUR = re.compile("\x1b\\[[\\d;]*m")


def table_lines(
    rows: Sequence[Sequence[str]], right: Container[int] = (), least: Sequence[int] = ()
) -> list[str]:
    """A line for each row, with two spaces between columns. Rows may differ in length.

    `right` are the columns that align right, and `least` the narrowest that the first ones get.
    A row's last cell may run on past its column. Cells must be inert already, but for colour.
    """
    columns: list[list[str]] = []
    for at, cells in enumerate(zip_longest(*rows, fillvalue="")):
        lengths = {cell: len(_COLOUR.sub("", cell)) for cell in set(cells)}
        inner = (lengths[row[at]] for row in rows if len(row) > at + (at not in right))
        width = max([*inner, *least[at : at + 1], 0])
        gaps = {cell: " " * (width - length) for cell, length in lengths.items()}
        columns.append([gaps[cell] + cell if at in right else cell + gaps[cell] for cell in cells])
    return ["  ".join(cells).rstrip(" ") for cells in zip(*columns, strict=True)]
