"""A comparison of two cassettes as text, JSON and JUnit."""

import json
from dataclasses import asdict
from typing import Any

from ..analyzers.diff.answers import Change
from ..analyzers.diff.comparison import Comparison, Row, Totals
from .findings import finding_json
from .junit import JunitCase, JunitSuite, junit_xml
from .table import table_lines
from .terminal import count, one_line

_NOTHING = "nothing could be compared"


def diff_text(comparison: Comparison) -> str:
    lines = [line for row in comparison.rows for line in _row_lines(row)]
    lines += map(_change_text, comparison.changes)
    table = _table(comparison.old, comparison.new)
    return "\n".join([*lines, *([""] if lines else []), *table, "", _summary(comparison)])


def diff_json(comparison: Comparison) -> str:
    document = {
        "passed": comparison.passed,
        "compared": comparison.compared,
        "regressions": comparison.regressions,
        "old": asdict(comparison.old),
        "new": asdict(comparison.new),
        "pairs": [
            {
                "old": row.old,
                "new": row.new,
                "not_compared": row.not_compared or None,
                "changes": list(map(_change_json, row.changes)),
            }
            for row in comparison.rows
        ],
        "changes": list(map(_change_json, comparison.changes)),
    }
    return json.dumps(document, indent=2)


def diff_junit(comparison: Comparison) -> str:
    cases = [
        JunitCase(
            _place(row),
            next((change.message for change in row.changes if change.regression), None),
            row.not_compared or None,
            "\n".join(map(_change_text, row.changes)),
        )
        for row in comparison.rows
    ]
    if not comparison.compared:
        cases.append(JunitCase("comparison", _NOTHING))
    name = f"{comparison.old.cassette} -> {comparison.new.cassette}"
    return junit_xml("retape diff", [JunitSuite(name, cases)])


def _place(row: Row) -> str:
    return f"exchange {row.old or 'none'} -> {row.new or 'none'}"


def _row_lines(row: Row) -> list[str]:
    lines = list(map(_change_text, row.changes))
    if row.not_compared and not lines:
        lines.append(f"not compared: {one_line(row.not_compared, 300)}")
    return [f"{_place(row)}: {line}" for line in lines]


def _change_text(change: Change) -> str:
    label = change.finding.rule.id if change.finding else change.aspect
    kind = "regression" if change.regression else "difference"
    return f"{kind}: {one_line(change.message, 500)} [{label}]"


def _change_json(change: Change) -> dict[str, Any]:
    return {
        "aspect": change.aspect,
        "regression": change.regression,
        "message": change.message,
        "finding": change.finding and finding_json(change.finding),
    }


def _table(old: Totals, new: Totals) -> list[str]:
    labels = ("", "model", "tool calls", "tokens in", "tokens out", "first token", "whole answer")
    rows = zip(labels, _column(old), _column(new), strict=True)
    return table_lines([row for row in rows if row[1:] != ("-", "-")], least=[len(labels[-1])])


def _column(totals: Totals) -> list[str]:
    numbers = (totals.tool_calls, totals.input_tokens, totals.output_tokens)
    return [
        one_line(totals.cassette, 200),
        one_line(", ".join(totals.models) or "-", 40),
        *("-" if number is None else f"{number:,}" for number in numbers),
        *(f"{ms:,.0f} ms" if ms else "-" for ms in (totals.first_token_ms, totals.total_ms)),
    ]


def _summary(comparison: Comparison) -> str:
    if not comparison.compared:
        return f"Failed: {_NOTHING}. Both cassettes need an answer to the same request."
    regressions = comparison.regressions
    differences = len(comparison.all_changes) - regressions
    found = f"{count(regressions, 'regression')}, {count(differences, 'difference')}"
    scope = count(comparison.compared, "pair") + " of exchanges"
    if others := len(comparison.rows) - comparison.compared:
        scope += f"; {others:,} not compared"
    return f"{'Passed' if comparison.passed else 'Failed'}: {found} in {scope}."
