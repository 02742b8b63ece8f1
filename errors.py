"""The one exception that users are meant to read."""

from collections.abc import Sequence


class RetapeError(Exception):
    """retape could not do what was asked. The message names the cause and the remedy."""


class LimitExceeded(RetapeError):
    """The input is past one of the limits in `retape.limits`."""


def one_of(choices: Sequence[str]) -> str:
    """Two or more choices as a message lists them: "a, b or c"."""
    return f"{', '.join(choices[:-1])} or {choices[-1]}"
