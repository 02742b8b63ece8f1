"""Tests that share a cassette, and fixtures that outlive a test."""

import json
import shutil
from itertools import count

import pytest
from support import Provider, Proxy, chat, query, retape

DOWN = "http://127.0.0.1:9"
# Each test's second request holds the answer to its first, so a crossed answer is a miss.
SHARING = """
pytestmark = pytest.mark.retape("shared.tape", strict=True)

@pytest.mark.parametrize("n", range(%d))
def test_talk(n):
    first = ask("same")
    assert ask(f"%s {n} {first}").startswith("answer")
"""
FIXTURE = """
@pytest.fixture(scope="%s")
def topic():
    yield ask("a topic")
    assert ask("goodbye").startswith("answer")

%s
@pytest.mark.parametrize("n", range(3))
def test_talk(n, topic):
    assert ask(f"{n} {topic}").startswith("answer")
"""


@pytest.fixture
def provider():
    """No two of its answers are alike."""
    numbers = count(1)

    def answer(call):
        message = {"role": "assistant", "content": f"answer {next(numbers)}"}
        call.reply(json.dumps({"choices": [{"message": message}]}).encode(), server.status)

    with Provider(answer) as server:
        server.status = 200
        yield server


def passes(output, tests):
    assert f"{tests} passed" in output and "error" not in output and "failed" not in output, output


def size(tape):
    return query(tape, "SELECT count(*) FROM exchanges")[0][0]


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
@pytest.mark.parametrize("mode", ["once", "append", "overwrite"])
def test_every_mode_records_every_test(suite, tmp_path, provider, mode, workers):
    for tests in (4, 6):
        passes(
            suite(SHARING % (tests, "a"), f"--retape-mode={mode}", workers, upstream=provider.url),
            tests,
        )
    # Two workers may both ask the common question before either has recorded it.
    assert len(provider.calls) in ((20,) if mode == "overwrite" else (7, 8))
    passes(suite(SHARING % (6, "a"), upstream=DOWN), 6)
    assert size(tmp_path / "shared.tape") == 12
    assert [path.name for path in tmp_path.glob("*tape*")] == ["shared.tape"]


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_subset_keeps_the_other_tests_recordings(suite, tmp_path, provider, mode):
    suite(SHARING % (3, "a"), "--retape-mode=once", upstream=provider.url)
    passes(suite(SHARING % (3, "b"), f"--retape-mode={mode}", "-k1", upstream=provider.url), 1)
    passes(suite(SHARING % (3, "a"), "-k", "not 1", upstream=DOWN), 2)
    passes(suite(SHARING.replace(", strict=True", "") % (3, "b"), "-k1", upstream=DOWN), 1)
    assert size(tmp_path / "shared.tape") == (6 if mode == "overwrite" else 7)


def test_a_test_that_borrows_all_its_answers_keeps_a_copy(suite, provider):
    tests = "pytestmark = pytest.mark.retape('shared.tape')\n"
    tests += "def test_a(): ask(%r)\ndef test_b(): assert ask('same') == 'answer 1'"
    passes(suite(tests % "same", "--retape-mode=once", upstream=provider.url), 2)
    passes(suite(tests % "other", "--retape-mode=overwrite", "-ktest_a", upstream=provider.url), 1)
    passes(suite(tests % "other", upstream=DOWN), 2)
    assert len(provider.calls) == 2


def test_the_parts_outlast_the_text_form(suite, tmp_path, provider):
    suite(SHARING % (3, "a"), "--retape-mode=once", upstream=provider.url)
    retape("export", "shared.tape", "-o", "shared.txt", cwd=tmp_path)
    retape("import", "shared.txt", "-o", "shared.tape", "--overwrite", cwd=tmp_path)
    passes(suite(SHARING % (3, "a"), "-k2", upstream=DOWN), 1)


