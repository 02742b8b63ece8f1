"""Tells an exception by which a tool turned its call down from one that may follow an effect."""

from __future__ import annotations

from collections.abc import Iterator
from types import TracebackType

from .candidates import place_of

# The instructions by which a function can change anything outside itself.
_ACTING = ("CALL", "STORE_ATTR", "STORE_SUBSCR", "STORE_GLOBAL", "STORE_DEREF", "DELETE_", "IMPORT")


def came_before_any_effect(error: BaseException | None) -> bool:
    """True if the agent's own code raised it on purpose, or had done nothing yet."""
    if not isinstance(error, Exception):
        return False
    if type(error).__name__ == "ValidationError":
        return True
    frames = list(_executed(error.__traceback__))
    is_deliberate = any(own and done[-1] == "RAISE_VARARGS" for own, done in frames[-1:])
    earlier = (name for _, done in frames for name in done[:-1])
    return is_deliberate or not any(name.startswith(_ACTING) for name in earlier)


def _executed(traceback: TracebackType | None) -> Iterator[tuple[bool, list[str]]]:
    """For each frame, whether it is the user's, and its instructions up to the one that raised."""
    import dis

    while traceback:
        code, last = traceback.tb_frame.f_code, traceback.tb_lasti
        # A stand-in only passes the call on.
        if "_run_" not in code.co_varnames:
            names = [each.opname for each in dis.get_instructions(code) if each.offset <= last]
            yield place_of(code.co_filename) == "user", names
        traceback = traceback.tb_next
