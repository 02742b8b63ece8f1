"""A recording outlasts git, crashes and bad runs."""

import os
import resource
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest
from support import RETAPE, Provider, Proxy, chat, chat_event, clean_env, eventually, query, retape

from retape.store.files import open_cassette

# Each argument is a request's body, or after `!` a shell command that must succeed.
AGENT = """
import http.client, os, subprocess, sys, urllib.request as u
try:
    for step in sys.argv[1:]:
        if step[0] == "!":
            subprocess.run(step[1:], shell=True, check=True)
        else:
            try: u.urlopen(os.environ["RETAPE_URL"] + "/x", step.encode()).read()
            except (OSError, http.client.IncompleteRead): pass
except KeyboardInterrupt:
    pass
"""


def bodies(tape):
    return [each.request.body.decode() for each in open_cassette(str(tape)).exchanges]


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != ".git")


def git(folder, command):
    identity = ["-c", "user.name=a", "-c", "user.email=a@a.test"]
    argv = ["git", *identity, *shlex.split(command)]
    subprocess.run(argv, cwd=folder, env=clean_env(), check=True, capture_output=True)


@pytest.fixture
def provider():
    """It answers with each of its `statuses` in turn, and then with 200."""

    def answer(call):
        status = server.statuses.pop(0) if server.statuses else 200
        call.reply(b"%d" % len(server.calls), status)

    with Provider(answer) as server:
        server.statuses = []
        yield server


@pytest.fixture
def record(tmp_path, provider):
    git(tmp_path, "init")
    git(tmp_path, "commit --allow-empty -m start")
    identity = {
        f"GIT_{who}_{what}": "a" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }

    def run(flags, *steps):
        words = [*flags.split(), "--upstream", provider.url, "--", sys.executable, "-c", AGENT]
        return retape("record", *words, *steps, cwd=tmp_path, env=identity)

    return run


@pytest.mark.parametrize("flag", ["", "--append", "--overwrite"])
@pytest.mark.parametrize(
    "tidying",
    [
        ["!git clean -fd"],
        ["!git clean -fdx"],
        ["!git stash -u"],
        ["!git stash -u", "between", "!git stash pop"],
        ["!rm -rf tapes"],
        ["!git add -A && git commit -m all && ! git ls-files | grep work"],
    ],
    ids=lambda steps: steps[-1][1:15],
)
def test_the_cassette_is_whole_whatever_the_command_does_to_it(tmp_path, record, flag, tidying):
    if flag:
        record("tapes/a.tape", "old")
    result = record(
        f"tapes/a.tape {flag}", "one", *tidying, "two", *tidying[:1] * ("clean" in tidying[0])
    )
    assert result.returncode == 0, result.stderr
    sent = ["one", *tidying[1:2], "two"]
    assert bodies(tmp_path / "tapes/a.tape") == ["old"] * (flag == "--append") + sent
    assert names(tmp_path / "tapes") == ["a.tape"]


@pytest.mark.parametrize(("flag", "end"), [("--append", "!true"), ("--overwrite", "!false")])
def test_a_cassette_that_was_cleaned_away_is_put_back(tmp_path, record, flag, end):
    record("a.tape", "old")
    record(f"a.tape {flag}", "old", "!git clean -fdx", end)
    assert bodies(tmp_path / "a.tape") == ["old"]


def test_a_file_that_took_its_place_is_kept(tmp_path, record):
    record("other.tape", "other")
    result = record("a.tape", "one", "!cp other.tape a.tape", "two")
    assert (bodies(tmp_path / "a.tape"), bodies(tmp_path / "a.tape.old")) == (
        ["one", "two"],
        ["other"],
    )
    assert "a.tape.old" in result.stderr


def killed(tape, provider, *steps, flags=("--append",)):
    with Proxy("record", tape, *flags, "--upstream", provider.url) as proxy:
        for step in steps:
            step() if callable(step) else proxy.ask("/x", step.encode())
        proxy.stop(signal.SIGKILL)


