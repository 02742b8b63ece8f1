"""The rules that a user's own criteria add to a verdict. Each needs its flag."""

from ..findings import Area, Rule, Severity, Side

CHECK_FAILED = Rule(
    "check-failed",
    Severity.ERROR,
    Area.STATE,
    "The `--check` command failed after a run, and passes when there is no fault.",
    "Read what the check printed. If it should let an agent stop with an error, have it read "
    "`$RETAPE_RUN_STATUS`.",
    Side.CLIENT,
)
OUTPUT_DIFFERS = Rule(
    "output-differs",
    Severity.ERROR,
    Area.TEXT,
    "With `--same-output`, the agent succeeded, and its stdout was not the baseline's.",
    "Drop what a broken response gave before trying again, and print retry messages to stderr. "
    "If the difference is harmless, pass `--mask`.",
    Side.CLIENT,
)
NOT_RECOVERED = Rule(
    "not-recovered",
    Severity.ERROR,
    Area.RETRY,
    "With `--require recovered`, the agent stopped at a fault that it could have outlasted.",
    "Send a failed or broken request again, and answer a bad call with an error result.",
    Side.CLIENT,
)
