"""Makes a Python tool report each of its runs to the execution ledger."""

import dataclasses
import functools
import inspect
import json
import os
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum
from typing import Any, TypeVar, cast, overload

Tool = TypeVar("Tool", bound=Callable[..., Any])

# How frameworks name the objects that they pass to a tool beside its arguments.
_FRAMEWORK_TYPES = ("Context", "ContextWrapper", "Runtime", "ManagerForToolRun")
_REPORT_SECONDS = 30


@overload
def tracked(tool: Tool, /) -> Tool: ...
@overload
def tracked(
    *, name: str | None = None, read_only: bool = False, idempotency_key: str = "idempotency_key"
) -> Callable[[Tool], Tool]: ...
def tracked(
    tool: Tool | None = None,
    /,
    *,
    name: str | None = None,
    read_only: bool = False,
    idempotency_key: str = "idempotency_key",
) -> Tool | Callable[[Tool], Tool]:
    """Decorates a sync or async tool. Outside retape, it only calls the tool.

    `name` is the tool's name as the model knows it, and `idempotency_key` names the argument
    that holds such a key. Put it beneath a framework's own decorator.
    """

    def decorate(function: Tool) -> Tool:
        signature = inspect.signature(function)

        def describe(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
            arguments, call_id = _arguments(signature, args, kwargs)
            key = arguments.get(idempotency_key)
            return {
                "tool": name or function.__name__,
                "arguments": arguments,
                "call_id": call_id,
                "idempotency_key": None if key is None else str(key),
                "read_only": read_only,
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
    """Reports block, so that they keep their order and survive a task's cancellation."""
    url = os.environ.get("RETAPE_URL", "").rstrip("/")
    if not url:
        yield
        return
    execution = _post(f"{url}/_retape/executions", describe())["id"]
    status = "cancelled"
    try:
        yield
        status = "finished"
    except Exception:
        status = "failed"
        raise
    finally:
        # The tool's own outcome matters more than the report of it.
        with suppress(OSError):
            _post(f"{url}/_retape/executions/{execution}", {"status": status})


def _post(url: str, report: dict[str, Any]) -> Any:
    from http.client import HTTPConnection, HTTPException
    from urllib.parse import urlsplit

    parts, token = urlsplit(url), os.environ.get("RETAPE_TOKEN")
    headers = {"authorization": f"Bearer {token}"} if token else {}
    connection = HTTPConnection(parts.netloc, timeout=_REPORT_SECONDS)
    try:
        connection.request("POST", parts.path, json.dumps(report).encode(), headers)
        response = connection.getresponse()
        answer = response.read().decode()
        if response.status != 200:
            raise ConnectionError(answer)
    except (OSError, HTTPException) as error:
        raise ConnectionError(
            f"cannot report a tool's run to {url}: {error}. Outside retape, unset RETAPE_URL."
        ) from error
    finally:
        connection.close()
    return json.loads(answer)


def _arguments(
    signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[dict[str, Any], str | None]:
    """The arguments that were given, by name, and the call's id where a framework tells it."""
    arguments: dict[str, Any] = {}
    call_id = None
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        parameter = signature.parameters[name]
        if _is_frameworks(value, parameter):
            call_id = getattr(value, "tool_call_id", call_id)
        elif name == "tool_call_id" and isinstance(value, str):
            call_id = value
        elif parameter.kind is inspect.Parameter.VAR_KEYWORD:
            arguments |= _plain(value)
        elif name not in ("self", "cls"):
            arguments[name] = _plain(value)
    return arguments, call_id


def _is_frameworks(value: Any, parameter: inspect.Parameter) -> bool:
    """Such objects hold the agent's own state, secrets included, and none of the model's words."""
    # LangChain's is a plain dict, which it too knows by the annotation.
    if "RunnableConfig" in str(parameter.annotation):
        return True
    return type(value).__name__.endswith(_FRAMEWORK_TYPES) and not hasattr(value, "model_dump")


def _plain(value: Any) -> Any:
    """As JSON, and the same on every run: never an object's address."""
    if isinstance(value, Enum):
        return _plain(value.value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if value - value == 0 else str(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in cast(Mapping[Any, Any], value).items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_plain(item) for item in cast(list[Any], value)]
        return sorted(items, key=repr) if isinstance(value, set | frozenset) else items
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "model_dump"):
        return _plain(value.model_dump(by_alias=True, exclude_unset=True))
    if dataclasses.is_dataclass(value):
        return {f.name: _plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return f"<{value.__class__.__name__}>" if " at 0x" in str(value) else str(value)
