"""The user's own rules for matching: `--ignore-path` and `--mask`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ...errors import RetapeError
from ...wire.json.selectors import Selector, child_keys
from ...wire.text.user_patterns import UserPattern, deadline_for
from .placeholders import ESCAPED_MARK, MARK, escaped, placeholder

MASKED = placeholder("masked")


class UserRules:
    """The user's ignored paths and masks. A mask that runs away raises LimitExceeded."""

    def __init__(self, ignore_paths: Sequence[str], masks: Sequence[str]) -> None:
        self._paths = [_ignored_path(text) for text in ignore_paths]
        self._patterns = [UserPattern("--mask", pattern) for pattern in masks]

    def json(self, document: Any, size: int) -> Any:
        """Changes `document`, whose marks must have been escaped. `size` is in bytes."""
        for path in self._paths:
            path.remove(document, placeholder("ignored"))
        holder = [document]
        if self._patterns:
            self._walk(holder, deadline_for(size))
        return holder[0]

    def opaque(self, body: bytes) -> bytes:
        if not self._patterns:
            return body
        text: str = self.json(escaped(body).decode(errors="surrogateescape"), len(body))
        return text.encode(errors="surrogateescape")

    def query(self, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
        if not self._patterns:
            return pairs
        return [(name, self.json(value.replace(MARK, ESCAPED_MARK), 0)) for name, value in pairs]

    def found_in(self, text: str) -> list[str]:
        return [text[start:end] for start, end in self.spans(text)]

    def spans(self, text: str) -> list[tuple[int, int]]:
        deadline = deadline_for(len(text))
        return [span for pattern in self._patterns for span in pattern.spans(text, deadline)]

    def _walk(self, holder: Any, deadline: float) -> None:
        for key in child_keys(holder):
            value = holder[key]
            if isinstance(value, str):
                holder[key] = self._masked(value, deadline)
            else:
                self._walk(value, deadline)

    def _masked(self, text: str, deadline: float) -> str:
        for pattern in self._patterns:
            text = pattern.replace(text, MASKED, deadline)
        return text


def masked(text: str, masks: Sequence[str]) -> str:
    """The text as a key has it, with a placeholder for whatever one of the masks matches."""
    return _masking(tuple(masks)).json(text, len(text)) if masks else text


@lru_cache(maxsize=8)
def _masking(masks: tuple[str, ...]) -> UserRules:
    return UserRules((), masks)


def _ignored_path(text: str) -> Selector:
    try:
        if not text.strip("$.[]* "):
            raise ValueError("it must name a part of the body, not all of it")
        return Selector(text.strip())
    except ValueError as error:
        raise RetapeError(
            f"--ignore-path '{text}': {error}. Write a path as a miss shows it, such as "
            'metadata.trace_id, messages[*].id or metadata["a.b"].'
        ) from None
