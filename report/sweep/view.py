"""A sweep arranged for showing, whatever the format."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ...analyzers.verdict.judge import Verdict
from ...harness.sweep.result import Cause, Sweep, SweptRun
from ...wire.http.exchange import Exchange
from ...wire.reader import read_response
from ..terminal import count


@dataclass(frozen=True, slots=True)
class GridColumn:
    """The exchange that the faults of one column strike."""

    # In the baseline. None for faults that have no set place.
    exchange: int | None
    # What its response holds. Recorded text.
    content: str


@dataclass(frozen=True, slots=True)
class GridRow:
    """One fault's runs."""

    fault: str
    # One for each column. None where the fault was not tried.
    cells: list[SweptRun | None]


@dataclass(frozen=True, slots=True)
class SweepView:
    """A sweep's grid, its causes and its summary line."""

    columns: list[GridColumn]
    rows: list[GridRow]
    # The worst first.
    causes: list[Cause]
    warnings: list[Cause]
    summary: str


def sweep_view(sweep: Sweep) -> SweepView:
    numbers = sorted({run.trial.exchange or 0 for run in sweep.runs})
    baseline = dict(enumerate(sweep.baseline.run.cassette.exchanges, 1))
    columns = [GridColumn(number or None, _content(baseline.get(number))) for number in numbers]
    cells = {(run.trial.row, run.trial.exchange): run for run in sweep.runs}
    rows = [
        GridRow(fault, [cells.get((fault, column.exchange)) for column in columns])
        for fault in dict.fromkeys(run.trial.row for run in sweep.runs)
    ]
    causes = sweep.causes()
    return SweepView(columns, rows, causes, sweep.warnings(), _summary(sweep, causes))


def _content(exchange: Exchange | None) -> str:
    if exchange is None:
        return ""
    reading = read_response(exchange.request, exchange.response, skim=True)
    if reading is None:
        return f"status {exchange.response.status}"
    return ", ".join(call.name for call in reading.turn.tool_calls) or "text"


def _summary(sweep: Sweep, causes: list[Cause]) -> str:
    tally = Counter(run.judgement.verdict for run in sweep.runs)
    verdicts = ", ".join(f"{tally[verdict]:,} {verdict}" for verdict in Verdict if tally[verdict])
    runs = count(len(sweep.runs), "run")
    if sweep.shard[1] > 1:
        runs += f" of {sweep.planned:,}, in shard {sweep.shard[0]}/{sweep.shard[1]}"
    totals = f"{'Passed' if sweep.passed else 'Failed'}: {runs}{f' ({verdicts})' if tally else ''}."
    return " ".join([totals, *allowances(sweep, causes)])


def allowances(sweep: Sweep, causes: list[Cause]) -> Iterator[str]:
    """What a pass does not cover, so that nobody takes it for a clean one."""
    if sweep.known:
        known = sum(cause.known for cause in causes)
        yield f"{count(len(causes) - known, 'new cause')}, and {known:,} that the baseline has."
        if gone := len(sweep.known) - known:
            yield f"{count(gone, 'cause')} in the baseline did not show."
    if sweep.ignored:
        yield f"Ignored: {', '.join(sweep.ignored)}."
