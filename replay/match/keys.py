"""When two requests are the same request. docs/matching.md states the rule."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

from blake3 import blake3

from ...store.redact.names import is_credential
from ...store.redact.placeholders import CUE, REDACTED, plain, plain_text
from ...wire import coding_agents as agents
from ...wire.adapters.base.adapter import Adapter
from ...wire.adapters.base.places import Places
from ...wire.adapters.registry import ADAPTERS
from ...wire.http.endpoints import locate
from ...wire.http.exchange import Headers, Request, header
from ...wire.json.exact import canonical, dumps, key_spellings, loads_exact
from ...wire.json.shapes import as_object
from ...wire.mcp.messages import drop_bookkeeping
from ...wire.text.scanner import scanner
from .labels import mask_labels, selector
from .mentions import mask_mentions
from .placeholders import MARK, escaped, placeholder
from .user_rules import UserRules

# Raise this with any change to how keys are made, or to what is redacted before they are.
# The adapters' places and the coding agents' labels are part of the fingerprint by themselves.
_RULES_VERSION = 7
# A client's message in a channel is matched as a request with this method.
MESSAGE = "MESSAGE"
# Realtime clients draw one at random for each message.
EVENT_ID = "event_id"
# These say what is asked, as a path does. DynamoDB's GetItem and DeleteItem differ in no other way.
_ASKING_HEADERS = frozenset({"range", "soapaction", "x-amz-target", "x-http-method-override"})
_MULTIPART_BOUNDARY = re.compile(r'(?i)multipart/.*boundary="?([^";]+)')
_find_secrets = scanner([CUE])


@dataclass(slots=True)
class Normal:
    """A request with everything that may vary taken out."""

    method: str
    operation: str
    query: list[tuple[str, str]]
    # The parsed body; bytes where it is not JSON.
    body: Any
    key: bytes
    # The folders that its agent labelled, by their names in `agents.FOLDERS`.
    folders: dict[str, str] = field(default_factory=dict[str, str])
    # Whether its body holds a placeholder.
    has_secrets: bool = False


class Matcher:
    """Makes the keys by which requests are matched. It takes requests that have been redacted."""

    def __init__(self, ignore_paths: Sequence[str] = (), masks: Sequence[str] = ()) -> None:
        self.ignore_paths, self.masks = tuple(ignore_paths), tuple(masks)
        self._user = UserRules(ignore_paths, masks) if ignore_paths or masks else None
        data = [value for name, value in vars(agents).items() if re.fullmatch("[A-Z][A-Z_]+", name)]
        places = [adapter.dialect.places for adapter in ADAPTERS.values()]
        rules = ascii([_RULES_VERSION, places, data, self.ignore_paths, self.masks])
        self.fingerprint = blake3(rules.encode()).hexdigest()[:16]

    def key(self, request: Request) -> bytes:
        return self.normalise(request).key

    def normalise(self, request: Request, *, numbered: bool = False) -> Normal:
        """Raises LimitExceeded if a mask runs away. If `numbered`, secrets keep their numbers."""
        endpoint = request.endpoint
        query = _query(endpoint.query) if endpoint.query else []
        query = self._user.query(query) if self._user else query
        operation = endpoint.operation
        if not endpoint.protocol:
            operation = plain_text(operation)
            asked = (pair for pair in request.headers if pair[0] in _ASKING_HEADERS)
            query += sorted((f"({name.title()})", value) for name, value in asked)
        if request.opens_channel:
            operation = locate(request.url).operation
            query.append(("(Upgrade)", "websocket"))
        has_secrets = bool(_find_secrets(request.body))
        data = plain(request.body) if has_secrets and not numbered else request.body
        folders: dict[str, str] = {}
        try:
            body, packed = self._json(data, request.method, endpoint.adapter, folders)
        except (ValueError, RecursionError):
            opaque = _opaque_body(request.headers, data)
            body = packed = self._user.opaque(opaque) if self._user else opaque
        digest = blake3(dumps([request.method, operation, query, body is packed]))
        digest.update(packed)
        return Normal(request.method, operation, query, body, digest.digest(), folders, has_secrets)

    def _json(
        self, data: bytes, method: str, adapter: Adapter | None, folders: dict[str, str]
    ) -> tuple[Any, bytes]:
        body = loads_exact(data)
        rule, members = _built_in(adapter), as_object(body)
        for name in rule.top_level:
            members.pop(name, None)
        if method == MESSAGE:
            members.pop(EVENT_ID, None)
        elif "jsonrpc" in members:
            drop_bookkeeping(members)
        packed = canonical(body)
        cues = rule.cues(packed)
        if not (cues or self._user):
            return body, packed
        if MARK in cues:
            body = loads_exact(escaped(dumps(body)))
        folders |= rule.apply(body, cues)
        if self._user:
            body = self._user.json(body, len(data))
        return body, canonical(body)


class _BuiltIn:
    """The default rule for one protocol. One scan of the body tells which parts of it apply."""

    def __init__(self, places: Places | None) -> None:
        self._places = places
        bookkeeping = places.bookkeeping if places else ()
        # Members of the body itself cost less to look up than to scan for.
        self.top_level = [path for path in bookkeeping if path.isidentifier()]
        self._nested = [path for path in bookkeeping if path not in self.top_level]
        cues = {MARK.encode(): MARK}
        if places:
            names = map(_cue, (*self._nested, *places.call_ids))
            cues |= {spelling: name for name in names for spelling in key_spellings(name)}
            cues |= {agent.cue.encode(): agent.cue for agent in agents.AGENTS}
        self._cues, self._scan = list(cues.values()), scanner(cues)

    def cues(self, packed: bytes) -> set[str]:
        return {self._cues[found[0]] for found in self._scan(packed)}

    def apply(self, body: Any, cues: set[str]) -> dict[str, str]:
        """Changes `body`, and gives the folders that it labels."""
        places = self._places
        if places is None:
            return {}
        for path in self._nested:
            if _cue(path) in cues:
                selector(path).remove(body, "")
        _renumber(body, [path for path in places.call_ids if _cue(path) in cues])
        for agent in agents.AGENTS:
            if agent.cue in cues and (labelled := mask_labels(body, agent, places)):
                mask_mentions(body, labelled, places)
                return labelled.folders
        return {}


@cache
def _built_in(adapter: Adapter | None) -> _BuiltIn:
    return _BuiltIn(adapter.dialect.places if adapter else None)


@cache
def _cue(path: str) -> str:
    return path.rpartition(".")[2]


def _renumber(body: Any, paths: list[str]) -> None:
    numbers: dict[str, int] = {}
    for path in paths:
        for holder, key in selector(path).slots(body):
            if isinstance(holder[key], str):
                number = numbers.setdefault(holder[key], len(numbers) + 1)
                holder[key] = placeholder(f"call {number}")


def _query(query: str) -> list[tuple[str, str]]:
    """Without the credentials, which redaction has told from values that only have such a name."""
    pairs = parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
    pairs = [(name, plain_text(value)) for name, value in pairs]
    kept = [(n, v) for n, v in pairs if not (is_credential(n) and (not v or v.endswith(REDACTED)))]
    return sorted(kept, key=lambda pair: pair[0])


def _opaque_body(headers: Headers, body: bytes) -> bytes:
    # Clients draw a new boundary for each request.
    if found := _MULTIPART_BOUNDARY.match(header(headers, "content-type") or ""):
        parts = body.split(b"--" + found[1].encode(errors="surrogatepass"))
        return b"".join(b"--%d%s" % (len(part), part) for part in parts)
    return body
