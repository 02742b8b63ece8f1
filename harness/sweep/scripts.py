"""Runs the user's shell commands around a run: `--reset` before it, and `--check` after it."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from ...analyzers.findings import Finding
from ...analyzers.rules.criteria import CHECK_FAILED
from ...analyzers.verdict.judge import Run
from ...errors import RetapeError
from ...proxy.setup import Setup
from ...store.cassette import INTERRUPTED_AT
from ...store.redact.redactor import Redactor
from ..process.command import Command
from ..process.output import Output

SCRIPT_SECONDS = 600
_SHOWN_BYTES = 65_536


def with_output(message: str, output: str) -> str:
    """An error's message, followed by the last of what a command printed."""
    lines = [f"    > {line}" for line in output.splitlines()[-15:]]
    return "\n".join([message, "It printed:", *lines]) if lines else message


async def reset(script: str, setup: Setup, folder: Path | None) -> None:
    # What a successful reset leaves running, such as a database, is meant to run.
    if failure := await _failure(script, setup, folder, {}, keeps_children=True):
        how, printed = failure
        message = f"the --reset command {how}. It must succeed before each run."
        raise RetapeError(with_output(message, printed[-4000:]))


async def check(
    script: str, setup: Setup, folder: Path | None, run: Run, output: Output
) -> Finding | None:
    """The check's objection to the run, if it has one."""
    with _file_of(output.stdout) as stdout, _file_of(output.both) as both:
        facts = {
            "RETAPE_RUN_FOLDER": str(folder or Path.cwd()),
            "RETAPE_RUN_STATUS": _status(run),
            "RETAPE_RUN_FAULT": " ".join(setup.faults.specs),
            "RETAPE_RUN_STDOUT": stdout,
            "RETAPE_RUN_OUTPUT": both,
        }
        failure = await _failure(script, setup, folder, facts, keeps_children=False)
    if not failure:
        return None
    how, printed = failure
    evidence = "\n".join(printed.splitlines()[-3:])[-280:]
    return Finding(CHECK_FAILED, f"the --check command {how}", run.cassette.name, evidence=evidence)


def _status(run: Run) -> str:
    """It is 0 only where the agent claims to have done its work."""
    if run.exit_status is None:
        return "hung"
    gave_up = run.reported_failure or INTERRUPTED_AT in run.cassette.meta
    return str(run.exit_status or int(gave_up))


@contextmanager
def _file_of(data: bytearray) -> Generator[str]:
    with NamedTemporaryFile(prefix="retape-") as file:
        file.write(data)
        file.flush()
        yield file.name


async def _failure(
    script: str,
    setup: Setup,
    folder: Path | None,
    facts: Mapping[str, str],
    *,
    keeps_children: bool,
) -> tuple[str, str] | None:
    """How the script failed, and the end of what it printed, redacted."""
    # A file, since a pipe would end a child that prints after the script is over.
    with NamedTemporaryFile(prefix="retape-") as log:
        argv = ["/bin/sh", "-c", 'exec /bin/sh -c "$1" >>"$0" 2>&1', log.name, script]
        environ = {**setup.environ, **facts}
        async with Command(argv, environ, detached=True, folder=folder) as command:
            status = await command.wait(SCRIPT_SECONDS)
            command.keeps_children = keeps_children and status == 0
        if status == 0:
            return None
        log.seek(max(0, log.seek(0, 2) - _SHOWN_BYTES))
        how = f"exited with {status}" if status else f"had not ended after {SCRIPT_SECONDS} s"
        printed = log.read(_SHOWN_BYTES).decode(errors="replace").strip()
        return how, Redactor(setup.environ, setup.secret_rules).text(printed)