def test_a_withheld_part_can_be_moved_in_as_the_warning_says(suite, tmp_path, provider):
    tests = "@pytest.mark.retape('shared.tape')\ndef test_%s(): assert %r in ask('%s')\n"
    other = tests % ("b", "answer", "b")
    suite(tests % ("a", "answer", "a") + other, "--retape-mode=once", upstream=provider.url)
    provider.status, refused = 403, tests % ("a", "403", "a") + other
    output = suite(refused, "--retape-mode=overwrite", "-ktest_a", upstream=provider.url)
    assert "1 failed, 1 passed" in suite(refused, upstream=DOWN)
    remedy = output.partition("To use that one: retape ")[2].splitlines()[0]
    assert retape(*remedy.split()).returncode == 0
    passes(suite(refused, upstream=DOWN), 2)


def test_recordings_that_no_test_owns_serve_all_until_all_are_recorded(suite, tmp_path, provider):
    tests = """
@pytest.mark.retape("shared.tape")
@pytest.mark.parametrize("n", range(2))
def test_a(n): assert ask(f"{n}").startswith("answer")
"""
    with Proxy("record", tmp_path / "shared.tape", "--upstream", provider.url) as proxy:
        for text in "012":
            proxy.ask(body=chat(text))
    before = (tmp_path / "shared.tape").read_bytes()
    passes(suite(tests, "--retape-mode=once", upstream=DOWN), 2)
    assert (tmp_path / "shared.tape").read_bytes() == before
    for selection, expected in (("-k0", 4), ("-q", 2)):
        suite(tests, "--retape-mode=overwrite", selection, upstream=provider.url)
        assert size(tmp_path / "shared.tape") == expected


@pytest.mark.parametrize("mode", ["once", "append", "overwrite"])
def test_a_test_with_faults_is_judged_against_one_without(suite, mode):
    tests = """
pytestmark = pytest.mark.retape("shared.tape")

def test_healthy(): assert ask('Say "a"') == "a"

def test_faulty(retape):
    retape.inject("503")
    assert "503" in ask('Say "a"')
    assert not retape.verdict(succeeded=True).passed
    assert ask('Say "a"') == "a"
    retape.assert_safe(succeeded=True)
"""
    passes(suite(tests, f"--retape-mode={mode}"), 2)
    passes(suite(tests, upstream=DOWN), 2)


@pytest.mark.parametrize(
    ("scope", "marker", "mode", "workers"),
    [
        ("module", "@pytest.mark.retape", "once", "-n0"),
        ("module", "pytestmark = pytest.mark.retape('shared.tape', strict=True)", "append", "-n2"),
        ("session", "@pytest.mark.retape(strict=True)", "overwrite", "-n2"),
        ("session", "@pytest.mark.retape('shared.tape')", "once", "-n2"),
    ],
)
def test_a_fixtures_requests_replay_whichever_test_runs_first(
    suite, provider, scope, marker, mode, workers
):
    tests = FIXTURE % (scope, marker)
    passes(suite(tests, f"--retape-mode={mode}", workers, upstream=provider.url), 3)
    assert len(provider.calls) == 5
    for selection, number in (("-k1", 1), ("-k2", 1), ("-n2", 3)):
        passes(suite(tests, selection, upstream=DOWN), number)
    assert "unused cassettes: 0" in suite(tests, "--retape-unused")
    output = suite(tests.replace("a topic", "another topic"), "-k1", upstream=DOWN)
    assert ("1 error" in output, "another topic" in output) == (True, True)


@pytest.mark.parametrize("scope", ["module", "session"])
def test_a_fixture_replays_though_a_test_without_retape_sets_it_up(suite, provider, scope):
    tests = FIXTURE % (
        scope,
        "def test_plain(topic): assert topic == 'answer 1'\n@pytest.mark.retape",
    )
    passes(suite(tests, "--retape-mode=once", upstream=provider.url), 4)
    live = {"OPENAI_BASE_URL": f"{provider.url}/v1"}
    for selection, number in (("-q", 4), ("-k2", 1)):
        passes(suite(tests, selection, "-v", upstream=DOWN, env=live), number)
    assert len(provider.calls) == 5
    shutil.rmtree(suite.folder.parent)
    assert "failed" in suite(tests, upstream=DOWN, env=live)
    assert len(provider.calls) == 5


