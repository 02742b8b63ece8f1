"""Holds a command, and all that it starts, to a seal. This is no sandbox."""

import errno
import os
import select
import socket
import struct
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial

import psutil

from . import seccomp
from .policy import DNS_PORT, NO_SECCOMP, Seal

_ADDRESS_BYTES = 28
_QUERY_BYTES = 512
_DNS_HEADER_BYTES = 12
# The flags of a reply which says that there is no such name.
_NO_SUCH_NAME = b"\x81\x83"


class Supervisor:
    """Starts a process under a seccomp filter, and decides each connection that it attempts."""

    def __init__(self, seal: Seal) -> None:
        self._seal = seal
        self._closed = threading.Event()
        self._waking, self._wake = socket.socketpair()
        self._thread: threading.Thread | None = None
        # The program behind each socket that has been turned to the stand-in name server.
        self._askers: dict[object, str] = {}

    def start(self, spawn: Callable[[], subprocess.Popen[bytes]]) -> subprocess.Popen[bytes]:
        """A filter stays on its thread for good, so a thread is made for it."""
        listening, started = Future[int](), Future[subprocess.Popen[bytes]]()

        def parent() -> None:
            try:
                listening.set_result(seccomp.watch_this_thread())
            except OSError as error:
                listening.set_exception(error)
            try:
                started.set_result(spawn())
            except BaseException as error:
                started.set_exception(error)
            # A child may have asked to be killed when the thread that started it ends.
            self._closed.wait()

        threading.Thread(target=parent, name="retape-parent", daemon=True).start()
        try:
            watch = partial(self._supervise, listening.result())
        except OSError as error:
            self._seal.cannot_hold(NO_SECCOMP.format(error.strerror))
        else:
            self._thread = threading.Thread(target=watch, name="retape-seal", daemon=True)
            self._thread.start()
        return started.result()

    def close(self) -> None:
        self._closed.set()
        self._wake.close()
        if self._thread:
            self._thread.join()
        self._waking.close()

    def _supervise(self, listener: int) -> None:
        with ExitStack() as stack:
            stack.callback(os.close, listener)
            names = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            with suppress(OSError):
                names.bind(("127.0.0.1", 0))
            poll = select.poll()
            for each in (listener, names, self._waking):
                poll.register(each, select.POLLIN)
            while self._waking.fileno() not in (ready := dict(poll.poll())):
                # A caller may be killed at any moment.
                with suppress(OSError):
                    if names.fileno() in ready:
                        self._deny_name(names)
                    if listener in ready:
                        self._decide(listener, seccomp.receive(listener), names)

    def _decide(self, listener: int, call: seccomp.Attempted, names: socket.socket) -> None:
        try:
            allowed = self._allows(listener, call, names)
        except PermissionError:
            self._seal.cannot_hold(
                "the memory of one of the command's processes is closed to retape"
            )
            allowed = True
        except (OSError, OverflowError, struct.error):
            # The kernel will refuse such arguments by itself.
            allowed = True
        if allowed:
            seccomp.let_go_on(listener, call)
        else:
            seccomp.answer(listener, call, 0 if allowed is None else errno.ENETUNREACH)

    def _allows(self, listener: int, call: seccomp.Attempted, names: socket.socket) -> bool | None:
        """None if the call has been carried out in another way."""
        if not (destination := _destination(call)):
            return True
        address, port = destination
        kind = os.getxattr(f"/proc/{call.thread}/fd/{call.arguments[0]}", "system.sockprotoname")
        stream, who = b"TCP" in kind, partial(self._program, call.thread)
        if port != DNS_PORT or self._seal.allows_lookups:
            return self._seal.allows(address, port, who, stream=stream)
        if call.name == "sendto" and not stream:
            query = _read(call.thread, call.arguments[1], min(call.arguments[2], _QUERY_BYTES))
            self._seal.refuse_lookup(_name_in(query), who() or "")
        elif call.name == "connect" and not stream:
            # The name is only in the query, so that is led here to be read.
            with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as turned:
                turned.setblocking(False)
                turned.connect(names.getsockname())
                self._askers[turned.getsockname()] = who() or ""
                seccomp.replace_socket(listener, call, turned.fileno())
                return None
        return False

    def _deny_name(self, names: socket.socket) -> None:
        query, asker = names.recvfrom(_QUERY_BYTES)
        if asker in self._askers:
            self._seal.refuse_lookup(_name_in(query), self._askers[asker])
            names.sendto(query[:2] + _NO_SUCH_NAME + query[4:], asker)

    def _program(self, thread: int) -> str | None:
        """None for an MCP server behind `retape mcp`, which a replay does not start."""
        with suppress(psutil.Error, OSError):
            with open(f"/proc/{thread}/status", "rb") as status:
                pid = next(int(line.split()[1]) for line in status if line.startswith(b"Tgid:"))
            process = psutil.Process(pid)
            if any(self._seal.is_shim(parent.pid) for parent in process.parents()):
                return None
            return os.path.basename(process.exe())
        return "a process"


def _destination(call: seccomp.Attempted) -> tuple[str, int] | None:
    """None unless the call names an internet address."""
    pointer = call.arguments[4 if call.name == "sendto" else 1]
    if call.name in ("sendmsg", "sendmmsg"):
        (pointer,) = struct.unpack("Q", _read(call.thread, pointer, 8))
    if not pointer:
        return None
    raw = _read(call.thread, pointer, _ADDRESS_BYTES)
    (family,), port = struct.unpack_from("H", raw), int.from_bytes(raw[2:4])
    spans: dict[int, bytes] = {socket.AF_INET: raw[4:8], socket.AF_INET6: raw[8:24]}
    return (socket.inet_ntop(family, spans[family]), port) if family in spans else None


def _read(thread: int, pointer: int, size: int) -> bytes:
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(memory, size, pointer)
    finally:
        os.close(memory)


def _name_in(query: bytes) -> str:
    labels: list[bytes] = []
    at = _DNS_HEADER_BYTES
    while at < len(query) and (length := query[at]):
        labels.append(query[at + 1 : at + 1 + length])
        at += 1 + length
    return b".".join(labels).decode(errors="replace")
