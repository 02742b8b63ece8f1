"""Leads the second step of Google's resumable upload back to the base URL that the first came by.

The first answer names a whole URL. One SDK follows it past the proxy. Another puts its base URL's
host before that URL's path, which loses the route.
"""

from ...wire.http.exchange import Headers

UPLOAD_PATH = "/upload/"
_HEADERS = ("x-goog-upload-url", "x-goog-upload-control-url")


def led_back(base_url: str, headers: Headers) -> Headers:
    def local(url: str) -> str:
        _, found, rest = url.partition(UPLOAD_PATH)
        return base_url + found + rest if found else url

    return [(name, local(value) if name in _HEADERS else value) for name, value in headers]
