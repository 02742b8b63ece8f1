"""Points a run's environment and its recording at its copy of the working folder."""

from dataclasses import replace

from ...proxy.setup import Setup
from ...replay.match.folder_names import FolderFinder
from ...replay.match.keys import Matcher
from ...replay.match.mentions import movable
from ...wire.edit.changes import rewrite_arguments
from ...wire.http.exchange import Exchange
from ...wire.reader import read_response
from .copies import FolderCopy, WorkingFolder


class Mover:
    """Replay moves the folders that a coding agent labels. This moves every other mention."""

    def __init__(self, setup: Setup, original: WorkingFolder) -> None:
        [self._cassette], self.original = setup.replay.cassettes, original
        # The exchanges whose calls would reach the original.
        self._reaching: set[int] = set()
        self._is_named = False
        for index, exchange in enumerate(self._cassette.exchanges):
            labelled = movable(setup.matcher.normalise(exchange.request).folders)
            if self._reaches(exchange, FolderFinder(labelled)):
                self._reaching.add(index)
            sent = exchange.request.body.decode(errors="replace")
            self._is_named |= not labelled and original.is_named_in(sent)

    def setup_in(self, copy: FolderCopy, setup: Setup) -> Setup:
        environ = {name: copy.moved(value) for name, value in setup.environ.items()}
        if not (self._reaching or self._is_named):
            return replace(setup, environ=environ)
        exchanges = list(self._cassette.exchanges)
        for index in self._reaching:
            old = exchanges[index]
            response = rewrite_arguments(old.request, old.response, copy.moved)
            exchanges[index] = replace(old, response=response)
        mode = replace(setup.replay, cassettes=[replace(self._cassette, exchanges=exchanges)])
        matcher = Matcher(setup.matcher.ignore_paths, [copy.either_path, *setup.matcher.masks])
        return replace(setup, mode=mode, matcher=matcher, environ=environ)

    def _reaches(self, exchange: Exchange, labelled: FolderFinder) -> bool:
        reading = read_response(exchange.request, exchange.response)
        return any(
            self.original.is_named_in(labelled.replace(call.arguments or "", lambda name, _: name))
            for call in (reading.turn.tool_calls if reading else ())
        )
