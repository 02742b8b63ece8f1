"""Watches functions before Python 3.12, by giving each one code that reports and then runs its own.

A trace or profile hook would slow every call, displace coverage or a debugger, miss the threads
that are already running, and be removed by the first KeyboardInterrupt that it met.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from .runs import RunReporter, parameters_of

_GENERATOR, _COROUTINE, _AWAITABLE_GENERATOR, _ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200
# A stand-in holds only constants, so that its function can still be pickled by value.
_TEMPLATE = """
def enclosing({free}):
    {prefix}def stand_in({parameters}):
        "<doc>"
        _run_ = __import__({module!r}, fromlist=["StandInRun"]).StandInRun
        with _run_("<code>", lambda: [{free}]) as _run_:
            {body}
"""
_ASYNC_GENERATOR_BODY = """_items_ = {call}; _step_ = _items_.asend(None)
            while True:
                try: _item_ = await _step_
                except StopAsyncIteration: return
                try: _step_ = _items_.asend((yield _item_))
                except BaseException as _error_: _step_ = _items_.athrow(_error_)"""
_BODIES = {
    0: ("", "return _run_.returning({call})"),
    _GENERATOR: ("", "return (yield from {call})"),
    _COROUTINE: ("async ", "return _run_.returning(await {call})"),
    _ASYNC_GENERATOR: ("async ", _ASYNC_GENERATOR_BODY),
}


class StandInHooks:
    """Puts stand-ins in the functions that exist, and in the code that will make more."""

    # None in a process that has only unpickled a stand-in.
    installed: StandInHooks | None = None

    def __init__(self, current: Callable[[], RunReporter | None]) -> None:
        self.current, StandInHooks.installed = current, self

    def look_again(self) -> None:
        for each in gc.get_objects():
            if type(each) is FunctionType and (code := self._watched(each.__code__)):
                each.__code__ = code
        for frame in sys._current_frames().values():  # pyright: ignore[reportPrivateUsage]
            while frame:
                self.loading(frame.f_code)
                frame = frame.f_back

    def switch(self, *, on: bool) -> None:
        """A stand-in with nobody to report to only runs its function."""

    def loading(self, code: CodeType) -> None:
        """Swaps the functions that this code defines."""
        is_stand_in = "_run_" in code.co_varnames
        for index, constant in enumerate(code.co_consts):
            if type(constant) is not CodeType:
                continue
            if is_stand_in:
                self.loading(constant)
            elif swapped := self._watched(constant):
                _put(code.co_consts, index, swapped)

    def _watched(self, code: CodeType) -> CodeType | None:
        self.loading(code)
        reporter = self.current()
        wanted = reporter and reporter.candidates.may_be_tool(code)
        return _stand_in(code) if wanted and "_run_" not in code.co_varnames else None


class StandInRun:
    """One run of a function, as its stand-in makes it."""

    def __init__(self, code: CodeType, scope: FunctionType) -> None:
        """`scope` is a lambda that has the function's globals and closure."""
        self.function = FunctionType(code, scope.__globals__, None, None, scope.__closure__)
        hooks = StandInHooks.installed
        self._code, self._reporter = code, hooks and hooks.current()
        self._number: int | None = None
        self._returned = None

    def __enter__(self) -> StandInRun:
        frame = sys._getframe(1)  # pyright: ignore[reportPrivateUsage]
        self._number = self._reporter and self._reporter.start(self._code, frame)
        return self

    def returning(self, value: Any) -> Any:
        self._returned = value
        return value

    def __exit__(self, _kind: object, error: BaseException | None, trace: Any) -> None:
        # An agent may send a traceback to the model, and it must match the recorded one.
        if error is not None:
            error.__traceback__ = trace.tb_next
        if self._reporter and self._number:
            self._reporter.end(self._number, error, self._returned)


def _stand_in(code: CodeType) -> CodeType:
    """Frameworks read a tool's signature, docstring and source, so those stay as they are."""
    import ast

    named, rest, keywords = parameters_of(code)
    positional, keyword_only = list(named[: code.co_argcount]), named[code.co_argcount :]
    starred, double_starred = [f"*{rest}"] * bool(rest), [f"**{keywords}"] * bool(keywords)
    passed = [*positional, *starred, *(f"{name}={name}" for name in keyword_only), *double_starred]
    if code.co_posonlyargcount:
        positional.insert(code.co_posonlyargcount, "/")
    declared = [*positional, *(starred or ["*"] * bool(keyword_only)), *keyword_only]
    prefix, body = _BODIES[code.co_flags & (_GENERATOR | _COROUTINE | _ASYNC_GENERATOR)]
    tree = ast.parse(
        _TEMPLATE.format(
            free=", ".join(code.co_freevars),
            prefix=prefix,
            parameters=", ".join(declared + double_starred),
            module=__name__,
            body=body.format(call=f"_run_.function({', '.join(passed)})"),
        )
    )
    # Coverage and tracebacks see all of it as the function's first line.
    for node in ast.walk(tree):
        vars(node).update(lineno=code.co_firstlineno, end_lineno=code.co_firstlineno)
        vars(node).update(col_offset=0, end_col_offset=0)
    made = compile(tree, code.co_filename, "exec", dont_inherit=True, optimize=0)
    for _ in range(2):
        made = next(each for each in made.co_consts if isinstance(each, CodeType))
    first = code.co_consts[0] if code.co_consts else None
    constants = {"<doc>": first if isinstance(first, str) else None, "<code>": code}
    names: dict[str, Any] = {
        name: getattr(code, name) for name in ("co_name", "co_qualname") if hasattr(code, name)
    }
    return made.replace(
        co_consts=tuple(constants.get(each, each) for each in made.co_consts),
        co_names=made.co_names + code.co_names,
        co_flags=made.co_flags | code.co_flags & _AWAITABLE_GENERATOR,
        **names,
    )


def _put(constants: tuple[Any, ...], index: int, code: CodeType) -> None:
    """Code that is about to run cannot be exchanged for other code, so it is changed in place."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
    slots = (ctypes.c_void_p * len(constants)).from_address(id(constants) + tuple.__basicsize__)
    slots[index] = id(code)