@pytest.mark.parametrize("update", [False, True])
def test_a_killed_recorders_log_never_applies_to_what_git_puts_there(
    tmp_path, tape, record, provider, update
):
    record("other.tape", "x", "y")
    record(tape.name, "old")
    git(tmp_path, "add run.tape")
    killed(tape, provider, "a", "b")
    assert bodies(tape) == ["old", "a", "b"]
    git(tmp_path, "checkout run.tape")
    if update:
        shutil.copy(tmp_path / "other.tape", tape)
    expected = ["x", "y"] if update else ["old"]
    assert bodies(tape) == expected
    with closing(sqlite3.connect(tape)) as db:
        assert [row[0] for row in db.execute("SELECT body FROM request_bodies")] == expected
    record(f"{tape.name} --append", "new")
    assert (bodies(tape), names(tmp_path)) == ([*expected, "new"], ["other.tape", "run.tape"])


@pytest.mark.parametrize("cleaning", ["clean -fd", "clean -fdx"])
def test_a_kill_after_a_clean_loses_nothing(tmp_path, tape, record, provider, cleaning):
    record(tape.name, "old")
    killed(tape, provider, "a", lambda: git(tmp_path, cleaning), "b")
    assert bodies(tape) == ["old", "a", "b"]
    assert retape("import", tape, "-o", tape, "--overwrite").returncode == 0
    assert (query(tape, "SELECT count(*) FROM exchanges"), names(tmp_path)) == ([(3,)], [tape.name])


def test_the_log_of_a_removed_cassette_is_offered(tmp_path, tape, provider):
    killed(tape, provider, "a")
    tape.unlink()
    remedy = retape("show", tape).stderr.partition("log: retape ")[2]
    assert retape(*remedy.split(), cwd=tmp_path).returncode == 0
    assert bodies(tmp_path / "NEW.tape") == ["a"]


def test_a_log_that_is_cut_anywhere_gives_the_commits_before_the_cut(tmp_path, tape, provider):
    killed(tape, provider, "a", "b", "c")
    whole, seen = (tmp_path / ".run.tape.work/log").read_bytes(), []
    for size in [*range(13, len(whole), 23), len(whole)]:
        (tmp_path / "cut").write_bytes(whole[:size] + bytes(size % 3 * 20))
        seen.append("".join(bodies(tmp_path / "cut")))
    assert list(dict.fromkeys(seen)) == ["", "a", "ab", "abc"]


