"""Takes tools' reports of their own runs, which the model's traffic cannot show."""

from xxhash import xxh3_64_hexdigest

from ...errors import RetapeError
from ...wire.http.exchange import Execution
from ...wire.json.shapes import as_sent, canonical_arguments
from ..outcome import ProblemKind
from ..session import Session
from .bodies import ExecutionEnd, ExecutionStart, as_json, parsed


async def take_report(session: Session, item: str, body: bytes, arrived: float) -> int:
    """Gives the execution's id, once the report is committed. `item` is an id from the path."""
    sightings, start = session.stack.mcp.sightings, None
    try:
        members = as_json(body)
        if item or (isinstance(members, dict) and "id" in members):
            end = parsed(ExecutionEnd, body)
            number = int(item) if item.isdecimal() else end.id or 0
            if not 1 <= number <= len(session.journal.executions):
                raise RetapeError(
                    "no execution has that id. Use the one that its first report got back."
                )
            sightings.end(number, end.status, arrived)
        else:
            start = parsed(ExecutionStart, body)
            number = sightings.start(_execution(start, arrived), start.reporter)
    except (RetapeError, ValueError) as error:
        # A run that was not counted could hide a second one.
        session.tally.add_problem(
            ProblemKind.REFUSAL, f"a tool's report could not be read: {error}"
        )
        raise RetapeError(str(error)) from None
    await session.journal.committed()
    if start:
        await session.stack.injector.tool_started(start.tool)
    return number


def _execution(start: ExecutionStart, arrived: float) -> Execution:
    key = start.idempotency_key
    if start.idempotent:
        arguments = canonical_arguments(as_sent(start.arguments)).encode(errors="backslashreplace")
        key = f"arguments-{xxh3_64_hexdigest(arguments)}"
    return Execution(
        start.tool,
        start.arguments,
        arrived,
        start.call_id,
        key,
        start.read_only,
        function=start.function,
        clue=start.clue and start.clue.value,
    )
