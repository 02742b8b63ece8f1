"""Takes tools' reports of their own runs, which the model's traffic cannot show."""

from dataclasses import replace

from xxhash import xxh3_64_hexdigest

from ...errors import RetapeError
from ...wire.http.exchange import Execution
from ...wire.json.shapes import as_sent, canonical_arguments
from ..outcome import ProblemKind
from ..session import Session
from .bodies import ExecutionEnd, ExecutionStart, as_json, parsed


async def take_report(session: Session, item: str, body: bytes, arrived: float) -> int:
    """Gives the execution's id, once the report is committed. `item` is an id from the path."""
    journal = session.journal
    try:
        members = as_json(body)
        if item or (isinstance(members, dict) and "id" in members):
            number, execution = _ended(
                journal.executions, item, parsed(ExecutionEnd, body), arrived
            )
        else:
            start = parsed(ExecutionStart, body)
            # A tool behind an MCP server is in the ledger already, by its call.
            called = None if start.function else session.stack.mcp.claim(start.tool)
            number = called or len(journal.executions) + 1
            execution = Execution(
                start.tool,
                start.arguments,
                arrived,
                start.call_id,
                _key_of(start),
                start.read_only or bool(called and journal.executions[called - 1].read_only),
                function=start.function,
                clue=start.clue and start.clue.value,
            )
        journal.put_execution(number, execution)
    except (RetapeError, ValueError) as error:
        # A run that was not counted could hide a second one.
        session.tally.add_problem(
            ProblemKind.REFUSAL, f"a tool's report could not be read: {error}"
        )
        raise RetapeError(str(error)) from None
    await journal.committed()
    return number


def _key_of(start: ExecutionStart) -> str | None:
    """For an idempotent tool, its arguments are the key."""
    if not start.idempotent:
        return start.idempotency_key
    arguments = canonical_arguments(as_sent(start.arguments)).encode(errors="backslashreplace")
    return f"arguments-{xxh3_64_hexdigest(arguments)}"


def _ended(
    executions: list[Execution], item: str, end: ExecutionEnd, arrived: float
) -> tuple[int, Execution]:
    number = int(item) if item.isdecimal() else end.id or 0
    if not 1 <= number <= len(executions):
        raise RetapeError("no execution has that id. Use the one that its first report got back.")
    return number, replace(executions[number - 1], status=end.status, ended=arrived)
