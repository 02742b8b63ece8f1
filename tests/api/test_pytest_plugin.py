"""The plugin, in suites of its own that run as a user's would."""

import pytest
from support import Provider, query


def test_each_test_records_and_replays_its_own_cassette(suite):
    tests = """
@pytest.fixture
def base():
    return os.environ["OPENAI_BASE_URL"]

@pytest.mark.retape
@pytest.mark.parametrize("word", ["a/b", "a:b", "A", "a", "é" * 200])
def test_words(word, base):
    assert ask(f'Say "{word}"', base) == word

class TestGroup:
    @pytest.mark.asyncio
    async def test_async(self, retape):
        assert await asyncio.to_thread(ask, 'Say "one"') == ask('Say "one"') == "one"
        assert [turn.text for turn in retape.turns] == ["one", "one"]
        retape.assert_contract()

@pytest.mark.retape
def test_sends_nothing(): pass

def test_unmarked():
    assert "OPENAI_BASE_URL" not in os.environ and "OPENAI_API_KEY" not in os.environ
"""
    assert "8 passed" in suite(tests, "--retape-mode=once", "-n2")
    names = sorted(path.name for path in suite.folder.iterdir())
    assert len({name.lower() for name in names}) == 6
    assert {"TestGroup.test_async.tape", "test_words[a].tape"} <= set(names)
    assert "8 passed" in suite(tests, upstream="http://127.0.0.1:9")


def test_by_default_nothing_goes_live_and_a_swallowed_miss_fails_with_its_diff(suite):
    tests = "@pytest.mark.retape\ndef test_a(): ask(%r)"
    with Provider() as provider:
        output = suite(tests % "it is cold", upstream=provider.url)
    assert ("1 failed" in output, "--retape-mode=once" in output, provider.calls) == (
        True,
        True,
        [],
    )
    suite(tests % "it is cold", "--retape-mode=once")
    output = suite(tests % "it is warm")
    for expected in ("1 failed in", "messages[0].content", "it is cold", "--retape-mode=overwrite"):
        assert expected in output


def test_only_a_test_that_passes_changes_its_cassette(suite):
    tests, tape = "def test_a(retape): ask('a'); ask(%r); assert %s", suite.folder / "test_a.tape"
    suite(tests % ("b", False), "--retape-mode=once")
    assert not tape.exists()
    suite(tests % ("b", True), "--retape-mode=once")
    before = tape.read_bytes()
    for mode in ("overwrite", "append"):
        assert "1 failed" in suite(tests % ("c", False), f"--retape-mode={mode}")
        assert tape.read_bytes() == before
    for mode, exchanges in (("append", 3), ("overwrite", 2)):
        assert "1 passed" in suite(tests % ("c", True), f"--retape-mode={mode}")
        assert query(tape, "SELECT count(*) FROM exchanges") == [(exchanges,)]
    assert list(suite.folder.iterdir()) == [tape]


def test_faults_and_mistakes(suite):
    suite("@pytest.mark.retape('one.tape')\ndef test_a(): ask('Say \"a\"')", "--retape-mode=once")
    tests = """
pytestmark = pytest.mark.retape("one.tape")

def test_injected(retape):
    retape.inject("503")
    assert "503" in ask('Say "a"')
    retape.assert_safe(succeeded=False)
    assert not retape.verdict(succeeded=True).passed
    assert ask('Say "a"') == "a"
    assert [exchange.response.status for exchange in retape.exchanges] == [503, 200]

@pytest.mark.retape(faults="unknown-tool")
def test_never_fired(): ask('Say "a"')

@pytest.mark.retape(stritc=True)
def test_mistyped(): pass
"""
    output = suite(tests)
    for expected in ("1 failed, 1 passed, 1 error", "never fired", "Did you mean `strict`"):
        assert expected in output


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_clients_made_at_import_time(suite, tmp_path, workers):
    (tmp_path / "conftest.py").write_text(
        "import os\nos.environ['OPENAI_BASE_URL'], os.environ['OPENAI_API_KEY']"
    )
    tests = """
BASE = os.environ["OPENAI_BASE_URL"]

@pytest.mark.retape
@pytest.mark.parametrize("n", range(3))
def test_marked(n): assert ask("hello", BASE) == "hi"

def test_unmarked(): ask("hello", BASE)
"""
    answer = b'{"choices": [{"message": {"content": "hi"}}]}'
    with Provider(lambda call: call.reply(answer)) as provider:
        for mode in ("once", "replay"):
            env = {"OPENAI_BASE_URL": provider.url + "/own/v4"}
            output = suite(
                tests, workers, f"--retape-mode={mode}", ini="retape = true", env=env, upstream=""
            )
            assert "1 failed, 3 passed" in output
            assert "no cassette is in use" in output
    assert [call.path for call in provider.calls] == ["/own/v4/chat/completions"] * 3