@pytest.mark.parametrize("room", [0, 2000, 60_000])
def test_a_failed_append_leaves_the_old_cassette_readable_alone(
    tmp_path, tape, record, provider, room
):
    record(tape.name, "old")
    words = [
        "--upstream",
        provider.url,
        "--",
        sys.executable,
        "-c",
        AGENT,
        os.urandom(45_000).hex(),
    ]
    result = retape(
        *("record", tape, "--append", *words),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert (result.returncode, "cannot write" in result.stderr) == (2, True)
    assert bodies(shutil.copy(tape, tmp_path / "alone")) == bodies(tape) == ["old"]


def test_reading_takes_no_lock(tape, record):
    record(tape.name, "old")
    with closing(sqlite3.connect(tape)) as db:
        db.execute("BEGIN EXCLUSIVE")
        assert retape("show", tape).returncode == 0


@pytest.mark.parametrize("whole_group", [True, False])
def test_an_interrupt_that_the_agent_handles_keeps_both_files(
    tmp_path, tape, record, provider, whole_group
):
    record(tape.name, "a", "b")
    argv = [RETAPE, "record", tape, "--overwrite", "--upstream", provider.url, "--"]
    argv += [sys.executable, "-c", AGENT, "a", "!touch waiting; sleep 30"]
    process = subprocess.Popen(
        argv,
        cwd=tmp_path,
        env=clean_env(),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    eventually((tmp_path / "waiting").exists)
    (os.killpg if whole_group else os.kill)(process.pid, signal.SIGINT)
    assert "the run was interrupted" in process.communicate(timeout=60)[1]
    assert (bodies(tape), bodies(f"{tape}.new")) == (["a", "b"], ["a"])


@pytest.mark.parametrize(
    ("old", "new", "replaced"),
    [
        ("a200 b200 c200", "a200 b429 c429", False),
        ("a200 b200", "x200 y500", False),
        ("a200 b200", "a429 b200", False),
        ("a200 b429 b200", "a200 b429", False),
        ("a200 b400", "b400", False),
        ("a200 b404", "a200 b404 c404", False),
        ("a200 b200", "x429 y429 z200", False),
        ("a200 b200", "a429 a200", True),
        ("a200 b200", "x404 y200", True),
        ("a200 b404", "x200 y404", True),
        ("a401", "b401", True),
    ],
)
def test_overwrite_heeds_how_the_run_ended(tmp_path, tape, record, provider, old, new, replaced):
    for flag, steps in (("", old.split()), ("--overwrite", new.split())):
        provider.statuses = [int(step[1:]) for step in steps]
        result = record(f"{tape.name} {flag}", *(step[0] for step in steps))
    assert bodies(tape) == [step[0] for step in (new if replaced else old).split()]
    assert ("mv " in result.stderr, (tmp_path / "run.tape.new").exists()) == (not replaced,) * 2


@pytest.mark.parametrize("last", [b'data: {"error": {"message": "overloaded"}}\n\n', None])
def test_a_stream_that_broke_is_a_failure_too(tape, last):
    def broken(call):
        call.head()
        call.chunk(chat_event("a") + (last or b""))
        call.close_connection = not last or call.chunk(b"")

    def run(answer, *flags):
        with (
            Provider(answer) as provider,
            Proxy("record", tape, *flags, "--upstream", provider.url) as proxy,
            suppress(Exception),
        ):
            proxy.ask(body=chat("a"))
        return open_cassette(str(tape)).exchanges[0].response.body

    run(broken)
    assert run(None, "--append") == run(broken, "--overwrite") == b"answer 1"


@pytest.mark.parametrize(
    ("old", "again", "stored"),
    [
        ([401], [200], [200]),
        ([429, 429], [429, 200], [429, 200]),
        ([401], [400], [400]),
        ([404], [503], [404, 503]),
        ([429, 200], [], [429, 200]),
    ],
)
def test_append_asks_again_where_every_recording_failed(tape, record, provider, old, again, stored):
    provider.statuses = [*old, *again]
    record(tape.name, *"a" * len(old))
    record(f"{tape.name} --append", *"a" * len(again or old))
    assert len(provider.calls) == len(old) + len(again)
    assert [status for (status,) in query(tape, "SELECT status FROM exchanges")] == stored


def test_a_shorter_run_of_a_command_that_reads_ctrl_c_itself_keeps_both(
    tmp_path, tape, record, provider
):
    record(tape.name, "a", "b")
    argv = [RETAPE, "record", tape, "--overwrite", "--upstream", provider.url, "--"]
    argv += [sys.executable, "-c", AGENT, "a", "!stty raw; sleep 0.5; touch waiting; head -c1"]
    keyboard, terminal = os.openpty()
    process = subprocess.Popen(argv, cwd=tmp_path, env=clean_env(), stdin=terminal)
    eventually((tmp_path / "waiting").exists)
    os.write(keyboard, b"\x03")
    assert process.wait(60) == 0
    assert (bodies(tape), bodies(f"{tape}.new")) == (["a", "b"], ["a"])


def test_a_failed_run_puts_back_a_cassette_that_git_reverted(tmp_path, tape, record):
    record(tape.name, "a")
    git(tmp_path, "add run.tape")
    record(f"{tape.name} --append", "b")
    record(f"{tape.name} --overwrite", "x", "!git checkout run.tape", "!false")
    assert (bodies(tape), bodies(f"{tape}.new")) == (["a", "b"], ["x"])


def test_a_file_that_git_restored_during_a_killed_run_is_read_alone(
    tmp_path, tape, record, provider
):
    record(tape.name, "old")
    git(tmp_path, "add run.tape")
    killed(tape, provider, "a", lambda: git(tmp_path, "checkout run.tape"), "b")
    assert (bodies(tape), bodies(f"{tape}.new")) == (["old"], ["old", "a", "b"])


def test_a_cassette_that_is_mounted_by_itself_can_be_added_to(tmp_path, tape, record, provider):
    alone = ["unshare", "--user", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"]).returncode:
        pytest.skip("cannot make a mount namespace")
    record(tape.name, "old")
    argv = [RETAPE, "record", "in.tape", "--append", "--upstream", provider.url, "--"]
    script = 'touch in.tape && mount --bind run.tape in.tape && exec "$@"'
    argv = [*alone, "sh", "-c", script, "-", *argv, sys.executable, "-c", AGENT, "a", "old", "b"]
    subprocess.run(argv, cwd=tmp_path, env=clean_env(), check=True)
    assert bodies(tape) == ["old", "a", "b"]
