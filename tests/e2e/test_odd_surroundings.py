"""Odd HTTP from either side, and odd places to run in."""

import gzip
import http.client
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest
from support import Provider, Proxy, chat, clean_env, query, retape

ASK = "import os, urllib.request as r; r.urlopen(os.environ['OPENAI_BASE_URL'] + '/models')"


def recorded_then_replayed(tape, answer):
    with Provider(answer) as provider, Proxy("record", tape, "--upstream", provider.url) as proxy:
        yield proxy
    with Proxy("replay", tape) as proxy:
        yield proxy


@pytest.mark.parametrize(
    "answer",
    [lambda call: call.reply(b"hi", 200, ()), lambda call: call.stream([b"hi"], 200, (), gap=0.05)],
)
def test_no_content_type_is_invented(tape, answer):
    for proxy in recorded_then_replayed(tape, answer):
        response = proxy.ask()
        assert (response.body, response.getheader("content-type")) == (b"hi", None)


def test_broken_chunk_framing_is_a_cut(tape):
    relayed = threading.Event()

    def answer(call):
        call.head()
        call.chunk(b"hi")
        relayed.wait(20)
        call.wfile.write(b"not a chunk\r\n")

    for proxy in recorded_then_replayed(tape, answer):
        with proxy.open() as response:
            assert response.read(2) == b"hi"
            relayed.set()
            with pytest.raises(http.client.IncompleteRead):
                response.read()
    assert query(tape, "SELECT ending FROM exchanges") == [("cut",)]


@pytest.mark.parametrize("pause", [0, 0.2])
def test_a_compressed_body_that_ends_before_its_first_byte_is_a_cut(tape, pause):
    def answer(call):
        call.head(200, [("content-encoding", "gzip")], length=5)
        time.sleep(pause)
        call.wfile.write(gzip.compress(b"hi")[:5])

    with Provider(answer) as provider, Proxy("record", tape, "--upstream", provider.url) as proxy:
        proxy.ask()
    assert query(tape, "SELECT ending FROM exchanges") == [("cut",)]


def read_as_http_1_0(proxy):
    with socket.create_connection(("127.0.0.1", proxy.port), 20) as client:
        client.sendall(b"GET / HTTP/1.0\r\nconnection: keep-alive\r\n\r\n")
        with http.client.HTTPResponse(client) as response:
            response.begin()
            return response.read()


def test_an_http_1_0_client_sees_a_stream_end(tape):
    for proxy in recorded_then_replayed(tape, lambda call: call.stream([b"h", b"i"], gap=0.05)):
        assert read_as_http_1_0(proxy) == b"hi"


def test_an_http_1_0_client_can_tell_a_cut_from_the_end(tape):
    def answer(call):
        call.head()
        call.chunk(b"hi")
        call.close_connection = True

    for proxy in recorded_then_replayed(tape, answer):
        with pytest.raises(ConnectionResetError):
            read_as_http_1_0(proxy)


def test_a_large_request_passes_where_warnings_are_errors(tape):
    strict, body = {"PYTHONWARNINGS": "error::ResourceWarning"}, b"x" * 3_000_000
    with Provider() as provider:
        with Proxy("record", tape, "--upstream", provider.url, env=strict) as proxy:
            assert proxy.ask(body=body).status == 200
        assert provider.calls[0].body == body


def test_it_records_with_stderr_closed(tape):
    with Provider() as provider:
        arguments = "record", tape, "--upstream", provider.url, "--", sys.executable, "-c", ASK
        assert retape(*arguments, preexec_fn=lambda: os.close(2)).returncode == 0
    assert query(tape, "SELECT status FROM exchanges") == [(200,)]


def test_a_killed_recording_opens_in_a_read_only_folder(tape):
    with Proxy("record", tape, "--upstream", "mock") as proxy:
        proxy.ask(body=chat("a"))
        proxy.stop(signal.SIGKILL)
    # The first opening loads the modules, which the other user may not be able to read.
    script = (
        f"import os; from retape.store.files import open_cassette; open_cassette({str(tape)!r});"
        "os.getuid() or os.setuid(65534);"
        f"print(open_cassette({tape.name!r}).exchanges[0].response.status)"
    )
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(tape.parent, folder, dirs_exist_ok=True)
        for path in (Path(folder), *Path(folder).rglob("*")):
            path.chmod(0o555)
        argv = [sys.executable, "-c", script]
        assert subprocess.check_output(argv, cwd=folder, env=clean_env(), timeout=60) == b"200\n"


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (["loop.tape"], "", "loop of symbolic links"),
        (["a.tape", "--host", "a..b"], "", "no address has that name"),
        (["a.tape"], "tool = 1", "there is no setting `tool`"),
    ],
)
def test_mistakes_get_a_message(tmp_path, arguments, settings, message):
    (tmp_path / "loop.tape").symlink_to("loop.tape")
    (tmp_path / "retape.toml").write_text(settings)
    result = retape("record", *arguments, "--upstream", "mock", "--", "true", cwd=tmp_path)
    assert (result.returncode, message in result.stderr) == (2, True)
