"""Each test fails if aiohttp drops or changes the private part that a hook relies on."""

import asyncio
import socket
import struct
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from aiohttp.http import HttpProcessingError

from retape.proxy import aiohttp_hooks as hooks

CHUNKED = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"


async def test_a_websockets_handshake_has_its_headers_and_drops_its_connection():
    ended = asyncio.Queue()

    async def handler(request):
        socket = web.WebSocketResponse()
        socket.headers["x-own"] = "1"
        await socket.prepare(request)
        ended.put_nowait((await socket.receive()).type)
        return socket

    async with client_of(handler) as (_, writer), aiohttp.ClientSession() as client:
        url = f"http://127.0.0.1:{writer.get_extra_info('peername')[1]}"
        handshake = hooks.handshake_of(await client.ws_connect(url))
        assert handshake.headers["x-own"] == "1"
        handshake.close()
        assert await ended.get() is aiohttp.WSMsgType.CLOSED


@asynccontextmanager
async def client_of(handler):
    """A raw connection to an aiohttp server."""
    server = web.Server(handler)
    listener = await asyncio.get_running_loop().create_server(server, "127.0.0.1", 0)
    reader, writer = await asyncio.open_connection(*listener.sockets[0].getsockname())
    try:
        async with asyncio.timeout(20):
            yield reader, writer
    finally:
        writer.close()
        listener.close()
        await server.shutdown(1)


@asynccontextmanager
async def answer_with(head, connector=None):
    """An aiohttp response whose `head` has arrived, and the raw server's end of its connection."""
    writers = asyncio.Queue()

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(head)
        writers.put_nowait(writer)

    listener = await asyncio.start_server(serve, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/"
    async with asyncio.timeout(20), aiohttp.ClientSession(connector=connector) as session:
        async with session.get(url) as answer:
            writer = await writers.get()
            yield answer, writer
        writer.close()
        listener.close()


@pytest.mark.parametrize("streamed", [True, False])
async def test_an_untyped_response_has_no_content_type(streamed):
    async def handle(request):
        if not streamed:
            return hooks.UntypedResponse(body=b"text")
        response = hooks.UntypedStream()
        await response.prepare(request)
        await response.write(b"text")
        return response

    async with client_of(handle) as (reader, writer):
        writer.write(b"GET / HTTP/1.1\r\nhost: a\r\n\r\n")
        sent = await reader.readuntil(b"text")
    assert sent.startswith(b"HTTP/1.1 200") and b"content-type" not in sent.lower()


async def test_the_bytes_that_came_with_a_connect_are_all_found():
    early = asyncio.Queue()

    async def handle(request):
        early.put_nowait(hooks.bytes_after_connect(request))
        return web.Response()

    async with client_of(handle) as (_, writer):
        writer.write(b"CONNECT a.invalid:443 HTTP/1.1\r\nhost: a.invalid:443\r\n\r\n\x16\x03hello")
        assert await early.get() == b"\x16\x03hello"


async def test_broken_framing_raises_in_the_reader_and_does_not_hang_it():
    connector = aiohttp.TCPConnector()
    hooks.raise_on_broken_framing(connector)
    async with answer_with(CHUNKED, connector) as (answer, server):
        assert type(answer.connection.protocol) is hooks._StrictHandler
        server.write(b"no chunk size\r\n")
        with pytest.raises((HttpProcessingError, aiohttp.ClientPayloadError)):
            await answer.content.readany()


async def test_the_bytes_before_a_break_can_still_be_read():
    async with answer_with(CHUNKED) as (answer, server):
        server.write(b"3\r\none\r\n3\r\ntwo\r\n")
        server.close()
        while not answer.content.exception():
            await asyncio.sleep(0.005)
        assert hooks.unread_bytes(answer.content) == b"onetwo"


async def test_a_whole_body_is_read_at_once():
    async with answer_with(CHUNKED + b"3\r\none\r\n3\r\ntwo\r\n0\r\n\r\n") as (answer, _):
        await answer.content.wait_eof()
        assert hooks.unread_bytes(answer.content) == b"onetwo"


@pytest.mark.parametrize("reset", [True, False])
async def test_a_reset_is_told_from_the_end_of_an_unframed_body(reset):
    async with answer_with(b"HTTP/1.1 200 OK\r\n\r\n") as (answer, server):
        closed = hooks.closing_of(answer)
        if reset:
            linger = struct.pack("ii", 1, 0)
            server.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        server.close()
        assert await answer.content.readany() == b""
        assert bool(closed.exception()) == reset
