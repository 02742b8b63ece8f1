"""`python -m support.keyed_providers PEM`: an island's providers, which answer only to `KEY`."""

import sys
from http.server import ThreadingHTTPServer

from retape.replay.mock.provider import MockProvider
from retape.wire.http.exchange import Request, end_to_end
from support.island import server_tls
from support.provider import ProviderCall

KEY = "dummy-key-of-the-user"


def answer(call):
    headers = end_to_end(call.headers.items())
    if not any(KEY in value for _, value in headers):
        return call.reply(b'{"error": {"message": "wrong key"}}', 403)
    url = f"https://{call.headers['host']}{call.path}"
    response = MockProvider().answer(Request(call.command, url, headers, call.body))
    return call.reply(response.body, response.status, response.headers)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("", 443), ProviderCall)
    server.answer, server.calls, server.handle_error = answer, [], lambda *_: None
    server.socket = server_tls(sys.argv[1]).wrap_socket(server.socket, server_side=True)
    server.serve_forever()
