"""Each reading command at one size and at ten times that size."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from programs import RETAPE, Row, print_rows, retape, seconds
from workload import exchange, request_body

from retape.store.cassette import Cassette
from retape.store.tape.writer import save_cassette

SIZES = (1000, 10_000)
EVENTS = 50
COMMANDS = {
    "`show`": "show {0}.tape",
    "`show --format html`": "show {0}.tape --format html -o {0}.html",
    "`check`": "check {0}.tape",
    "`diff`": "diff {0}.tape {0}.tape",
    "`export`": "export {0}.tape -o {0}.txt",
    "`import`": "import {0}.txt -o {0}-again.tape",
}


def miss_seconds(tape: Path) -> float:
    with retape("replay", tape) as server:
        began = time.perf_counter()
        server.post(request_body(5, 1000).replace(b"what does", b"why does"), expect=400)
        return time.perf_counter() - began


def row(what: str, times: list[float]) -> Row:
    return (
        f"{what}, 1,000 and 10,000 exchanges",
        f"{times[0]:.2f} s and {times[1]:.2f} s",
        f"{times[1] / times[0]:.1f}x",
    )


def run() -> list[Row]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        for size in SIZES:
            exchanges = [exchange(number, events=EVENTS) for number in range(size)]
            save_cassette(folder / f"{size}.tape", Cassette("", exchanges), overwrite=False)
        rows = [
            row(
                what, [seconds(RETAPE, *command.format(size).split(), cwd=folder) for size in SIZES]
            )
            for what, command in COMMANDS.items()
        ]
        return [
            *rows,
            row("The first miss", [miss_seconds(folder / f"{size}.tape") for size in SIZES]),
        ]


if __name__ == "__main__":
    print_rows(run())
