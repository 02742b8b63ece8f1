"""Runs retape as users do, and reads what it leaves behind."""

import http.client
import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from support.chat_bodies import CHAT
from support.paths import RETAPE

# Holds one CA for all the tests, which would otherwise each make their own.
DATA_HOME = os.path.join(tempfile.gettempdir(), f"retape-tests-{os.geteuid()}")


def clean_env(**extra):
    """An environment with no key, base URL, proxy or setting of whoever runs the tests."""
    return {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "XDG_DATA_HOME": DATA_HOME, **extra}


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


def recorder(tape, provider, **options):
    return Proxy("record", tape, "--upstream", provider.url, **options)


def query(tape, sql):
    with closing(sqlite3.connect(f"{Path(tape).as_uri()}?mode=ro", uri=True)) as db:
        return db.execute(sql).fetchall()


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value
