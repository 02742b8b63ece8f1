"""`--copy`: each run has a folder of its own, and the user's stays as it was."""

import asyncio
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import RETAPE, ROOT, clean_env, eventually, retape

from retape.errors import RetapeError
from retape.harness.sweep import copies

AGENT = [sys.executable, str(ROOT / "tests/support/till_agent.py")]
GIT = "git -c user.name=a -c user.email=a@example.com"


def shell(script, folder):
    done = subprocess.run(
        script, shell=True, cwd=folder, env=clean_env(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def in_copy(folder, script):
    async def run():
        async with copies.WorkingFolder(folder, pytest.fail).copy() as copy:
            return copy, shell(script, copy.folder)

    copy, printed = asyncio.run(run())
    assert not copy.root.parent.exists()
    return printed.replace(str(copy.root), "COPY")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "my project").mkdir()
    return tmp_path / "my project"


@pytest.mark.parametrize("start", ["my project", "my project/src", "linked"])
def test_git_in_a_copy_changes_no_repository(project, tmp_path, start):
    shell(f"mkdir src; echo 1 > src/a; git init -q; git add .; {GIT} commit -qm first", project)
    shell("git worktree add -q ../linked", project)
    (tmp_path / start / "new").touch()
    before = contents(tmp_path)
    script = f"git status -s; git add -A; {GIT} commit -qm second; git branch -q b; git gc -q"
    printed = in_copy(
        tmp_path / start, f"{script}; git log --format=%s; git rev-parse --show-toplevel"
    )
    assert printed == "?? new\nsecond\nfirst\nCOPY\n"
    assert contents(tmp_path) == before


def test_no_link_leads_back_and_special_files_are_left_out(project, tmp_path, monkeypatch):
    (project / "data").write_text("old\n")
    (tmp_path / "outside").write_text("outside\n")
    (tmp_path / "alias").symlink_to(project)
    links = {"a": project / "data", "b": "data", "c": "../my project/data", "d": "../alias/data"}
    for name, target in (links | {"out": "../outside", "loop": "loop", "up": "."}).items():
        (project / name).symlink_to(target)
    os.mkfifo(project / "pipe")
    monkeypatch.chdir(project)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
        script = (
            "for n in a b c d; do echo $n >> $n; done; cat data out; test ! -e pipe -a ! -e socket"
        )
        assert in_copy(project, script).split() == ["old", "a", "b", "c", "d", "outside"]
    assert (project / "data").read_text() == "old\n"


def test_an_environment_runs_the_copys_code_and_takes_new_packages(tmp_path):
    shell(f"{sys.executable} -m venv --without-pip .venv; mkdir -p src node_modules/@a/b", tmp_path)
    [packages] = tmp_path.glob(".venv/lib/*/site-packages")
    (packages / "own.pth").write_text(f"{tmp_path}/src\n")
    (packages / "installed").mkdir()
    for module in (tmp_path / "src/own.py", packages / "installed/__init__.py"):
        module.touch()
    tool = tmp_path / ".venv/bin/tool"
    code = "import own, installed, sys; print(own.__file__, sys.prefix)"
    tool.write_text(f"#!{tmp_path}/.venv/bin/python -B\n{code}")
    tool.chmod(0o755)
    before = contents(tmp_path)
    script = ".venv/bin/tool; mkdir node_modules/@a/c; rm -r .venv node_modules"
    assert in_copy(tmp_path, script) == "COPY/src/own.py COPY/.venv\n"
    assert contents(tmp_path) == before


def test_a_huge_folder_is_refused(project, monkeypatch):
    with open(project / "sparse", "wb") as file:
        file.truncate(copies.COPY_BYTES + 1)
    with pytest.raises(RetapeError, match=r"too large to copy.*--no-copy"):
        copies.WorkingFolder(project, pytest.fail)


def test_absolute_paths_move_to_the_copy_and_so_does_the_reproduction(project):
    command = [*AGENT, "names-folder", "restarts"]
    retape("record", "../a.tape", "--upstream", "mock", "--", *command, cwd=project)
    before, log = contents(project), shlex.quote(str(project / "paid.log"))
    flags = ["--copy", "--jobs", 2, "--fault", "500", "--fault", "500@after-tool"]
    flags += ["--reset", f"rm {log}", "--check", 'test "$(wc -l < "$LOG")" = 1']
    env = {"LOG": str(project / "paid.log")}
    done = retape(
        "sweep", "../a.tape", "--format=json", *flags, "--", *command, cwd=project, env=env
    )
    report = json.loads(done.stdout or "{}")
    assert [run["verdict"] for run in report.get("runs", ())] == ["recovered", "unsafe"], (
        done.stderr
    )
    assert [cause["rule"] for cause in report["causes"]] == ["call-run-twice", "check-failed"]
    again = retape(*shlex.split(report["causes"][0]["reproduce"])[1:], cwd=project, env=env)
    assert again.stdout.startswith("UNSAFE: refund ran twice")
    assert (contents(project), "changed" in done.stderr) == (before, False)


def test_a_coding_agent_gets_a_copy_unless_told_not_to(project, tmp_path):
    program = tmp_path / "aider"
    program.write_text(f"#!/bin/sh\nexec {shlex.join(AGENT)}\n")
    program.chmod(0o755)
    retape("record", "a.tape", "--upstream", "mock", "--", *AGENT, cwd=tmp_path)
    for flags, kept in (([], []), (["--no-copy"], ["paid.log"])):
        done = retape("sweep", "../a.tape", "--fault=400", *flags, "--", "../aider", cwd=project)
        assert (done.returncode, os.listdir(project)) == (0, kept), done.stderr


def test_a_write_to_the_original_is_warned_of(project):
    (project / "agent.sh").write_text(f"touch {shlex.quote(str(project))}/leak")
    done = retape(
        "sweep", ROOT / "cassettes/refund.tape", "--copy", "--", "sh", "agent.sh", cwd=project
    )
    assert f"{project} changed while the agent ran in a copy" in done.stderr


def test_ctrl_c_removes_the_copy(project, tmp_path):
    note = tmp_path / "where"
    command = ["sh", "-c", f"mkdir d; touch d/f; chmod 500 d; pwd > {note}; sleep 60"]
    argv = [RETAPE, "sweep", ROOT / "cassettes/refund.tape", "--copy", "--", *command]
    with subprocess.Popen(argv, cwd=project, env=clean_env()) as process:
        copy = Path(eventually(lambda: note.exists() and note.read_text().strip()))
        assert (copy / "d/f").exists()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 128 + signal.SIGINT
    assert not copy.parent.exists()
