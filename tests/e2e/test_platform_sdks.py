"""boto3, AnthropicBedrock, ollama and Gemini's Interactions, where only loopback can be reached."""

import json
import sys

import pytest
from support import ROOT, retape
from support.recipes import isolated_retape

AWS = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
PROTOCOLS = {
    "converse": "bedrock-converse",
    "invoke": "anthropic",
    "chat": "ollama",
    "interactions": "gemini-interactions",
}
LOOPS = [f"{sdk}:{mode}" for sdk in PROTOCOLS for mode in ("whole", "stream")]
BOTH_CALLS = [[2, 3], [5, 7]]


def run(verb, tape, *flags, tasks, status=0):
    agent = ["--", sys.executable, ROOT / "tests/support/platform_agent.py", *tasks]
    result = isolated_retape(verb, tape, *flags, *agent, cwd=tape.parent, home=tape.parent, **AWS)
    assert result.returncode == status, result.stderr
    return dict(zip(tasks, map(json.loads, result.stdout.splitlines()), strict=True))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    tape = tmp_path_factory.mktemp("platforms") / "run.tape"
    tasks = [*LOOPS, "generate:whole", "generate:stream", "others"]
    return tape, run("record", tape, "--upstream", "mock", tasks=tasks)


def test_each_loop_completes_and_replays(recorded):
    tape, live = recorded
    for task in LOOPS:
        assert (live[task]["ran"], "sum 12" in live[task]["end"]) == (BOTH_CALLS, True), live[task]
    assert live["generate:whole"]["end"] == live["generate:stream"]["end"] == "sum 12"
    by_converse, by_invoke, *by_ollama = live["others"]["end"]
    assert by_converse == by_invoke > 0 and by_ollama == [["mock"], True, "load", True]
    assert run("replay", tape, "--strict", tasks=list(live)) == live

    shown = json.loads(retape("show", tape, "--format", "json").stdout)["exchanges"]
    loops = [(each["protocol"], each["ending"], each["turn"]["stop"]) for each in shown[:24]]
    stops = ["tool_call", "tool_call", "complete"] * 2
    assert loops == [(name, "finished", stop) for name in PROTOCOLS.values() for stop in stops]
    assert retape("check", tape, "--fail-on", "warning").returncode == 0


def test_an_injected_error_is_the_sdks_own(tape):
    expected = {
        "converse:whole:400": "ValidationException",
        "converse:stream:403": "AccessDeniedException",
        "converse:whole:404": "ResourceNotFoundException",
        "converse:stream:429": "ThrottlingException",
        "converse:whole:500": "InternalServerException",
        "converse:whole:503": "ServiceUnavailableException",
        "converse:whole:502": "ClientError",
        "converse:stream:stream-error": "EventStreamError internalServerException",
        "converse:stream:stream-error,status=429": "EventStreamError throttlingException",
        "converse:stream:malformed-args": "JSONDecodeError",
        "converse:stream:disconnect@first-arg": "ProtocolError",
        "invoke:whole:400": "BadRequestError",
        "invoke:stream:429": "RateLimitError",
        "invoke:whole:500": "InternalServerError",
        "invoke:stream:stream-error": "APIStatusError",
        "invoke:stream:malformed-json": "JSONDecodeError",
        "chat:whole:404": "ResponseError",
        "chat:stream:500": "ResponseError",
        "chat:stream:stream-error": "ResponseError",
        "chat:stream:malformed-json": "JSONDecodeError",
        "generate:stream:stream-error@first-text": "ResponseError",
        "interactions:whole:400": "BadRequestError",
        "interactions:stream:401": "AuthenticationError",
        "interactions:whole:429,times=1": "RateLimitError",
        "interactions:whole:500": "InternalServerError",
        # Its SDK hands an error event to the caller, and does not raise.
        "interactions:stream:stream-error": "RuntimeError",
    }
    got = run("record", tape, "--upstream", "mock", tasks=list(expected))
    for task, wanted in expected.items():
        end = got[task]["end"]
        assert got[task]["ran"] == [], task
        assert f"{end['raised']} {end['code']}".startswith(wanted), (task, end)
        if task.rpartition(":")[2] in ("400", "404", "429", "500"):
            assert "injected by retape" in end["message"]


def test_a_wrong_call_that_the_agent_answers_leads_back_to_the_recording(recorded):
    tape, live = recorded
    for fault, calls in (("duplicate-call", [[2, 3], *BOTH_CALLS]), ("rechunk", BOTH_CALLS)):
        got = run("replay", tape, tasks=[f"{task}:{fault}" for task in LOOPS])
        assert list(got.values()) == [{"ran": calls, "end": live[task]["end"]} for task in LOOPS]


def test_a_miss_reaches_each_sdk_with_its_explanation(tape):
    run("record", tape, "--upstream", "mock", tasks=["generate:whole"])
    for task, result in run("replay", tape, tasks=LOOPS, status=1).items():
        assert "no recording matches" in result["end"]["message"], task


def test_a_rerun_gives_the_same_answers(recorded, tape):
    again = retape("rerun", recorded[0], "--upstream", "mock", "--model", "other", "-o", tape)
    assert again.returncode == 0, again.stderr
    shown = json.loads(retape("show", tape, "--format", "json").stdout)["exchanges"]
    assert {each["model"] for each in shown} == {"other"}
    assert {each["protocol"] for each in shown} == set(PROTOCOLS.values())
    assert retape("diff", recorded[0], tape).returncode == 0
