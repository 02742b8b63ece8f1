"""Makes a Python tool report each of its runs to the execution ledger."""

import functools
import inspect
import os
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast, overload

from .observer.reports import own_arguments, plain, post, status_after

Tool = TypeVar("Tool", bound=Callable[..., Any])


@overload
def tracked(tool: Tool, /) -> Tool: ...
@overload
def tracked(
    *,
    name: str | None = None,
    read_only: bool = False,
    idempotent: bool = False,
    idempotency_key: str = "idempotency_key",
) -> Callable[[Tool], Tool]: ...
def tracked(
    tool: Tool | None = None,
    /,
    *,
    name: str | None = None,
    read_only: bool = False,
    idempotent: bool = False,
    idempotency_key: str = "idempotency_key",
) -> Tool | Callable[[Tool], Tool]:
    """Decorates a sync or async tool. Outside retape, it only calls the tool.

    `name` is the tool's name as the model knows it. An `idempotent` tool has one effect however
    often it runs on the same arguments, and `idempotency_key` names the argument that holds such
    a key. Put it beneath a framework's own decorator.
    """

    def decorate(function: Tool) -> Tool:
        signature = inspect.signature(function)

        def describe(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
            arguments, call_id = own_arguments(_by_name(signature, args, kwargs))
            key = plain(arguments.get(idempotency_key))
            return {
                "tool": name or function.__name__,
                "arguments": plain(arguments),
                "call_id": call_id,
                "idempotency_key": None if key is None else str(key),
                "idempotent": idempotent,
                "read_only": read_only,
                "reporter": f"tracked {os.getpid()}",
            }

        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            with _reported(lambda: describe(args, kwargs)):
                return function(*args, **kwargs)

        @functools.wraps(function)
        async def run_async(*args: Any, **kwargs: Any) -> Any:
            with _reported(lambda: describe(args, kwargs)):
                return await function(*args, **kwargs)

        return cast(Tool, run_async if inspect.iscoroutinefunction(function) else run)

    return decorate(tool) if tool else decorate


@contextmanager
def _reported(describe: Callable[[], dict[str, Any]]) -> Generator[None]:
    url, token = os.environ.get("RETAPE_URL"), os.environ.get("RETAPE_TOKEN")
    if not url:
        yield
        return
    execution, status = post(url, token, describe())["id"], status_after(None)
    try:
        yield
    except BaseException as error:
        status = status_after(error)
        raise
    finally:
        # The tool's own outcome matters more than the report of it.
        with suppress(OSError):
            post(url, token, {"status": status}, f"/{execution}")


def _by_name(
    signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        parameter = signature.parameters[name]
        if parameter.kind is inspect.Parameter.VAR_KEYWORD:
            given |= value
        # LangChain's context is a plain dict, which it too knows by the annotation.
        elif "RunnableConfig" not in str(parameter.annotation):
            given[name] = value
    return given
