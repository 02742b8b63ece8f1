"""Linux's seccomp filters with user notification. See seccomp_unotify(2)."""

import ctypes
import errno
import fcntl
import os
import platform
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

# The audit code of each architecture, and its numbers for these calls.
_NAMES = ("seccomp", "connect", "sendto", "sendmsg", "sendmmsg", "io_uring_setup")
_ARCHITECTURES = {
    "x86_64": (0xC000003E, (317, 42, 44, 46, 307, 425)),
    "aarch64": (0xC00000B7, (277, 203, 206, 211, 269, 425)),
}
_AUDIT_CODE, _NUMBERS = _ARCHITECTURES.get(platform.machine(), (0, ()))
_CALLS = dict(zip(_NAMES, _NUMBERS, strict=False))

_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY, _FAIL_WITH = 0x7FFF0000, 0x7FC00000, 0x00050000
# Offsets in `struct seccomp_data`.
_NUMBER, _ARCHITECTURE, _FIFTH_ARGUMENT = 0, 4, 48
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32
# Without this, some kernels also slow the filtered process down against Spectre.
_SPEC_ALLOW = 4
_SET_NO_NEW_PRIVS = 38
_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_CONTINUE = _AT_NUMBER = 1


class Attempted(NamedTuple):
    """A system call that waits for a decision."""

    id: int
    thread: int
    name: str
    arguments: tuple[int, ...]


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def watch_this_thread() -> int:
    """Filters this thread and all that it starts. Gives the descriptor to listen on.

    Raises OSError where that cannot be done.
    """
    # Before 5.5, a call that has been looked at cannot be let go on.
    release = tuple(int(part) for part in platform.release().split(".")[:2] if part.isdigit())
    if sys.platform != "linux" or not _CALLS or release < (5, 5):
        raise OSError(errno.ENOSYS, "it takes Linux 5.5 or newer, on x86-64 or ARM64")
    libc, code = ctypes.CDLL(None, use_errno=True), _filter()
    program = _Program(len(code) // 8, code)

    def install(flags: int) -> int:
        words = map(ctypes.c_long, (_CALLS["seccomp"], _SET_MODE_FILTER, flags | _SPEC_ALLOW))
        return libc.syscall(*words, ctypes.byref(program))

    flags = _NEW_LISTENER | _WAIT_KILLABLE * (release >= (5, 19))
    # Only a process that lacks privileges must give up gaining them, as by sudo.
    if (listener := install(flags)) < 0 and ctypes.get_errno() == errno.EACCES:
        libc.prctl(_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        listener = install(flags)
    if listener < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return listener


def obstacle() -> OSError | None:
    """Why `watch_this_thread` would fail here, if it would."""
    with ThreadPoolExecutor(1) as spare:
        try:
            os.close(spare.submit(watch_this_thread).result())
        except OSError as error:
            return error
    return None


def receive(listener: int) -> Attempted:
    """Raises OSError if the caller has gone."""
    fcntl.ioctl(listener, _RECEIVE, buffer := bytearray(_NOTIFICATION.size))
    call_id, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(buffer)
    return Attempted(call_id, thread, _NAMES[_NUMBERS.index(number)], tuple(arguments))


def let_go_on(listener: int, call: Attempted) -> None:
    fcntl.ioctl(listener, _SEND, _RESPONSE.pack(call.id, 0, 0, _CONTINUE))


def answer(listener: int, call: Attempted, error: int) -> None:
    """The call is not made. It fails with this error, or with 0 seems to have succeeded."""
    fcntl.ioctl(listener, _SEND, _RESPONSE.pack(call.id, 0, -error, 0))


def replace_socket(listener: int, call: Attempted, ours: int) -> None:
    """Puts one of this process's descriptors in the place of the one that the call is on."""
    request = struct.pack("QIIII", call.id, _AT_NUMBER, ours, call.arguments[0], os.O_CLOEXEC)
    fcntl.ioctl(listener, _ADD_DESCRIPTOR, request)


def _filter() -> bytes:
    """Each instruction is an operation, its operand, and the labels to jump to if so and if not."""
    program = [
        (_LOAD, _ARCHITECTURE, "", ""),
        (_JUMP_IF_EQUAL, _AUDIT_CODE, "", "allow"),
        (_LOAD, _NUMBER, "", ""),
        *(
            (_JUMP_IF_EQUAL, _CALLS[name], "notify", "")
            for name in ("connect", "sendmsg", "sendmmsg")
        ),
        # A ring would connect unseen. Its users fall back on ordinary calls.
        (_JUMP_IF_EQUAL, _CALLS["io_uring_setup"], "absent", ""),
        (_JUMP_IF_EQUAL, _CALLS["sendto"], "", "allow"),
        # A plain `send` is a `sendto` with no address.
        (_LOAD, _FIFTH_ARGUMENT, "", ""),
        (_JUMP_IF_EQUAL, 0, "", "notify"),
        (_LOAD, _FIFTH_ARGUMENT + 4, "", ""),
        (_JUMP_IF_EQUAL, 0, "allow", "notify"),
    ]
    endings = {"allow": _ALLOW, "notify": _NOTIFY, "absent": _FAIL_WITH | errno.ENOSYS}
    places = {label: len(program) + place for place, label in enumerate(endings)}
    program += [(_RETURN, action, "", "") for action in endings.values()]
    return b"".join(
        struct.pack("HBBI", operation, *(places[to] - at - 1 if to else 0 for to in jumps), operand)
        for at, (operation, operand, *jumps) in enumerate(program)
    )
