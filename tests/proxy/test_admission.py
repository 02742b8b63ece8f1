"""Which requests the server refuses before they reach the upstream."""

import sys

import pytest
from support import Provider, Proxy, recorder

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"upgrade": "websocket", "connection": "upgrade", "origin": "https://a.test"}, 403),
        ({"host": "rebound.example.test"}, 403),
        ({"host": "127.0.0.1.example.test"}, 403),
        ({"origin": "https://page.example.test"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"host": "localhost:1", "sec-fetch-mode": "cors"}, 200),
        ({"host": "friend.test", "origin": "http://friend.test:3000"}, 200),
    ],
)
def test_who_is_admitted(tape, headers, status):
    with (
        Provider() as provider,
        Proxy("record", tape, "--upstream", provider.url, "--allow-host", "friend.test") as proxy,
    ):
        assert proxy.ask(headers=headers, method="GET").status == status
        assert proxy.ask("/_retape/health", headers=headers, method="GET").status == status
    assert len(provider.calls) == (status == 200)


def test_past_the_size_limit_is_a_413_and_a_failed_run(tape):
    bomb = zstd.compress(bytes(1 << 24)) * 100
    with Provider() as provider, recorder(tape, provider) as proxy:
        for response in (
            proxy.ask(body=bomb, headers={"content-encoding": "zstd"}),
            proxy.ask(headers={"content-length": str(1 << 40)}),
        ):
            assert (response.status, b"512 MiB" in response.body) == (413, True)
        assert (proxy.stop(), provider.calls) == (1, [])
