"""Holds this process's own sockets to a seal, by Python's audit events.

Code that connects from C, as uvloop and gRPC do, raises none.
"""

import errno
import socket
import sys
import threading
from collections.abc import Callable
from functools import cache
from ipaddress import ip_address
from typing import Any

from ...proxy.routes import is_loopback
from .policy import Seal

# The name of the thread that retape's own server runs on.
OWN_THREAD = "retape"
_SENDS = ("socket.connect", "socket.sendto", "socket.sendmsg")
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname")
_EVENTS = frozenset((*_SENDS, *_LOOKUPS))
_PROGRAM = "this process"

_seals: list[Seal] = []
# The name that was last looked up with each port, which a connection to that port is likely for.
_names: dict[object, str] = {}
_judging = threading.local()


def hold(seal: Seal) -> Callable[[], None]:
    """Gives the function that lifts it. Of several, the latest counts."""
    _install()
    _seals.append(seal)
    return lambda: _seals.remove(seal)


@cache
def _install() -> None:
    """An audit hook cannot be removed."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not (latest := _seals[-1:]) or getattr(_judging, "now", False):
        return
    if threading.current_thread().name == OWN_THREAD:
        return
    _judging.now = True
    try:
        if event in _SENDS:
            _judge_address(latest[0], *arguments)
        elif arguments[0]:
            _judge_lookup(latest[0], *arguments[:2])
    finally:
        _judging.now = False


def _judge_address(seal: Seal, sending: socket.socket, address: Any) -> None:
    if sending.family not in (socket.AF_INET, socket.AF_INET6) or not address:
        return
    host, port = _text(address[0]), address[1]
    name = _names.pop(port, "") if _is_number(host) else ""
    stream = sending.type == socket.SOCK_STREAM
    if not seal.allows(host, port, lambda: _PROGRAM, stream=stream, name=name):
        why = f"retape: replay refuses a direct connection to {name or host}:{port}"
        raise OSError(errno.ENETUNREACH, why)


def _judge_lookup(seal: Seal, host: str | bytes, port: object = None) -> None:
    name = _text(host)
    if _is_number(name) or is_loopback(name) or name == socket.gethostname().lower():
        _names.pop(port, None)
    elif seal.allows_lookups or "." not in name:
        _names[port] = name
    else:
        seal.refuse_lookup(name, _PROGRAM)
        raise socket.gaierror(socket.EAI_NONAME, f"retape: replay refuses to look up {name}")


def _text(host: str | bytes) -> str:
    return (host if isinstance(host, str) else bytes(host).decode(errors="replace")).lower()


def _is_number(host: str) -> bool:
    try:
        ip_address(host.partition("%")[0])
    except ValueError:
        return False
    return True
