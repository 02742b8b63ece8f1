"""Runs the benchmarks that are named, or all of them, and prints one Markdown table."""

import sys
from importlib import import_module

from programs import print_rows

BENCHMARKS = (
    "throughput",
    "pacing",
    "launch",
    "suite",
    "check",
    "sweep",
    "scaling",
    "https",
    "channels",
    "redaction",
)

if __name__ == "__main__":
    print_rows([("Work", "retape", "Beside it"), ("---", "---", "---")])
    for name in sys.argv[1:] or BENCHMARKS:
        print_rows(import_module(name).run())
