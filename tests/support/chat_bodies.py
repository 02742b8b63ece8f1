"""The smallest requests and events of Chat Completions."""

import json

CHAT = "/v1/chat/completions"
DONE = b"data: [DONE]\n\n"


def chat(*texts, **members):
    """A Chat Completions request."""
    return {"model": "m", "messages": [{"role": "user", "content": t} for t in texts], **members}


def chat_event(text):
    return b'data: {"choices":[{"index":0,"delta":{"content":%s}}]}\n\n' % json.dumps(text).encode()
