"""Tells the kinds of step in a baseline apart, so that a sweep need not try each step."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...store.cassette import Cassette
from ...transcript.executions import tie_executions
from ...transcript.history import brings_result
from ...transcript.outline import instructions_of
from ...transcript.parsed import ParsedExchange
from ...transcript.run import Transcript
from ...wire.http.exchange import Ending
from ...wire.mcp.json_rpc import message_in
from ...wire.mcp.messages import tool_called

# A segment of a path that is an id, more likely than not.
_ID = re.compile(r"/[^/]*\d[^/]*")
# A feature of every model call, which each new kind of request by a tool makes new again.
_ASKED_SINCE = object()


@dataclass(slots=True)
class BaselineStep:
    """One exchange of a baseline."""

    number: int
    # Whether it asks nothing of a model.
    is_aside: bool
    offers_tools: bool
    # Whether something happened before it, which a restart would do again.
    follows_work: bool
    # Whether it is the first step of its kind, in some way that an agent's code could tell.
    is_novel: bool
    # Whether it has a new prompt. The agent's code may treat each one in a way of its own.
    has_new_prompt: bool
    # The tools that are first seen to run for its calls.
    new_tools: list[str] = field(default_factory=list[str])


def steps_of(baseline: Cassette) -> list[BaselineStep]:
    transcript, seen = Transcript(baseline), set[object]()
    steps: list[BaselineStep] = []
    has_answer = False
    for parsed in transcript.read():
        attempt, features = parsed.attempt, set(_features(parsed))
        # A sub-agent's first request has only a call before it, which is still open.
        follows_work = attempt.has_results or has_answer
        is_novel, tools = not features <= seen, bool(attempt.tools)
        is_prompted = bool(attempt.protocol) and ("asks", attempt.prompt) not in seen
        steps.append(
            BaselineStep(
                attempt.number, attempt.is_aside, tools, follows_work, is_novel, is_prompted
            )
        )
        seen |= {*features, ("asks", attempt.prompt)}
        # A failure of the model's next request could make the agent do this again.
        if attempt.is_aside and is_novel:
            seen.discard(_ASKED_SINCE)
        has_answer |= bool(attempt.protocol and not attempt.calls)
    # What the agent does with the last answer, no other step shows.
    for step in [step for step in steps if not step.is_aside][-1:]:
        step.is_novel = True
    for run in tie_executions(transcript):
        if run.issued and ("ran", run.execution.tool) not in seen:
            seen.add(("ran", run.execution.tool))
            steps[run.issued.attempt.number - 1].new_tools.append(run.execution.tool)
    return steps


def _features(parsed: ParsedExchange) -> Iterator[object]:
    attempt, request = parsed.attempt, parsed.exchange.request
    # A step that failed in the recording takes few faults, and must not stand for one that did not.
    if attempt.ending is not Ending.FINISHED or not 200 <= attempt.status < 300:
        yield request.method, request.origin, attempt.status
        return
    if not attempt.protocol:
        tool = tool_called(message_in(request) or {})[0]
        yield request.method, request.origin, _ID.sub("/", request.endpoint.path), tool
        return
    asked, calls = parsed.asked, min(len(attempt.calls), 2)
    yield _ASKED_SINCE
    yield attempt.protocol, attempt.streamed, attempt.tools, brings_result(asked.messages), calls
    yield from (("calls", issued.call.name) for issued in attempt.calls)
    yield from (("answers", pair.call.name) for _, pair in parsed.new_results if pair)
    if not attempt.depth:
        yield "opens", hash(instructions_of(asked))
