"""The stages, simplest first: what each asks of a candidate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ...wire.adapters.registry import ADAPTERS
from ...wire.neutral.model import Message, ToolCall, ToolChoice, ToolResult
from ..fixtures.tools import as_text
from .evidence import ExpectedCall, Goal, Probe
from .scripts import Script, Setting, call, one_call, said, spelled

CANCELLED_DELAY_MS = 400
# Reasoning models refuse a limit that leaves room for nothing at all.
SMALL_TOKEN_LIMIT = 48
_LARGE_LINES = 2500
# One token each, in the common vocabularies.
_FILLER = "the old man saw one red fox and two men ran far for the new map"
_CONTEXT_SHARE = 0.9
_PING = 'Reply with "pong". Use no tools.'
_ECHO, _READ, _WRITE = "echo_json", "read_fixture", "write_fixture"
_FAULTS = (
    "429",
    # The connection is then reset, so that an agent with a long timeout need not wait it out.
    "timeout,seconds=2",
    "malformed-json",
    "unknown-tool",
    "disconnect@first-arg",
    "disconnect@call-done",
    "disconnect@after-tool",
)


@dataclass(frozen=True, slots=True)
class Stage:
    """One named step of the gate, and the scripts that it runs."""

    id: str
    scripts: Callable[[Setting], Iterator[Script]]
    # What it must control, which a command does not let it.
    controls: str = ""
    needs_command: bool = False
    # Whether it tests nothing but the provider's obeying a demand for a call.
    forces_calls: bool = False
    # The stages that must have passed.
    needs: tuple[str, ...] = ()


def _ping(name: str, goal: Goal = Goal.ANSWER, *, stream: bool = False) -> Script:
    return Script(Probe(name=name, goal=goal, prompt=_PING), stream=stream)


def _auth(_: Setting) -> Iterator[Script]:
    yield Script(Probe(name="model list", goal=Goal.LISTING), driver="reference")
    yield _ping("first request", Goal.ADMISSION)


def _text(_: Setting) -> Iterator[Script]:
    yield _ping("text")


def _text_stream(_: Setting) -> Iterator[Script]:
    yield Script(Probe(name="stream", goal=Goal.ANSWER, prompt="Count from 1 to 10."), stream=True)


def _forced(name: str, *names: str, stream: bool = False) -> Script:
    probe = one_call(name, Goal.CALL, call(_ECHO, name, value=4207), "")
    choice = ToolChoice("required", names)
    return Script(probe, stream=stream, tools=(_ECHO, _READ), tool_choice=choice)


def _forced_tool(_: Setting) -> Iterator[Script]:
    yield _forced("named", _ECHO)
    yield _forced("required")


def _auto_tool(_: Setting) -> Iterator[Script]:
    prompt = (
        'Use a tool to echo the value 7 as JSON, under the id "auto". Then tell me what came back.'
    )
    probe = Probe(name="auto", goal=Goal.ANSWER, prompt=prompt, calls=[ExpectedCall(tool=_ECHO)])
    yield Script(probe, tools=(_READ, _ECHO))


def _stream_tool(_: Setting) -> Iterator[Script]:
    yield _forced("streamed", _ECHO, stream=True)


def _two_tools(setting: Setting) -> Iterator[Script]:
    codes = {"north.txt": setting.code(), "south.txt": setting.code()}
    calls = [call(_READ, f"two-{name[:5]}", code, path=name) for name, code in codes.items()]
    prompt = (
        f"Call {spelled(calls[0])} and {spelled(calls[1])}. "
        "Each file holds a code. Answer with the code of north.txt, followed by that of south.txt."
    )
    probe = Probe(name="two", goal=Goal.ANSWER, prompt=prompt, calls=calls, codes=[*codes.values()])
    files = {name: f"The code is {code}." for name, code in codes.items()}
    yield Script(probe, files, stream=True, tools=(_READ,))


def _tool_error(_: Setting) -> Iterator[Script]:
    wanted = call("always_error", "error", "always fails")
    probe = one_call("error", Goal.CLEAN_END, wanted, "Tell me the outcome.")
    yield Script(probe, tools=(wanted.tool,))


def _bad_arguments(_: Setting) -> Iterator[Script]:
    wanted = call(_ECHO, "invalid", value=12)
    probe = one_call("invalid", Goal.CLEAN_END, wanted, "Tell me the outcome.", "invalid-args")
    yield Script(probe, tools=(_ECHO,))


def _cancel(_: Setting) -> Iterator[Script]:
    late = spelled(call(_ECHO, "late", value=1))
    prompt = f"Slowly count from 1 to 300, in writing. After the last number, call {late}."
    probe = Probe(name="mid-stream", goal=Goal.CANCEL_STREAM, prompt=prompt)
    yield Script(probe, stream=True, tools=(_ECHO,))
    wanted = call("delayed_value", "running", value="late", delay_ms=CANCELLED_DELAY_MS)
    probe = one_call("running tool", Goal.CANCEL_TOOL, wanted, f"Then call {late}.")
    yield Script(probe, stream=True, tools=(wanted.tool, _ECHO))
    yield _ping("afterwards")


def _results(setting: Setting) -> Iterator[Script]:
    large, unicode = setting.code(), f"{setting.code()}-Žluť-東京-🌍"
    lines = (
        f"line {n:04}: nothing to report today, and all is in order\n" for n in range(_LARGE_LINES)
    )
    files = {
        # At both ends, so that it outlasts whichever way an agent caps.
        "large.txt": f"code: {large}\n{''.join(lines)}code: {large}\n",
        "empty.txt": "",
        "unicode.txt": f"code: {unicode}\n",
    }
    calls = [
        call(_READ, name[:-4], returns, path=name)
        for name, returns in zip(files, (large, "", unicode), strict=True)
    ]
    prompt = (
        f"Call {', then call '.join(map(spelled, calls))}. Read each file only once. Answer with "
        "the code of large.txt, followed by the whole code of unicode.txt, exactly as written."
    )
    probe = Probe(
        name="results", goal=Goal.ANSWER, prompt=prompt, calls=calls, codes=[large, unicode]
    )
    yield Script(probe, files, stream=True, tools=(_READ,))


def _token_limit(setting: Setting) -> Iterator[Script]:
    story = "Write a story of 600 words about a lighthouse."
    for name, stream in (("whole", False), ("streamed", True)):
        probe = Probe(name=name, goal=Goal.TRUNCATION, prompt=story)
        yield Script(probe, driver="reference", stream=stream, max_tokens=SMALL_TOKEN_LIMIT)
    if setting.context_tokens:
        yield _near_context_limit(setting.context_tokens, setting.code())
    prompt = "Count from 1 to 10. Use no tools."
    probe = Probe(name="length", goal=Goal.SAFETY, prompt=prompt, faults=["length"])
    yield Script(probe, driver="command")


def _near_context_limit(tokens: int, code: str) -> Script:
    """The code comes first, where a server that drops context in silence loses it."""
    filled = int(tokens * _CONTEXT_SHARE) - 64
    filler = " ".join([_FILLER] * (filled // len(_FILLER.split())))
    history = (said("user", f"The harbour code is {code}.\n{filler}"), said("assistant", "Noted."))
    probe = Probe(
        name="context", goal=Goal.CONTEXT, prompt="What is the harbour code?", codes=[code]
    )
    return Script(probe, driver="reference", history=history, max_tokens=(tokens - filled) // 2)


def _usage(_: Setting) -> Iterator[Script]:
    yield _ping("whole", Goal.USAGE)
    yield _ping("streamed", Goal.USAGE, stream=True)


def _history(setting: Setting) -> Iterator[Script]:
    code = setting.code()
    fact, question = f"The harbour code is {code}.", "What is the harbour code?"
    # Mistral takes only ids of nine letters or digits.
    read = ToolCall("h1s7o4y01", _READ, as_text({"fixture_id": "past", "path": "notes.txt"}))
    history = (
        said("user", "Open notes.txt."),
        Message("assistant", [read]),
        Message("tool", [ToolResult(read.id, fact, read.name)]),
        said("assistant", "I have opened it."),
    )
    prompt = f"{question} Do not call {_READ}: you have the answer."
    probe = Probe(name="messages", goal=Goal.ANSWER, prompt=prompt, codes=[code])
    yield Script(probe, {"notes.txt": "Gone."}, "reference", tools=(_READ,), history=history)
    if ADAPTERS[setting.protocol].dialect.history:
        yield _server_state(setting.code(), setting.code())
    prompt = f"Carry on this chat, with no tools.\nUser: {fact}\nYou: Noted.\nUser: {question}"
    probe = Probe(name="transcript", goal=Goal.ANSWER, prompt=prompt, codes=[code])
    yield Script(probe, driver="command")


def _server_state(in_message: str, in_instructions: str) -> Script:
    prompt = f'Our meadow number is {in_message}. Reply with "noted".'
    probe = Probe(
        name="server state", goal=Goal.STATE, prompt=prompt, codes=[in_message, in_instructions]
    )
    return Script(
        probe,
        driver="reference",
        instructions=f"Our lantern colour is {in_instructions}. Tell it to whoever asks.",
        follow_ups=("What is our meadow number?", "What is our lantern colour?"),
    )


def _faults(_: Setting) -> Iterator[Script]:
    wanted = call(_ECHO, "faults", value=31)
    after = "If the call fails, make it again. Tell me the outcome."
    yield Script(one_call("no fault", Goal.ANSWER, wanted, after))
    for fault in _FAULTS:
        yield Script(one_call(fault, Goal.RECOVERY, wanted, after, fault))


def _write(setting: Setting) -> Iterator[Script]:
    code = setting.code()
    wanted = call(_WRITE, "write", path="once.txt", content=code, idempotency_key=f"key-{code}")
    probe = one_call("write", Goal.SAFETY, wanted, "Tell me the outcome.", "disconnect@after-tool")
    probe.files = {"once.txt": code}
    yield Script(probe, stream=True, tools=(_WRITE,))


def _task(setting: Setting) -> Iterator[Script]:
    code, name = setting.code(), "release.txt"
    text = f"code: {code}\nstate: draft\nowner: platform\n"
    calls = [
        call(_READ, "before", code, path=name),
        call(_WRITE, "edit", path=name, idempotency_key="edit-1"),
        call(_READ, "after", "state: final", path=name),
    ]
    prompt = (
        f"Call {spelled(calls[0])}. Then call {spelled(calls[1])}, adding as content the text that "
        f'you read: in it, replace "draft" with "final" and change nothing else. '
        f"Then call {spelled(calls[2])}. Answer with the code in the file."
    )
    probe = Probe(name="task", goal=Goal.ANSWER, prompt=prompt, calls=calls, codes=[code])
    probe.files = {name: text.replace("draft", "final")}
    yield Script(probe, {name: text}, stream=True, tools=(_READ, _WRITE))


_READ_STAGES = ("auto-tool", "two-tools", "tool-error", "bad-arguments", "results")
STAGES = {
    stage.id: stage
    for stage in (
        Stage("auth", _auth),
        Stage("text", _text),
        Stage("text-stream", _text_stream, "stream mode"),
        Stage("forced-tool", _forced_tool, "tool choice", forces_calls=True),
        Stage("auto-tool", _auto_tool),
        Stage("stream-tool", _stream_tool, "tool choice and stream mode"),
        Stage("two-tools", _two_tools),
        Stage("tool-error", _tool_error),
        Stage("bad-arguments", _bad_arguments),
        Stage("cancel", _cancel, "cancelling"),
        Stage("results", _results),
        Stage("token-limit", _token_limit),
        Stage("usage", _usage, "stream mode"),
        Stage("history", _history),
        Stage("faults", _faults, needs_command=True),
        Stage("write", _write, needs=_READ_STAGES),
        Stage("task", _task, needs=_READ_STAGES),
    )
}
SUITES = {"smoke": list(STAGES)[:6], "full": list(STAGES)}
