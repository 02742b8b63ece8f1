"""The tools that are only a framework's plumbing, and have no effect of their own."""

import re
from bisect import bisect_right
from collections.abc import Container, Iterator, Sequence
from operator import attrgetter

from ...transcript.model import Attempt, IssuedCall
from ...wire.json.shapes import json_object

# How pydantic-ai and smolagents name the tool that takes a run's result.
_OUTPUT_TOOL = re.compile(r"final_result(?:_\w+)?|final_answer")
# instructor and LangChain name it for the class that it fills.
_CLASS_NAME = re.compile(r"(?:[A-Z][a-z0-9]*)+")
# How openai-agents, LangGraph, AutoGen and ADK name a handoff.
_HANDOFF = re.compile(r"transfer_(?:back_)?to_\w+")


def output_tools(calls: Sequence[IssuedCall], forced: Container[Attempt]) -> Iterator[str]:
    """`forced` has the attempts whose request demanded a call."""
    for issued in calls:
        name = issued.call.name
        is_parsed = issued.attempt in forced and not (issued.results or issued.runs)
        if _OUTPUT_TOOL.fullmatch(name) or (is_parsed and _CLASS_NAME.fullmatch(name)):
            yield name


def handoffs(calls: Sequence[IssuedCall]) -> Iterator[str]:
    """The name alone could be that of a bank's tool. A handoff also changes who is asked."""
    for issued in calls:
        changed = issued.results and issued.results[0].attempt.tools != issued.attempt.tools
        if changed and _HANDOFF.fullmatch(issued.call.name):
            yield issued.call.name


def sub_agents(calls: Sequence[IssuedCall], attempts: Sequence[Attempt]) -> dict[int, str]:
    """By each conversation whose last answer became a call's result, the tool that was called."""
    answers = [attempt for attempt in attempts if attempt.text.strip() and not attempt.calls]
    found: dict[int, str] = {}
    for issued in calls:
        if not issued.result:
            continue
        numbers = issued.attempt.number, issued.results[0].attempt.number
        start, end = (bisect_right(answers, n, key=attrgetter("number")) for n in numbers)
        for answer in answers[start:end]:
            is_anothers = answer.conversation != issued.attempt.conversation
            if is_anothers and _passes_on(issued.result.content, answer.text.strip()):
                found[answer.conversation] = issued.call.name
    return found


def _passes_on(result: str, answer: str) -> bool:
    """A framework may add a note after it, and Gemini's results are objects."""
    texts = [result, *(json_object(result) or {}).values()]
    return any(isinstance(text, str) and text.strip().startswith(answer) for text in texts)
