"""A cassette and its findings, arranged for the page."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...analyzers.findings import Finding
from ...store.cassette import Cassette
from ...transcript.parsed import ParsedExchange
from ...wire.http.exchange import Execution
from ...wire.json.exact import dumps
from ..show.view import CassetteView, ExchangeView, view_cassette, view_exchange
from .events import Events, events_of
from .timeline import Lane, exchange_lanes, recording_lanes

# An excerpt of a longer recording keeps this many exchanges on each side of a fault or finding.
EXCERPT_FROM, EXCERPT_MARGIN = 12, 3


@dataclass(frozen=True, slots=True)
class Card:
    """One exchange on the page."""

    view: ExchangeView
    events: Events
    lanes: list[Lane]
    findings: list[Finding]


@dataclass(frozen=True, slots=True)
class RecordingView:
    """One cassette on the page."""

    # It begins the id of each of its elements.
    id: str
    view: CassetteView
    findings: Sequence[Finding]
    # By exchange.
    cards: dict[int, Card]
    lanes: list[Lane]
    length_ms: float

    def with_findings(self, findings: Sequence[Finding]) -> "RecordingView":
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
) -> RecordingView:
    """`whole` is the one exchange to show, with all its history. `numbers` are several."""
    wanted = _excerpt(cassette, findings) if excerpt else None
    events: dict[int, Events] = {}

    def keep(parsed: ParsedExchange) -> None:
        if wanted is None or parsed.attempt.number in wanted:
            events[parsed.attempt.number] = events_of(parsed.exchange, parsed.reading)

    if whole:
        view = view_exchange(cassette, whole, on_read=keep)
    else:
        view = view_cassette(cassette, on_read=keep, numbers=numbers)
    return _arranged(name, view, events, findings)


def _arranged(
    name: str, view: CassetteView, events: dict[int, Events], findings: Sequence[Finding]
) -> RecordingView:
    cited: dict[int | None, list[Finding]] = {}
    for finding in findings:
        cited.setdefault(finding.exchange, []).append(finding)
    shown = [each for each in view.exchanges if each.attempt.number in events]
    cards: dict[int, Card] = {}
    for each in shown:
        number = each.attempt.number
        its_events, its_findings = events[number], cited.get(number, [])
        lanes = exchange_lanes(each, its_events, its_findings)
        cards[number] = Card(each, its_events, lanes, its_findings)
    return RecordingView(name, view, findings, cards, *recording_lanes(shown))


def _excerpt(cassette: Cassette, findings: Sequence[Finding]) -> set[int] | None:
    if len(cassette.exchanges) <= EXCERPT_FROM:
        return None
    faulted = [n for n, exchange in enumerate(cassette.exchanges, 1) if exchange.response.faults]
    centres = [*faulted, *(finding.exchange for finding in findings if finding.exchange)] or [1]
    return {n + step for n in centres for step in range(-EXCERPT_MARGIN, EXCERPT_MARGIN + 1)}
