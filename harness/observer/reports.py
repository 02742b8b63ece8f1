"""Describes a tool's run and posts it to the ledger, for the observer and `tracked` alike."""

from __future__ import annotations

import json
from collections.abc import Mapping
from enum import Enum
from typing import Any, cast

# How frameworks name the objects that they pass to a tool beside its arguments.
_FRAMEWORK_TYPES = ("Context", "ContextWrapper", "Runtime", "ManagerForToolRun")
_REPORT_SECONDS = 30


def post(url: str, token: str | None, report: dict[str, Any], item: str = "") -> Any:
    """Blocks, so that reports keep their order and survive a task's cancellation."""
    from http.client import HTTPConnection, HTTPException
    from urllib.parse import urlsplit

    parts = urlsplit(f"{url.rstrip('/')}/_retape/executions{item}")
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
            f"cannot report a tool's run to {parts.geturl()}: {error}. "
            "Outside retape, unset RETAPE_URL."
        ) from error
    finally:
        connection.close()
    return json.loads(answer)


def status_after(error: BaseException | None) -> str:
    if error is None:
        return "finished"
    return "failed" if isinstance(error, Exception) else "cancelled"


def own_arguments(given: Mapping[str, Any]) -> tuple[dict[str, Any], str | None]:
    """The arguments that are not a framework's, and the call's id where a framework tells it."""
    arguments: dict[str, Any] = {}
    call_id = None
    for name, value in given.items():
        # Such objects hold the agent's own state, secrets included, and none of the model's words.
        if type(value).__name__.endswith(_FRAMEWORK_TYPES) and not hasattr(value, "model_dump"):
            call_id = getattr(value, "tool_call_id", call_id)
        elif name == "tool_call_id" and isinstance(value, str):
            call_id = value
        elif name not in ("self", "cls"):
            arguments[name] = value
    return arguments, call_id if isinstance(call_id, str) else None


def plain(value: Any) -> Any:
    """As JSON, and the same on every run: never an object's address."""
    if isinstance(value, Enum):
        return plain(value.value)
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if value - value == 0 else str(value)
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in cast("Mapping[Any, Any]", value).items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        items = [plain(item) for item in cast("list[Any]", value)]
        return sorted(items, key=repr) if isinstance(value, (set, frozenset)) else items
    if isinstance(value, type):
        return str(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "model_dump"):
        return plain(value.model_dump(by_alias=True, exclude_unset=True))
    if hasattr(value, "__dataclass_fields__"):
        from dataclasses import fields

        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    return f"<{value.__class__.__name__}>" if " at 0x" in str(value) else str(value)
