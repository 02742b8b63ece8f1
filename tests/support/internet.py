"""`python -m support.internet PEM LOG`: the hosts of an island. Providers take only real paths."""

import json
import re
import socket
import sys
import threading
from http.server import ThreadingHTTPServer
from uuid import uuid4

from retape.replay.mock.provider import MockProvider
from retape.wire.http.exchange import Request, end_to_end
from support.island import INTERNET, server_tls
from support.provider import ProviderCall

PATHS = {
    "api.openai.com": r"/v1/(chat/completions|responses|embeddings)",
    "api.anthropic.com": r"/v1/messages",
    "generativelanguage.googleapis.com": r"/v1(alpha|beta)?/models/[\w.-]+:generateContent",
    "corp.openai.azure.com": r"/openai/deployments/\w+/chat/completions\?api-version=[\w-]+",
    "api.groq.com": r"/openai/v1/chat/completions",
    "api.mistral.ai": r"/v1/chat/completions",
    "openrouter.ai": r"/api/v1/chat/completions",
    "europe-west4-aiplatform.googleapis.com": r"/v1\w*/projects/shop/locations/europe-west4"
    r"/publishers/google/models/\w+:generateContent",
    "bedrock-runtime.eu-west-1.amazonaws.com": r"/model/\w+/converse",
}
TOKEN = "ya29.a0AfB_byC4x9Qk2mZr7Lw1Tn5Vd8Hs3Jp6Ye"


def log(entry):
    with open(sys.argv[2], "a") as file:
        print(json.dumps(entry), file=file)


def is_signed(call):
    """Makes the SigV4 signature again, from the request as it has arrived."""
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    names, signature = re.search(
        r"SignedHeaders=(.*), Signature=(.*)", call.headers["authorization"]
    ).groups()
    headers = {name: call.headers[name] for name in names.split(";")}
    request = AWSRequest("POST", f"https://{call.headers['host']}{call.path}", headers, call.body)
    request.context["timestamp"] = call.headers["x-amz-date"]
    auth = SigV4Auth(Credentials("id", "dummy-secret"), "bedrock", "eu-west-1")
    text = auth.string_to_sign(request, auth.canonical_request(request))
    return auth.signature(text, request) == signature


def upload(call):
    """Google's resumable upload, whose first answer names a whole URL for the second step."""
    url = f"https://{call.headers['host']}/upload/v1/files?upload_id={uuid4().hex}"
    headers = {"content-type": "application/json", "x-goog-upload-url": url}
    headers["x-goog-upload-status"] = "final" if "upload_id" in call.path else "active"
    body = json.dumps({"file": {"name": f"files/{uuid4()}"}}).encode()
    call.reply(body, 200 if call.path.startswith("/upload/v1") else 404, headers.items())


def answer(call):
    host = call.headers["host"]
    log(f"{call.command} {host}{call.path}")
    if host == "oauth2.googleapis.com":
        call.reply(json.dumps({"access_token": TOKEN, "expires_in": 3599}).encode())
    elif "/upload/" in call.path:
        upload(call)
    elif host not in PATHS:
        call.reply(f"{host} {uuid4()}".encode(), headers=[("content-type", "text/plain")])
    elif not re.fullmatch(PATHS[host], call.path) or ("bedrock" in host and not is_signed(call)):
        call.reply(b'{"error": {"message": "no such path, or a wrong signature"}}', 404)
    else:
        url, headers = f"https://{host}{call.path}", end_to_end(call.headers.items())
        response = MockProvider().answer(Request("POST", url, headers, call.body))
        call.reply(response.body, response.status, response.headers)


def serve(port, tls=None):
    server = ThreadingHTTPServer(("", port), ProviderCall)
    server.answer, server.calls, server.handle_error = answer, [], lambda *_: None
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()


with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
    datagrams.bind((INTERNET, 53))
    serve(80)
    serve(443, server_tls(sys.argv[1]))
    while True:
        datagrams.recv(512)
        log("a datagram")
