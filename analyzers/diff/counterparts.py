"""Finds which attempts of two runs are to be compared."""

from collections.abc import Callable

from ...transcript.model import Attempt


def counterparts(old: list[Attempt], new: list[Attempt]) -> dict[Attempt, Attempt]:
    """Each old one's counterpart: the same question, or else the same place in a conversation."""
    pairs: dict[Attempt, Attempt] = {}
    _pair_by(pairs, old, new, lambda one: one.question, lambda one: one.question)
    threads = _pair_threads(old, new)
    _pair_by(pairs, old, new, lambda s: (threads.get(s.thread), s.depth), _place)
    return pairs


def _place(one: Attempt) -> object:
    return one.thread, one.depth


def _pair_threads(old: list[Attempt], new: list[Attempt]) -> dict[int, int]:
    """Openings may hold a date or a folder, so those left over pair in order, by their tools."""
    before = {one.thread: one for one in reversed(old)}
    after = {one.thread: one for one in reversed(new)}
    openers: dict[Attempt, Attempt] = {}
    lone_old = [one for one in old if before[one.thread] is one and one.thread not in after]
    lone_new = [one for one in new if after[one.thread] is one and one.thread not in before]
    _pair_by(openers, lone_old, lone_new, lambda one: one.tools, lambda one: one.tools)
    shared = {thread: thread for thread in before if thread in after}
    return shared | {first.thread: second.thread for first, second in openers.items()}


def _pair_by(
    pairs: dict[Attempt, Attempt],
    old: list[Attempt],
    new: list[Attempt],
    old_key: Callable[[Attempt], object],
    new_key: Callable[[Attempt], object],
) -> None:
    """Adds, in order, those that are not yet paired and have equal keys."""
    taken = set(pairs.values())
    waiting: dict[object, list[Attempt]] = {}
    for one in reversed(new):
        if one not in taken:
            waiting.setdefault(new_key(one), []).append(one)
    for one in old:
        if one not in pairs and (candidates := waiting.get(old_key(one))):
            pairs[one] = candidates.pop()
