"""A TLS provider on loopback, and clients that reach it by the settings that retape prints."""

import re
import shlex
import socket
import ssl
import threading
from base64 import b64encode
from contextlib import suppress
from importlib.util import find_spec
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import httpx2
import pytest
import trustme

from support import Provider, Proxy, eventually

needs_mitmproxy = pytest.mark.skipif(
    not find_spec("mitmproxy"), reason="needs the extra `https`, on Python 3.12 or newer"
)
# The tests of interception use mitmproxy where it is installed, and else the built-in front.
FRONT = ["--https"] if find_spec("mitmproxy") else []
VERSIONS = ["HTTP/1.1", "HTTP/2"] if FRONT else ["HTTP/1.1"]
both_versions = pytest.mark.parametrize("version", VERSIONS)


class TlsProvider(Provider):
    """Its own CA is in the file `ca`."""

    def __init__(self, folder, answer=None, names=("localhost",)):
        authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(*names).configure_cert(context)
        super().__init__(answer, context)
        self.host = f"localhost:{self.server_port}"
        self.url = f"https://{self.host}"
        self.ca = str(folder / f"ca-{self.server_port}.pem")
        authority.cert_pem.write_to_path(self.ca)


class ForwardProxy(Proxy):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        eventually(lambda: "NODE_USE_ENV_PROXY" in self.stderr)
        lines = re.findall(r"(?m)^export (.*)", self.stderr)
        self.settings = dict(shlex.split(line)[0].split("=", 1) for line in lines)

    def trust(self, ca=None):
        return ssl.create_default_context(cafile=ca or self.settings["SSL_CERT_FILE"])

    def client(self, version="HTTP/1.1", ca=None, kind=httpx2.Client, timeout=30):
        return kind(
            proxy=self.settings["HTTPS_PROXY"],
            verify=self.trust(ca),
            http2=version == "HTTP/2",
            trust_env=False,
            timeout=timeout,
        )

    def tunnel(self, target, *, password=True, early=b""):
        """The socket, and the head of the answer to CONNECT."""
        userinfo = urlsplit(self.settings["HTTPS_PROXY"]).netloc.rpartition("@")[0] * password
        head = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
        head += f"Proxy-Authorization: Basic {b64encode(userinfo.encode()).decode()}\r\n\r\n"
        client, answer = socket.create_connection(("127.0.0.1", self.port), 30), b""
        client.sendall(head.encode() + early)
        while not answer.endswith(b"\r\n\r\n") and (byte := client.recv(1)):
            answer += byte
        return client, answer.decode()


class HttpsProxy(ForwardProxy):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, *FRONT, **options)


class CorporateProxy(ThreadingTCPServer):
    """Leads every CONNECT to one loopback port, and keeps their heads."""

    daemon_threads = True

    def __init__(self, port, status=200):
        super().__init__(("127.0.0.1", 0), _Connect)
        self.port, self.status, self.heads = port, status, []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connect(StreamRequestHandler):
    def handle(self):
        self.server.heads.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
        self.wfile.write(b"HTTP/1.1 %d So\r\n\r\n" % self.server.status)
        if self.server.status == 200:
            with socket.create_connection(("127.0.0.1", self.server.port)) as host:
                threading.Thread(target=_pump, args=(host, self.request), daemon=True).start()
                _pump(self.request, host)


def _pump(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def received(client, url, **request):
    """The status, the bytes that came, and whether the body was finished."""
    status, body = 0, b""
    try:
        with client.stream("POST", url, **request) as response:
            status = response.status_code
            for piece in response.iter_raw():
                body += piece
    except (httpx2.RemoteProtocolError, httpx2.ReadError):
        return status, body, False
    return status, body, True
