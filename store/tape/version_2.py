"""Reads the tables of format version 2, which adds the messages of channels."""

from functools import cached_property

from ...wire.http.exchange import ChannelMessage, MessageKind, Response
from .schema import MESSAGES_EACH, TABLES, MessageRow
from .version_1 import Tape, reading, verify


class TapeWithChannels(Tape):
    """A `.tape` file whose exchanges may have messages."""

    _tables = tuple(TABLES)

    @cached_property
    def _has_messages(self) -> bool:
        with reading(self.name):
            return any(self._select(MessageRow, "LIMIT 1"))

    def response(self, index: int) -> Response:
        response, first = super().response(index), self._ids[index] * MESSAGES_EACH
        if not self._has_messages:
            return response
        messages: list[ChannelMessage] = []
        with reading(self.name):
            clause = "WHERE id > ? AND id < ? ORDER BY id"
            for row in self._select(MessageRow, clause, first, first + MESSAGES_EACH):
                verify(row.data, row.crc32, f"message {row.id - first} of exchange {index + 1}")
                from_client, kind = row.sender == "client", MessageKind(row.kind)
                messages.append(ChannelMessage(from_client, kind, row.data, row.ms))
        if messages and messages[0].kind is MessageKind.PIECE:
            _assemble(response, messages)
        elif messages:
            response.messages = messages
        return response


def _assemble(response: Response, pieces: list[ChannelMessage]) -> None:
    """Gives a response the body that it had so far when its recorder was killed."""
    body = bytearray()
    for piece in pieces:
        body += piece.data
        response.chunks.append((len(body), piece.ms))
    response.body, response.end_ms = bytes(body), pieces[-1].ms