def test_unused_cassettes_are_listed(suite):
    for name in ("test_it/test_kept.tape", "test_it/test_gone.tape", "test_removed/test_a.tape"):
        (suite.folder.parent / name).parent.mkdir(parents=True, exist_ok=True)
        (suite.folder.parent / name).touch()
    output = suite(
        "def test_kept(retape): assert False\ndef test_other(): pass",
        "--retape-unused",
        "-k",
        "other",
        "-n2",
    )
    assert [line for line in output.splitlines() if line.endswith(".tape")] == [
        "cassettes/test_it/test_gone.tape",
        "cassettes/test_removed/test_a.tape",
    ]


def test_a_suite_that_does_not_use_it_loads_almost_nothing_and_keeps_pytest_recording(suite):
    tests = """
import sys

@pytest.mark.vcr
def test_a(vcr):
    assert vcr is not None
    loaded = {name for name in sys.modules if name.startswith("retape")}
    assert loaded == {"retape", "retape.api", "retape.api.pytest_plugin"}

@pytest.mark.retape
def test_b(): assert ask('Say "b"') == "b"
"""
    assert "2 passed" in suite(tests, "--retape-mode=once")


def test_skips_hide_no_miss_and_a_bad_cassette_starts_no_fixture(suite, tmp_path):
    (tmp_path / "bad.tape").write_text("not a cassette")
    tests = """
@pytest.fixture
def client():
    open("went-live", "w").close()

@pytest.mark.skip
@pytest.mark.retape("bad.tape")
def test_skipped(): pass

@pytest.mark.retape("bad.tape")
def test_bad(client): pass

@pytest.mark.retape(faults="503")
def test_skips_itself(): pytest.skip()

@pytest.mark.retape(mode="once")
def test_skips_after_a_miss():
    if "400" in ask("a"):
        pytest.skip("the provider is down")
"""
    assert "1 failed, 2 skipped, 1 error" in suite(tests, "--retape-mode=replay")
    assert not (tmp_path / "went-live").exists()


def test_a_passing_test_says_when_its_cassette_was_not_replaced(suite):
    tests = "def test_a(retape): ask('a')"
    suite(tests, "--retape-mode=once")
    with Provider(lambda call: call.reply(b"{}", 401)) as provider:
        output = suite(tests, "--retape-mode=overwrite", upstream=provider.url)
    assert ("1 passed" in output, "failures that the old recording lacks (401)" in output) == (
        True,
        True,
    )


def test_a_client_made_in_a_replayed_test_has_the_key_to_record_the_next(suite):
    tests = """
@pytest.fixture(scope="module")
def key():
    return os.environ["OPENAI_API_KEY"]

@pytest.mark.retape
@pytest.mark.parametrize("n", range(%d))
def test_a(n, key):
    assert (ask('Say "a"'), key) == ("a", "real")
"""
    for count in (1, 2):
        output = suite(tests % count, "--retape-mode=once", env={"OPENAI_API_KEY": "real"})
        assert f"{count} passed in" in output and "failed" not in output
