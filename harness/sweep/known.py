"""Reads the causes that an earlier sweep's JSON report has, for `--baseline`."""

import json
from pathlib import Path

from pydantic import BaseModel

from ...errors import RetapeError
from .result import CauseKey


class _SavedCause(BaseModel):
    rule: str
    subject: str


class _SavedSweep(BaseModel):
    causes: list[_SavedCause]
    test: str = ""


def known_causes(path: Path, how: str) -> dict[str, set[CauseKey]]:
    """By pytest's name for each test. The command's one sweep has the name "".

    `how` is the way to make such a report.
    """
    try:
        document = json.loads(path.read_bytes())
        sweeps = [_SavedSweep.model_validate(each) for each in document.get("sweeps", [document])]
    except OSError as error:
        raise RetapeError(
            f"cannot read the baseline {path}: {error.strerror}. Make one with {how}."
        ) from None
    except (ValueError, RecursionError, AttributeError, TypeError):
        raise RetapeError(
            f"the baseline {path} is not a sweep's report with its causes. Make one with {how}."
        ) from None
    return {sweep.test: {(each.rule, each.subject) for each in sweep.causes} for sweep in sweeps}
