"""What the observer is told about a run that will be judged."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ...proxy.setup import Setup
from ...proxy.transports.server import Server
from ...wire.http.exchange import Execution
from ...wire.json.shapes import json_object
from ...wire.reader import read_response

# A function's starts are reported up to this many, plus five for each call in the recording.
_SPARE_STARTS = 200


def observer_orders(setup: Setup, server: Server, scope: str) -> dict[str, Any] | None:
    """None if there is nothing to look for. Only a tool that is called can be confirmed."""
    exchanges = (each for cassette in setup.replay.cassettes for each in cassette.exchanges)
    readings = (read_response(each.request, each.response, skim=True) for each in exchanges)
    calls = [progress.call for reading in readings if reading for progress in reading.calls]
    tools: defaultdict[str, set[str]] = defaultdict(set)
    for call in calls:
        arguments = json_object(call.arguments or "{}")
        tools[call.name].update(["input"] if arguments is None else arguments)
    if not (tools or setup.track):
        return None
    return {
        "url": server.url(scope),
        "token": server.control.token,
        "tools": {tool: sorted(names) for tool, names in tools.items() if tool},
        "track": list(setup.track),
        "most": _SPARE_STARTS + 5 * len(calls),
    }


def never_seen(track: Sequence[str], executions: Sequence[Execution]) -> list[str]:
    """A warning for each name to track that no function of a baseline had."""
    seen = {each.tool for each in executions}
    seen |= {each.function.rpartition(" ")[2] for each in executions if each.function}
    return [
        f"--track {name}: no Python function of that name ran with no fault. "
        "Check the spelling, unless it runs only after a failure."
        for name in track
        if name not in seen and name.rpartition(".")[2] not in seen
    ]
