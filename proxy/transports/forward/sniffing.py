"""Tells from a connection's first bytes what it speaks, and leaves them unread."""

import asyncio
import re
import socket
from enum import Enum, auto

from ..doorway import TLS_HANDSHAKE

_HTTP_1 = re.compile(rb"(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|TRACE|QUERY) /")
# The extension that lists a client's protocols, where that is only HTTP/2's names.
_ONLY_HTTP_2 = re.compile(rb"\x00\x10\x00(?:\x05\x00\x03|\x0e\x00\x0c\x08grpc-exp)\x02h2")
_LOOKED_AT = 4096


class Speech(Enum):
    """What a client says first in a tunnel."""

    HTTP = auto()
    TLS = auto()
    TLS_FOR_HTTP_2 = auto()
    # Such as SSH, or a protocol in which the server speaks first.
    OTHER = auto()
    # It hung up.
    NOTHING = auto()


async def sniff(client: socket.socket, seconds: float | None) -> Speech:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(client.fileno(), readable.set)
    try:
        async with asyncio.timeout(seconds):
            await readable.wait()
        first = client.recv(_LOOKED_AT, socket.MSG_PEEK)
    except TimeoutError:
        return Speech.OTHER
    except OSError:
        return Speech.NOTHING
    finally:
        loop.remove_reader(client.fileno())
    if first.startswith(TLS_HANDSHAKE):
        return Speech.TLS_FOR_HTTP_2 if _ONLY_HTTP_2.search(first) else Speech.TLS
    return Speech.HTTP if _HTTP_1.match(first) else Speech.OTHER if first else Speech.NOTHING