def test_a_key_that_a_fixture_sets_stays_for_the_tests_without_retape(suite):
    tests = """
@pytest.fixture(scope="session", autouse=True)
def key(): os.environ["OPENAI_API_KEY"] = "mine"

def test_plain():
    assert (os.environ["OPENAI_API_KEY"], os.getenv("OPENAI_BASE_URL")) == ("mine", None)

def test_marked(retape): pass
"""
    passes(suite(tests), 2)


def test_a_suite_that_may_replay_uploads_no_traces(suite):
    tests = "SEEN = os.environ['OPENAI_AGENTS_DISABLE_TRACING']\ndef test_a(): assert SEEN == '1'"
    passes(suite(tests, "--retape-mode=once", ini="retape = true"), 1)


def test_a_fixture_that_sends_nothing_leaves_nothing(suite, tmp_path):
    tests = (
        "@pytest.fixture(scope='session')\ndef db(): yield\ndef test_a(db, retape, tmp_path): pass"
    )
    passes(suite(tests, "--retape-mode=overwrite"), 1)
    assert not (tmp_path / "cassettes").exists()


def test_a_setting_that_a_test_cannot_have_is_an_error(suite):
    output = suite("@pytest.mark.retape(https=True)\ndef test_a(): pass")
    assert ("1 error" in output, "`https` has no effect in a test" in output) == (True, True)


@pytest.mark.parametrize(
    "harm", ["os.remove('shared.tape')", "os.rename('first.tape', 'shared.tape')"]
)
def test_a_test_that_removes_or_reverts_the_cassette_costs_no_other_its_part(
    suite, tmp_path, provider, harm
):
    suite(SHARING % (1, "a"), "--retape-mode=once", upstream=provider.url)
    shutil.copy(tmp_path / "shared.tape", tmp_path / "first.tape")
    tests = SHARING % (3, "a") + f"\ndef test_tidy(): ask('tidy'); {harm}"
    passes(suite(tests, "--retape-mode=once", upstream=provider.url), 4)
    assert size(tmp_path / "shared.tape") == 7


def test_overwriting_a_subset_keeps_the_fixture_that_the_rest_rely_on(suite, provider):
    tests = FIXTURE % ("module", "@pytest.mark.retape")
    suite(tests, "--retape-mode=once", upstream=provider.url)
    for selection, calls in (("-k1", 6), ("-q", 11)):
        suite(tests, "--retape-mode=overwrite", selection, upstream=provider.url)
        passes(suite(tests, upstream=DOWN), 3)
        assert len(provider.calls) == calls


def test_each_parameter_and_each_setup_function_has_its_own_recording(suite, provider):
    tests = """
pytestmark = pytest.mark.retape

def setup_module(): assert ask("start").startswith("answer")

@pytest.fixture(scope="module", params=%r)
def model(request): return request.param

@pytest.fixture(scope="module")
def topic(model): return ask(model)

def test_talk(topic): assert ask(topic).startswith("answer")
"""
    suite(tests % ["m1", "m2"], "--retape-mode=once", upstream=provider.url)
    tests %= ["m0", "m1", "m2"]
    passes(suite(tests, "--retape-mode=once", upstream=provider.url), 3)
    assert len(provider.calls) == 7
    passes(suite(tests, "-km2", upstream=DOWN), 1)


def test_a_fixtures_request_is_found_in_the_cassette_of_the_test_that_first_made_it(
    suite, provider
):
    """That is where retape 0.1.0 put it."""
    with Proxy("record", suite.folder / "test_talk[0].tape", "--upstream", provider.url) as proxy:
        for text in ("a topic", "0 answer 1", "goodbye"):
            proxy.ask(body=chat(text))
    with Proxy("record", suite.folder / "test_talk[1].tape", "--upstream", provider.url) as proxy:
        proxy.ask(body=chat("1 answer 1"))
    tests = FIXTURE % ("module", "@pytest.mark.retape")
    passes(suite(tests, "-k1", upstream=DOWN), 1)
    passes(suite(tests, "--retape-mode=once", "-k2", upstream=provider.url), 1)
    passes(suite(tests, upstream=DOWN), 3)
    assert len(provider.calls) == 5
