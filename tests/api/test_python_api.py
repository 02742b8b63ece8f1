import os
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from retape.api import RetapeError, RunFailed, cassette


def say(word, **options):
    with openai.OpenAI(**options) as client:
        messages = [{"role": "user", "content": f'Say "{word}"'}]
        return (
            client.chat.completions.create(model="m", messages=messages).choices[0].message.content
        )


def test_a_block_records_replays_and_restores_the_environment(tape, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "real")
    before = dict(os.environ)
    with cassette(tape, mode="once", upstream="mock"):
        assert (say("a"), os.environ["OPENAI_API_KEY"]) == ("a", "real")
    with cassette(tape, faults="429,retry-after=0", strict=True) as recording:
        assert os.environ["OPENAI_API_KEY"] != "real"
        assert say("a") == "a"
    assert [exchange.response.status for exchange in recording.exchanges] == [429, 200]
    assert recording.verdict(succeeded=True).verdict == "recovered"
    assert dict(os.environ) == before


def test_a_miss_fails_the_block_or_is_noted_on_its_error(tape):
    with (
        pytest.raises(RunFailed, match='mode="once"'),
        cassette(tape),
        pytest.raises(openai.BadRequestError),
    ):
        say("a")
    with pytest.raises(openai.BadRequestError) as raised, cassette(tape):
        say("a")
    assert "no recording matches" in raised.value.__notes__[0]


def test_a_broken_contract_is_asserted(tape):
    with cassette(tape, mode="once", upstream="mock") as recording, openai.OpenAI() as client:
        orphan = {"role": "tool", "tool_call_id": "lost", "content": "x"}
        client.chat.completions.create(
            model="m", messages=[{"role": "user", "content": "a"}, orphan]
        )
        with pytest.raises(RunFailed, match="orphan"):
            recording.assert_contract()


def test_blocks_run_side_by_side(tmp_path):
    def run(word, mode):
        with cassette(
            tmp_path / f"{word}.tape", mode=mode, upstream="mock", set_environment=False
        ) as recording:
            return say(word, base_url=recording.env["OPENAI_BASE_URL"], api_key="k"), len(
                recording.exchanges
            )

    for mode in ("once", "replay"):
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(run, "abcdef", [mode] * 6)) == [(word, 1) for word in "abcdef"]


def test_a_mistyped_mode_is_refused(tape):
    with pytest.raises(RetapeError, match="`mode`"):
        cassette(tape, mode="record")


@pytest.mark.parametrize(
    ("fault", "error"), [("429", openai.RateLimitError), ("stall", openai.APITimeoutError)]
)
def test_a_test_with_faults_sees_the_same_in_every_mode(tape, fault, error):
    for mode in ("once", "replay", "append", "replay"):
        with cassette(tape, mode=mode, upstream="mock", faults=fault, strict=True):
            with pytest.raises(error):
                say("a", max_retries=0, timeout=1)
            assert say("a", max_retries=0) == "a"
    with pytest.raises(RunFailed, match="never fired"), cassette(tape, faults=fault):
        pass
