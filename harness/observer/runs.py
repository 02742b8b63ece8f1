"""Reports the starts and ends of the functions that may be tools."""

from __future__ import annotations

import _thread
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import CodeType, FrameType
from typing import Any, cast

from .candidates import Candidates, folded
from .refusals import came_before_any_effect
from .reports import own_arguments, plain, post, status_after

_VARARGS, _VARKEYWORDS = 0x4, 0x8
_ERROR = re.compile(r'(?i)\s*(?:\w*error\b|invalid\b|\{\s*"error":\s*["{t])')


def parameters_of(code: CodeType) -> tuple[tuple[str, ...], str, str]:
    """Its named parameters, then the names of its `*args` and `**kwargs`, or empty strings."""
    count = code.co_argcount + code.co_kwonlyargcount
    starred = iter(code.co_varnames[count:])
    rest = next(starred) if code.co_flags & _VARARGS else ""
    return code.co_varnames[:count], rest, next(starred) if code.co_flags & _VARKEYWORDS else ""


class RunReporter:
    """Tells one session's ledger of the runs in this process. It never fails the agent."""

    def __init__(self, orders: Mapping[str, Any], candidates: Candidates) -> None:
        self.orders, self.candidates = orders, candidates
        self._starts: Counter[tuple[CodeType, str]] = Counter()
        # Describing a run may call a function that is watched.
        self._busy: set[int] = set()

    def start(self, code: CodeType, frame: FrameType) -> int | None:
        """Gives the execution's id, if there is one. `frame` holds the function's arguments."""
        # gevent makes this tell greenlets apart.
        thread = _thread.get_ident()
        if thread in self._busy or _is_retapes_thread():
            return None
        self._busy.add(thread)
        try:
            return self._report_start(code, frame)
        except Exception:
            return None
        finally:
            self._busy.discard(thread)

    def end(self, number: int, error: BaseException | None, returned: Any = None) -> None:
        with suppress(Exception):
            is_refusal = _is_error(returned) or came_before_any_effect(error)
            report = {"status": "refused" if is_refusal else status_after(error)}
            post(self.orders["url"], self.orders["token"], report, f"/{number}")

    def _report_start(self, code: CodeType, frame: FrameType) -> int | None:
        values = frame.f_locals
        if not (found := self.candidates.identify(code, values)):
            return None
        tool, clue = found
        # A function that starts this often is no tool, or has long since run too often.
        is_spent = self._starts[code, tool] >= self.orders["most"] and clue != "track"
        if is_spent or self._is_recursive(code, frame, found):
            return None
        self._starts[code, tool] += 1
        named, rest, keywords = parameters_of(code)
        given = {name: values[name] for name in named}
        given.update({f"{rest}[{n}]": each for n, each in enumerate(values.get(rest, ()))})
        arguments, call_id = own_arguments({**given, **values.get(keywords, {})})
        key = arguments.get("idempotency_key")
        place = f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}"
        report = {
            "tool": tool,
            "arguments": _as_asked(arguments, self.candidates.tools.get(tool), values.get("self")),
            "call_id": call_id,
            "idempotency_key": None if key is None else str(key),
            "function": f"{place} {code.co_name}",
            "clue": clue,
            "reporter": "observer",
        }
        return post(self.orders["url"], self.orders["token"], report)["id"]

    def _is_recursive(self, code: CodeType, frame: FrameType, found: tuple[str, str]) -> bool:
        """One function may be the body of many tools, and one of those may call another."""
        caller, identify = frame.f_back, self.candidates.identify
        while caller:
            if caller.f_code is frame.f_code and identify(code, caller.f_locals) == found:
                return True
            caller = caller.f_back
        return False


def _as_asked(arguments: dict[str, Any], names: Sequence[str] | None, owner: Any) -> Any:
    """In the shape of the model's call, as far as the names of its arguments show that."""
    if names is None:
        return _described(arguments)
    spelled = {folded(name): name for name in names}
    asked = {spelled[folded(k)]: value for k, value in arguments.items() if folded(k) in spelled}
    if len(asked) == len(names):
        return _described(asked)
    others = {k: value for k, value in arguments.items() if folded(k) not in spelled}
    others.pop("idempotency_key", None)
    # All of them may come as one dict, model or JSON text, or be the fields of a method's object.
    for whole in () if asked else _described(others or {"self": owner}).values():
        with suppress(ValueError):
            whole = json.loads(whole) if isinstance(whole, str) else whole
        if isinstance(whole, dict) and any(name in whole for name in names):
            return plain(whole)
    return _described({**others, **asked})


def _described(arguments: dict[str, Any]) -> dict[str, Any]:
    described: dict[str, Any] = {}
    for name, value in arguments.items():
        try:
            described[name] = plain(value)
        except Exception:
            described[name] = f"<{type(value).__name__}>"
    return described


def _is_error(returned: Any) -> bool:
    """Many tools hand the model an error as their result, and raise none."""
    if isinstance(returned, dict):
        return any(map(cast("dict[str, Any]", returned).get, ("error", "is_error", "isError")))
    return isinstance(returned, str) and bool(_ERROR.match(returned))


def _is_retapes_thread() -> bool:
    """In a test's process, the server would wait for its own answer."""
    threading = sys.modules.get("threading")
    return bool(threading and threading.current_thread().name.startswith("retape"))
