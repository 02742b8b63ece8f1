"""Secrets that are known by their place in a URL, a command or a credentials file."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from .cues import Cue, Found
from .looks import is_distinctive, is_stand_in, lines, reads_as_words

_SLASH = rb"\\*+/"
_USER = rb"""[^\s:/?#"'\\<>]{0,200}+"""
# People leave a `#`, a `/` or an `@` in a password unescaped, so it ends at the last `@`.
_HOST = rb"""(?=[\w.,:%$(){}\[\]-]*+(?:[\s/?;"'`\\<>]|$))"""
_PASSWORD = rb"""(?P<secret>(?!\d{1,5}(?:[/?#,]|\\+/))[^\s"'\\<>]{1,200}?)@""" + _HOST
# An image's tag stands between a colon and an `@` too.
_NO_DIGEST = rb"(?!sha\d+:)(?=[\w\[$({%/])"
_VALUE = rb"(?P<secret>[\w%+/=.~-]{16,4096}+)"
_PAIR = re.compile(rb'\\*"([\w-]{1,100})\\*": ?\\*"(?:[A-Za-z]{1,20} )?([^"\\\s]{1,4096})')
_DESCRIBES = re.compile(rb"(?i)accept.*|content-type|user-agent|.*version|.*-beta")
_MCP = re.compile(rb'"(?:server_url|server_label|mcp|mcp_?[sS]ervers?)\\*"')
_SECTION = re.compile(rb'(?:(?<=[\s"+-])|(?<=\\[nt]))(?:d|stringD)ata\\*"?:')
_YAML_ENTRY = re.compile(rb"""(?<![\w.\\-])[\w.-]+:(?: +(?:\\*["'])?([^\s"'\\]+)|(?=\\|\s|$))""")
_JSON_ENTRY = re.compile(rb'(?:\s|\\+n|[{,])++\\*"[\w.-]+\\*": ?\\*"([^\s"\\]+)\\*"')
_COOKIE = re.compile(rb"=([\w%+/=.~:-]{16,})")


def _secret(
    accepts: Callable[[bytes], bool], after: bytes = b""
) -> Callable[[bytes, int, re.Match[bytes]], list[Found]]:
    """`after` is a pattern for the text that must come before the cue."""

    def secrets(data: bytes, start: int, rest: re.Match[bytes]) -> list[Found]:
        placed = not after or re.search(after + rb"\Z", data[max(0, start - 200) : start])
        return [Found(*rest.span("secret"))] if placed and accepts(rest["secret"]) else []

    return secrets


def _real(value: bytes) -> bool:
    return not is_stand_in(value)


def _random(value: bytes) -> bool:
    return not reads_as_words(value) and not is_stand_in(value)


def _decodes_to(pattern: bytes) -> Callable[[bytes], bool]:
    def accepts(value: bytes) -> bool:
        with suppress(ValueError):
            return bool(re.match(pattern, b64decode(value[:400] + b"==")))
        return False

    return accepts


def _in_url(data: bytes, _: int, rest: re.Match[bytes]) -> list[Found]:
    if rest["token"]:
        return [Found(*rest.span("token"))] if _random(rest["token"]) else []
    return [Found(*rest.span("secret"))] if _real(rest["secret"]) else []


def _before_address(data: bytes, start: int, _: re.Match[bytes]) -> list[Found]:
    """Go's MySQL driver takes `user:password@tcp(host)`."""
    found = re.compile(rb"""\w:([^\s"'\\:]+)\Z""").search(data, max(0, start - 100), start)
    return [Found(*found.span(1))] if found and _real(found[1]) else []


def _after_short_flag(data: bytes, start: int, rest: re.Match[bytes]) -> list[Found]:
    """After a space, `mysql -p` takes a database's name."""
    programs = (
        rb"(?:sshpass|(?:docker|podman) login)"
        if rest["space"]
        else rb"(?:mysql\w*|mariadb|sshpass)"
    )
    return _secret(_real, _IN_COMMAND % programs)(data, start, rest)


def _encoded_file(data: bytes, start: int, rest: re.Match[bytes]) -> list[Found]:
    holds_secret = _decodes_to(rb'-----BEGIN [A-Z ]*PRIVATE|\{\s*"auths"')
    return [Found(start, rest.end(), True)] if holds_secret(data[start : rest.end()]) else []


def _mcp_headers(data: bytes, start: int, rest: re.Match[bytes]) -> list[Found]:
    """A remote MCP server's headers are there to authenticate, whatever they are called."""
    if not _MCP.search(data, max(0, start - 2000), rest.end() + 2000):
        return []
    pairs = _PAIR.finditer(data, *rest.span())
    return [
        Found(*pair.span(2))
        for pair in pairs
        if is_distinctive(pair[2]) and _real(pair[2]) and not _DESCRIBES.fullmatch(pair[1])
    ]


def _kubernetes_data(data: bytes, start: int, _: re.Match[bytes]) -> list[Found]:
    """kubectl prints `data` before `kind`, and people write it after."""
    found: list[Found] = []
    low, high = max(0, start - 20_000), start + 1000
    # No further than the objects on either side.
    for boundary in (b"apiVersion", b"kind: "):
        low = max(low, data.rfind(boundary, low, start))
        high = following if (following := data.find(boundary, start + 1, high)) > 0 else high
    for section in _SECTION.finditer(data, low, high):
        for entry in (*_yaml_entries(data, section), *_json_entries(data, section.end())):
            if entry[1] and len(entry[1]) >= 8 and _real(entry[1]):
                found.append(Found(*entry.span(1)))
    return found


def _yaml_entries(data: bytes, section: re.Match[bytes]) -> Iterator[re.Match[bytes]]:
    """Those that stand further right than the section's name, whatever starts their lines."""
    *_, (line_start, _) = lines(data, max(0, section.start() - 200), section.start())
    column = section.start() - line_start
    following = lines(data, section.end(), min(len(data), section.end() + 100_000))
    for start, end in islice(following, 1, None):
        if entry := _YAML_ENTRY.search(data, start, end):
            if entry.start() - start <= column:
                return
            yield entry
        elif b"#" not in data[start:end]:
            return


def _json_entries(data: bytes, position: int) -> Iterator[re.Match[bytes]]:
    while entry := _JSON_ENTRY.match(data, position):
        yield entry
        position = entry.end()


def _cookies(data: bytes, _: int, rest: re.Match[bytes]) -> list[Found]:
    values = _COOKIE.finditer(data, *rest.span())
    return [Found(*value.span(1)) for value in values if _random(value[1])]


_USERINFO = rb"(?:(?P<token>[\w-]{20,200}+)(?::|:x-oauth-basic)?@|%s:%s%s)" % (
    _USER,
    _PASSWORD,
    _NO_DIGEST,
)
_LOGIN = rb"""[ =]?(?:\\*["'])?[^\s:"'\\]{0,100}+:(?P<secret>[^\s"'\\]{4,200}+)"""
_ARGUMENT = rb"""(?P<space> )?(?:\\*["'])?(?P<secret>(?!-)[^\s"'\\]{4,200}+)"""
_PGPASS = rb"""[\w*-]+:[\w*.@-]+:(?P<secret>[^\s"'\\:]{4,200}+)(?!:)"""
_PARAMETER = rb"(?:[?&;]|u0026)"
_IN_COMMAND = rb"(?:\b|(?<=\\n))%s\b(?:\\\n|\\{3,}n|(?!\\n)[^\n|;])*"
_BASE64 = rb"[A-Za-z0-9+/]{24,100000}+=*"

CUES = [
    Cue(b"://", _USERINFO, _in_url),
    Cue(b":\\/\\/", _USERINFO, _in_url),
    Cue(b"@tcp(", b"", _before_address),
    Cue(b":thin:", rb"\w+/%s" % _PASSWORD, _secret(_real)),
    # A line of `.pgpass`.
    *(
        Cue(port, _PGPASS, _secret(_real))
        for port in (b":5432:", b":5433:", b":6432:", b":6543:", b":*:")
    ),
    Cue(b" -u", _LOGIN, _secret(_real, _IN_COMMAND % b"curl")),
    Cue(b" --user", _LOGIN, _secret(_real, _IN_COMMAND % b"curl")),
    Cue(b" -p", _ARGUMENT, _after_short_flag),
    Cue(b" -a ", _ARGUMENT, _secret(_real, _IN_COMMAND % b"redis-cli")),
    # An Azure Function's key.
    Cue(b"code=", rb"(?P<secret>[\w/+-]{20,}+(?:=|%3[Dd]){1,2})", _secret(_random, _PARAMETER)),
    # Azure calls an account's two keys `primaryKey` and `secondaryKey`.
    Cue(
        b"aryKey",
        rb'\\*": ?\\*"(?P<secret>[A-Za-z0-9+/]{43}=|[A-Za-z0-9+/]{86}==)',
        _secret(_random),
    ),
    Cue(b"IDENTIFIED BY ", rb"'(?P<secret>[^'\"\\\s]{4,200})'", _secret(_real)),
    Cue(
        b"Basic ",
        rb"(?P<secret>[A-Za-z0-9+/]{8,2000}+=*)",
        _secret(_decodes_to(rb"[ -9;-~]*:[ -~]*\Z")),
    ),
    # Presigned URLs of AWS, Google Cloud and Azure.
    Cue(b"ignature=", _VALUE, _secret(_random, _PARAMETER + rb"[\w-]*[sS]")),
    Cue(b"sig=", _VALUE, _secret(_random, _PARAMETER)),
    Cue(
        b"hooks.slack.com",
        rb"%s(?:services|workflows|triggers)(?:%s\w+){1,3}%s(?P<secret>\w{20,})" % ((_SLASH,) * 3),
        _secret(_random),
    ),
    Cue(b"/api/webhooks/", rb"\d+/(?P<secret>[\w-]{40,})", _secret(_random)),
    Cue(b"/IncomingWebhook/", rb"(?P<secret>[\w/-]{32,})", _secret(_random)),
    Cue(b"LS0tLS1CRUdJTi", _BASE64, _encoded_file),
    Cue(b"eyJhdXRocyI", _BASE64, _encoded_file),
    Cue(b"ewoJImF1dGhzIj", _BASE64, _encoded_file),
    Cue(b"headers", rb'\\*+": ?\{[^{}]{1,20000}+', _mcp_headers),
    Cue(b"kind: Secret", rb"(?!\w)", _kubernetes_data),
    Cue(b'kind\\": \\"Secret\\"', b"", _kubernetes_data),
    Cue(b"ookie: ", rb"""[^\n"'\\]{18,8192}+""", _cookies),
]
