"""How much installed source the default redaction changes, and how fast it reads."""

import json
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from time import process_time

from programs import HERE, Row, print_rows

from retape.store.redact.redactor import Redactor

SUFFIXES = (".py", ".pyi", ".js", ".ts", ".md", ".rst", ".yaml", ".toml")


def sources() -> Iterator[str]:
    """Python's library, the packages beside retape and the peers', less their tests."""
    roots = {
        Path(sysconfig.get_path("stdlib")),
        Path(sysconfig.get_path("purelib")),
        HERE / ".peers",
    }
    for root in sorted(roots):
        for path in sorted(root.rglob("*")):
            left_out = {"test", "tests", "site-packages"} & set(path.relative_to(root).parts)
            if path.suffix in SUFFIXES and path.is_file() and not left_out:
                yield path.read_text(errors="replace")


def run() -> list[Row]:
    """Each file is redacted as a tool's result. With --list, the changed lines are printed."""
    lines = size = seconds = parsing = 0
    changed: list[str] = []
    for source in sources():
        body, redactor = json.dumps(source).encode(), Redactor()
        began = process_time()
        redacted = redactor.scrub(body)
        between = process_time()
        after = json.loads(redacted)
        seconds, parsing = seconds + between - began, parsing + process_time() - between
        pairs = list(zip(source.split("\n"), after.split("\n"), strict=True))
        lines, size = lines + len(pairs), size + len(body)
        changed += [before.strip()[:200] for before, now in pairs if before != now]
    if "--list" in sys.argv:
        print("\n".join(changed))
    pace = f"{size / seconds / 1e6:,.0f} MB/s: {seconds / parsing:.1f}x the time of `json.loads`"
    return [(f"Redaction of {lines:,} lines of source", f"{len(changed)} changed", pace)]


if __name__ == "__main__":
    print_rows(run())
