"""What `record` and `replay` say on stderr while they run, and when they end."""

import asyncio
import os
import shlex
import sys
from contextlib import suppress
from functools import lru_cache

from ..proxy.outcome import Handled, Observer, Outcome
from ..proxy.setup import Setup
from ..wire.http.exchange import Ending
from .terminal import Colour, count, inert, one_line, paint, takes_colour

_TROUBLE = {"missed", "failed", "refused", "unreachable"}
# Under load, lines go out in batches.
_FLUSH_SECONDS = 0.02


class LiveReport(Observer):
    """Prints a line for each exchange as it ends, and a summary of the run."""

    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet
        # sys.stderr is None if the process was started with it closed.
        self._stream = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
        self._colour = takes_colour(self._stream)
        self._name = self._paint("retape:", Colour.DIM)
        self._path = lru_cache(maxsize=64)(one_line)
        self._lines: list[str] = []
        self._said: set[str] = set()

    def serving(self, settings: dict[str, str]) -> None:
        self.say(f"listening on {settings['RETAPE_URL']} until Ctrl-C. Point your agent here:")
        self._lines += [
            f"export {name}={shlex.quote(inert(url))}\n" for name, url in settings.items()
        ]
        self.flush()

    def handled(self, exchange: Handled) -> None:
        trouble = exchange.origin in _TROUBLE
        if self._quiet and not trouble:
            return
        notes = [self._paint(exchange.origin, Colour.RED if trouble else Colour.GREEN)]
        if exchange.ending is not Ending.FINISHED:
            notes.append(self._paint(exchange.ending, Colour.YELLOW))
        for fault in exchange.faults:
            notes.append(self._paint(f"fault {one_line(fault)}", Colour.YELLOW))
        if not self._lines:
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self.flush)
        self._lines.append(
            f"{self._name} #{exchange.number} {exchange.method} "
            f"{self._path(exchange.path)} {exchange.status or '---'} {', '.join(notes)} "
            f"({exchange.size / 1000:,.1f} kB, {exchange.ms:,.0f} ms)\n"
        )
        if exchange.detail:
            self.warn(exchange.detail)

    def warn(self, message: str) -> None:
        """Each message is said once."""
        if message not in self._said and len(self._said) < 100:
            self._said.add(message)
            self.say(message, Colour.YELLOW)

    def turned_away(self, message: str) -> None:
        self.warn(message)

    def summary(self, setup: Setup, outcome: Outcome) -> None:
        origins = ", ".join(f"{number:,} {origin}" for origin, number in outcome.origins.items())
        total = count(outcome.origins.total(), "exchange")
        self.say((f"{total} ({origins})" if origins else "no exchanges") + _where(setup, outcome))
        if outcome.misses:
            missed = count(outcome.origins["missed"], "request")
            self.say(f"FAILED: {missed} matched no recording", Colour.RED)
        for problem in outcome.other_problems:
            self.say(f"FAILED: {problem}", Colour.RED)
        if outcome.error:
            self.say(f"error: {outcome.error}", Colour.RED)

    def say(self, message: str, colour: str = "") -> None:
        self._lines.append(f"{self._name} {self._paint(inert(message), colour)}\n")
        self.flush()

    def flush(self) -> None:
        text, self._lines = "".join(self._lines), []
        # A closed terminal must not stop the recording.
        with suppress(OSError):
            self._stream.write(text)
            self._stream.flush()

    def _paint(self, text: str, colour: str) -> str:
        return paint(text, colour, self._colour)


def _where(setup: Setup, outcome: Outcome) -> str:
    if setup.saving is None:
        return ""
    if outcome.saved is None:
        return "" if outcome.error else f", so {setup.saving.path} was not written"
    if outcome.saved == setup.saving.path:
        return f" in {outcome.saved}"
    return f", but {withheld_text(setup, outcome)}"


def withheld_text(setup: Setup, outcome: Outcome) -> str:
    """Says why a recording was left beside its cassette, and how to put it there all the same."""
    from ..store.tape.log import NEW

    assert setup.saving, "only a recording that is saved can be withheld"
    new, cassette = str(outcome.saved), str(setup.saving.path)
    moving = ["mv", new, new.removesuffix(NEW)]
    if setup.share:
        moving = ["retape", "import", new, cassette, "-o", cassette, "--overwrite"]
    return (
        f"{outcome.withheld}. So {cassette} is as it was, and the new recording is in {new}. "
        f"To use that one: {shlex.join(moving)}"
    )
