"""A cassette and its findings, arranged for the page."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...analyzers.findings import Finding
from ...store.cassette import Cassette
from ...wire.http.exchange import Exchange, Execution
from ...wire.json.exact import dumps
from ...wire.neutral.model import Part
from ...wire.reader import Reading
from ..show.view import CassetteView, ExchangeView, view_cassette, view_exchange
from .events import Events, events_of
from .timeline import Lane, exchange_lanes, recording_lanes

# An excerpt of a longer recording keeps this many exchanges on each side of a fault or finding.
EXCERPT_FROM, EXCERPT_MARGIN = 12, 3


@dataclass(frozen=True, slots=True)
class Card:
    view: ExchangeView
    events: Events
    lanes: list[Lane]
    findings: list[Finding]
    # The identities of the calls that were never closed.
    unfinished: set[int]

    def is_unfinished(self, part: Part) -> bool:
        return id(part) in self.unfinished


@dataclass(frozen=True, slots=True)
class Recording:
    # Begins the id of each of its elements.
    id: str
    view: CassetteView
    findings: Sequence[Finding]
    # By exchange.
    cards: dict[int, Card]
    lanes: list[Lane]
    length_ms: float

    def with_findings(self, findings: Sequence[Finding]) -> "Recording":
        events = {number: card.events for number, card in self.cards.items()}
        return _arranged(self.id, self.view, events, findings)

    def anchor(self, finding: Finding) -> str:
        """The id of the finding's raw event, or else of the nearest thing to it."""
        card = self.cards.get(finding.exchange or 0)
        if card is None:
            return self.id
        shown = finding.event and finding.event <= len(card.events.meanings)
        return f"{self.id}-x{finding.exchange}" + (f"-e{finding.event}" if shown else "")

    @staticmethod
    def arguments(run: Execution) -> str:
        return dumps(run.arguments).decode()


def recording_of(
    name: str,
    cassette: Cassette,
    findings: Sequence[Finding] = (),
    *,
    whole: int | None = None,
    numbers: Sequence[int] = (),
    excerpt: bool = False,
) -> Recording:
    """`whole` is the one exchange to show, with all its history. `numbers` are several."""
    wanted = _excerpt(cassette, findings) if excerpt else None
    events: dict[int, Events] = {}

    def keep(number: int, exchange: Exchange, reading: Reading | None) -> None:
        if wanted is None or number in wanted:
            events[number] = events_of(exchange, reading)

    if whole:
        view = view_exchange(cassette, whole, on_read=keep)
    else:
        view = view_cassette(cassette, on_read=keep, numbers=numbers)
    return _arranged(name, view, events, findings)


def _arranged(
    name: str, view: CassetteView, events: dict[int, Events], findings: Sequence[Finding]
) -> Recording:
    cited: dict[int | None, list[Finding]] = {}
    for finding in findings:
        cited.setdefault(finding.exchange, []).append(finding)
    shown = [each for each in view.exchanges if each.number in events]
    cards: dict[int, Card] = {}
    for each in shown:
        its_events, its_findings = events[each.number], cited.get(each.number, [])
        lanes = exchange_lanes(each, its_events, its_findings)
        unfinished = {id(made.call) for made in each.calls if not made.finished}
        cards[each.number] = Card(each, its_events, lanes, its_findings, unfinished)
    return Recording(name, view, findings, cards, *recording_lanes(shown))


def _excerpt(cassette: Cassette, findings: Sequence[Finding]) -> set[int] | None:
    if len(cassette.exchanges) <= EXCERPT_FROM:
        return None
    faulted = [n for n, exchange in enumerate(cassette.exchanges, 1) if exchange.response.faults]
    centres = [*faulted, *(finding.exchange for finding in findings if finding.exchange)] or [1]
    return {n + step for n in centres for step in range(-EXCERPT_MARGIN, EXCERPT_MARGIN + 1)}
