"""What many tests need: the reference traffic, a provider, and the command as users run it."""

import base64
import copy
import http.client
import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from retape.wire.http.exchange import Exchange, Request, Response, end_to_end

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
RETAPE = str(Path(sys.executable).with_name("retape"))
CHAT = "/v1/chat/completions"
DONE = b"data: [DONE]\n\n"

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the reference traffic is not beside this checkout"
)


def logged_exchanges(path):
    """Reads an exchange log with none of retape's importers, so that tests can judge them."""
    exchanges = []
    for line in path.read_bytes().splitlines():
        row = json.loads(line)
        body = base64.b64decode(row.get("response_body_base64", ""))
        request = Request(
            row["method"],
            row["url"],
            end_to_end(row["request_headers"].items()),
            (row["request_body"] or "").encode(),
        )
        response = Response(
            row["status"],
            end_to_end(row["response_headers"].items()),
            body or row.get("response_body", "").encode(),
        )
        exchanges.append(Exchange(request, response))
    return exchanges


def traffic_files():
    return sorted(SHARED.glob("traffic/*/*.jsonl"))


def clean_env(**extra):
    """An environment with no key, base URL, proxy or setting of whoever runs the tests."""
    return {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", **extra}


def retape(*arguments, env=None, **options):
    return subprocess.run(
        [RETAPE, *map(str, arguments)],
        env=clean_env(**(env or {})),
        capture_output=True,
        text=True,
        timeout=150,
        **options,
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Proxy:
    """`retape ARGUMENTS` serving on a free port. `stop` gives its exit status."""

    def __init__(self, *arguments, env=None, port=0, **options):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [RETAPE, *map(str, arguments), "--port", str(port)],
            env=clean_env(**(env or {})),
            stderr=self._log,
            **options,
        )
        while not (found := re.search(r"listening on (http://\S+:(\d+))", self.stderr)):
            assert self.process.poll() is None, self.stderr
            time.sleep(0.01)
        self.url, self.port = found[1], int(found[2])

    @property
    def stderr(self):
        return os.pread(self._log.fileno(), 1 << 26, 0).decode()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def open(self, path=CHAT, body=b"", headers=None, method="POST"):
        """The response, unread. A body that is not bytes is sent as JSON."""
        connection = self.connect()
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, path, data, {"connection": "close", **(headers or {})})
        return connection.getresponse()

    def ask(self, *arguments, **options):
        """The response, with its bytes in `body`."""
        with self.open(*arguments, **options) as response:
            response.body = response.read()
        return response

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            self.process.kill()


class Provider(ThreadingHTTPServer):
    """A loopback upstream. `answer(call)` writes each response; `calls` keeps the requests."""

    daemon_threads = True
    request_queue_size = 2048

    def __init__(self, answer=None, tls=None):
        super().__init__(("127.0.0.1", 0), ProviderCall)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.answer = answer or (lambda call: call.reply(b"answer %d" % len(self.calls)))
        self.calls = []
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class ProviderCall(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _answer(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.calls.append(copy.copy(self))
        self.server.answer(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = _answer

    def head(self, status=200, headers=(("content-type", "text/event-stream"),), length=None):
        self.send_response_only(status)
        framing = ("transfer-encoding", "chunked") if length is None else ("content-length", length)
        for name, value in (*headers, framing):
            self.send_header(name, value)
        self.end_headers()

    def chunk(self, data):
        """An empty chunk ends the body."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def stream(self, chunks, *head, gap=0.0):
        self.head(*head)
        for data in chunks:
            self.chunk(data)
            time.sleep(gap)
        self.chunk(b"")

    def reply(self, body, status=200, headers=(("content-type", "application/json"),)):
        self.head(status, headers, len(body))
        self.wfile.write(body)

    def wait_for_hang_up(self):
        self.close_connection = True
        return self.connection.recv(1) == b""

    def log_message(self, *_):
        pass


def chat(*texts, **members):
    """A Chat Completions request."""
    return {"model": "m", "messages": [{"role": "user", "content": t} for t in texts], **members}


def chat_event(text):
    return b'data: {"choices":[{"index":0,"delta":{"content":%s}}]}\n\n' % json.dumps(text).encode()


def query(tape, sql):
    with closing(sqlite3.connect(f"{Path(tape).as_uri()}?mode=ro", uri=True)) as db:
        return db.execute(sql).fetchall()


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value
