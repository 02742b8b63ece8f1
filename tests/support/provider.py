"""A provider on loopback whose every byte a test chooses."""

import copy
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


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
