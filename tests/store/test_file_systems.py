"""Recording where the file system has no locks, no shared memory or no room."""

import shutil
import subprocess
import sys

import pytest
from support import RETAPE, clean_env, query, retape

AGENT = """
import json, os, sys, urllib.request as u
for text in sys.argv[1:]:
    text = os.urandom(300_000).hex() if text == "large" else text
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]})
    u.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode()).read()
"""
# The C library answers as it does on a network file system that lacks both.
NO_LOCKS = """
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
long syscall(long, ...);
int flock(int file, int how) { errno = ENOLCK; return -1; }
int fcntl64(int file, int what, long value) {
    if (what != F_GETLK && what != F_SETLK && what != F_SETLKW)
        return syscall(SYS_fcntl, file, what, value);
    errno = ENOLCK;
    return -1;
}
long mmap64(long at, long size, int access, int flags, int file, long offset) {
    if (file < 0 || !(flags & MAP_SHARED))
        return syscall(SYS_mmap, at, size, access, flags, file, offset);
    errno = ENODEV;
    return -1;
}
int fcntl(int, int, long) __attribute__((alias("fcntl64")));
long mmap(long, long, int, int, int, long) __attribute__((alias("mmap64")));
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def agent(*texts):
    return "--", sys.executable, "-c", AGENT, *texts


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_recording_and_replay_need_no_locks_or_shared_memory(tape):
    library = tape.with_name("no_locks.so")
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=NO_LOCKS, text=True, check=True)
    env = {"LD_PRELOAD": str(library)}
    plain = [
        sys.executable,
        "-c",
        "import sqlite3; sqlite3.connect('x').execute('CREATE TABLE t(a)')",
    ]
    assert subprocess.run(plain, cwd=tape.parent, env=env, capture_output=True).returncode == 1

    record = "record", tape, "--append", "--upstream", "mock"
    for run in ((*record, *agent("a")), (*record, *agent("a", "b"))):
        assert retape(*run, env=env).returncode == 0
    assert retape("replay", tape, "--strict", *agent("a", "b"), env=env).returncode == 0


@pytest.mark.parametrize("mode", ["--append", "--overwrite"])
def test_a_full_disk_leaves_the_old_cassette_readable_alone(tmp_path, tape, mode):
    namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mkdir -p small && mount -t tmpfs -o size=400k none small"
    if not shutil.which("unshare") or subprocess.run([*namespace, mount], cwd=tmp_path).returncode:
        pytest.skip("cannot mount a small file system: needs unshare and user namespaces")
    retape("record", tape, "--upstream", "mock", *agent("a", "b"))
    script = f'{mount} && cp run.tape small && "$@"; cp small/run.tape after.tape'
    command = [RETAPE, "record", "small/run.tape", mode, "--upstream", "mock", *agent("large")]
    argv = [*namespace, script, "-", *command]
    run = subprocess.run(argv, cwd=tmp_path, env=clean_env(), capture_output=True, text=True)
    assert "error: cannot write small/run.tape: No space left on device" in run.stderr
    assert query(tmp_path / "after.tape", "SELECT count(*) FROM exchanges") == [(2,)]
