"""Lets the server's plain port take TLS too.

Gemini Live's SDK turns any base URL into `wss://`, whatever its scheme was.
"""

import asyncio
from collections.abc import Callable
from typing import cast

TLS_HANDSHAKE = b"\x16"


class Doorway(asyncio.Protocol):
    """Holds a new connection until its first bytes, and then takes itself out of the way."""

    def __init__(
        self,
        plain: Callable[[], asyncio.Protocol],
        on_tls: Callable[[asyncio.Transport, bytes], None],
    ) -> None:
        self._plain, self._on_tls = plain, on_tls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if data.startswith(TLS_HANDSHAKE):
            self._on_tls(self._transport, data)
            return
        protocol = self._plain()
        self._transport.set_protocol(protocol)
        protocol.connection_made(self._transport)
        protocol.data_received(data)
