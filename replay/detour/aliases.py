"""New ids for a response that is served again, since agents merge or skip what shares an id."""

import re
from dataclasses import replace

from ...store.redact.bodies import Edit, edit_response
from ...wire.edit.changes import rename_calls
from ...wire.framing.framer import Framing
from ...wire.http.exchange import Request, Response
from ...wire.neutral.model import Reasoning, Turn

# A new id is the old one with a tag for its end. So one search maps back any number of them.
_TAG = re.compile(rb"zq[0-9a-f]{5}")
_TAG_LENGTH, _TAGS = 7, 16**5
_ID_MEMBER = re.compile(rb'[iI]d": ?"([^"\\]+)"')


class Aliases:
    """The ids that this run has been given in place of recorded ones."""

    def __init__(self) -> None:
        # By its tag: the id that was recorded, and the new one.
        self._ids: dict[bytes, tuple[bytes, bytes]] = {}

    def mapped_back(self, request: Request) -> Request:
        """With each new id as it was recorded."""
        if not self._ids:
            return request
        url = self.original(request.url) or ""
        return replace(request, url=url, body=_TAG.sub(self._recorded_end, request.body))

    def original(self, text: str | None) -> str | None:
        data = text and _TAG.sub(self._recorded_end, text.encode(errors="surrogatepass"))
        return data.decode(errors="surrogatepass") if data else text

    def renamed(self, request: Request, response: Response, turn: Turn) -> Response:
        """With a new id for the response, and for each of its items and calls."""
        calls = {call.id: self.new(call.id) for call in turn.tool_calls if call.id}
        items = (
            p.id if isinstance(p, Reasoning) else getattr(p, "item_id", "") for p in turn.parts
        )
        names = dict.fromkeys(name for name in (turn.id, *items) if name and name not in calls)
        new_ids = {_bytes(name): _bytes(self.new(name)) for name in names}
        return _with_ids(request, rename_calls(request, response, calls), new_ids)

    def echoing(self, request: Request, response: Response) -> Response:
        """With the new ids that the request names, as in a link, wherever they are repeated."""
        tags = _TAG.findall(_bytes(request.url) + request.body) if self._ids else ()
        return _with_ids(request, response, dict(self._ids[t] for t in tags if t in self._ids))

    def new(self, old: str) -> str:
        # An odd step reaches every tag before any comes again.
        tag = f"zq{(len(self._ids) + 1) * 0x9E377 % _TAGS:05x}"
        # Some providers' ids have a fixed length, and their clients check it.
        new = (old[:-_TAG_LENGTH] if len(old) > _TAG_LENGTH + 1 else old) + tag
        self._ids[tag.encode()] = _bytes(old), _bytes(new)
        return new

    def _recorded_end(self, tag: re.Match[bytes]) -> bytes:
        old, new = self._ids.get(tag[0], (tag[0], tag[0]))
        return old[len(new) - _TAG_LENGTH :]


def _with_ids(request: Request, response: Response, new_ids: dict[bytes, bytes]) -> Response:
    def edits(body: bytes, _: Framing) -> list[Edit]:
        found = _ID_MEMBER.finditer(body)
        return [(*each.span(1), new_ids[each[1]]) for each in found if each[1] in new_ids]

    return edit_response(request, response, edits) if new_ids else response


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
