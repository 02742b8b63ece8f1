"""A replayed call acts on the replay's folder, and its echo still matches."""

import json
import random
import subprocess
from dataclasses import replace

import pytest
from support import CHAT, DONE, Proxy, chat
from support.agent_requests import AGENTS, HERE, THERE, codex, gemini_cli, opencode_chat, post

from retape.replay.match.folders import UnsafeFolder, relocated
from retape.replay.match.keys import Matcher
from retape.store.cassette import Cassette
from retape.store.tape.writer import save_cassette
from retape.wire.http.exchange import Exchange, Response
from retape.wire.neutral.model import Stop, Text, ToolCall, ToolKind, Turn
from retape.wire.reader import read_request, read_response
from retape.wire.writer import write_response

matcher = Matcher()
ODD = replace(THERE, cwd='/Users/Zoë Ng/"q"\\店')


def answer(request, *parts, stream=True):
    conversation = replace(read_request(request), stream=stream)
    return write_response(request, conversation, Turn(list(parts), Stop.TOOL_CALL))


def shell(command):
    return ToolCall("c", "bash", json.dumps({"cmd": command}))


def replayed(response, recorded, live):
    moved = relocated(response, lambda: recorded, live, matcher.normalise(live), matcher)
    return read_response(live, moved).turn


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(("old", "new"), [(HERE, THERE), (HERE, ODD), (ODD, HERE)])
def test_the_call_moves_the_text_stays_and_the_echo_matches(agent, stream, old, new):
    template = "cd '{0}' &&\n'{0}/run' >'{0}/log'; ls {1}2 {1}.bak /mnt{1} /home/ann/x"
    command, said = template.format(old.cwd, old.cwd), f"I will work in {old.cwd}."
    response = answer(agent(old), Text(said), shell(command), stream=stream)
    turn = replayed(response, agent(old), agent(new))
    moved = json.loads(turn.tool_calls[0].arguments)["cmd"]
    assert moved == template.format(new.cwd, old.cwd)
    assert turn.text == said
    echoes = agent(old, command=command, said=said), agent(new, command=moved, said=turn.text)
    assert matcher.key(echoes[0]) == matcher.key(echoes[1])


def test_a_path_moves_wherever_the_stream_splits_it():
    text = json.dumps({"cmd": f"cat '{HERE.cwd}/é'"}).replace("/", "\\/")
    for cut in range(1, len(text)):
        calls = [{"id": "c", "function": {"name": "bash", "arguments": text[:cut]}}]
        calls.append({"function": {"arguments": text[cut:]}})
        events = [{"choices": [{"delta": {"tool_calls": [c | {"index": 0}]}}]} for c in calls]
        body = b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in events) + DONE
        response = Response(200, [("content-type", "text/event-stream")], body)
        turn = replayed(response, opencode_chat(HERE), opencode_chat(ODD))
        assert json.loads(turn.tool_calls[0].arguments) == {"cmd": f"cat '{ODD.cwd}/é'"}


@pytest.mark.parametrize("agent", [codex, gemini_cli])
def test_any_command_echoes_as_a_match(agent):
    chance = random.Random(6)
    words = [HERE.cwd, HERE.cwd, HERE.home, HERE.tmp, "/home/ann/.codex", "/home/ann/.gemini"]
    words += ["file://", "/x", ".", "é", " ", " ", "\n", "\\n", '"', "<", ">", "-I", ":", "⟦", "⟧"]
    for _ in range(300):
        command = "".join(chance.choices(words, k=5))
        turn = replayed(answer(agent(HERE), shell(command)), agent(HERE), agent(THERE))
        echo = agent(THERE, command=json.loads(turn.tool_calls[0].arguments)["cmd"])
        assert matcher.key(echo) == matcher.key(agent(HERE, command=command)), command


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        (ToolKind.CUSTOM, "*** Add File: /home/ann/shop/a\n", '*** Add File: /x "y/a\n'),
        (ToolKind.FUNCTION, '{"/home/ann/shop":1.10}', '{"/x \\"y":1.10}'),
        (ToolKind.FUNCTION, '{"a":"file:///home/ann/shop"}', '{"a":"file:///x%20%22y"}'),
        (ToolKind.CUSTOM, "cat /home/ann/.codex/s.md", "cat /home/runner/.codex/s.md"),
    ],
)
def test_each_kind_of_argument_keeps_its_own_escaping(kind, before, after):
    response = answer(codex(HERE), ToolCall("c", "tool", before, kind))
    turn = replayed(response, codex(HERE), codex(replace(THERE, cwd='/x "y')))
    assert turn.tool_calls[0].arguments == after


@pytest.mark.parametrize(("old", "new"), [("/", "/work"), ("/work", "/"), ("/work", "/work")])
def test_nothing_moves_from_or_to_slash_or_to_the_same_place(old, new):
    recorded, live = codex(replace(HERE, cwd=old)), codex(replace(HERE, cwd=new))
    response = answer(recorded, shell("rm -r / /work/* /etc"))
    assert relocated(response, lambda: recorded, live, matcher.normalise(live), matcher) is response


def test_a_request_with_no_folder_never_reads_the_recording():
    live, response = post(CHAT, chat(HERE.cwd)), Response(200)
    assert relocated(response, pytest.fail, live, matcher.normalise(live), matcher) is response


def moved_to(folder, arguments, kind=ToolKind.FUNCTION):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    response = answer(codex(HERE), ToolCall("c", "tool", text.replace("CWD", HERE.cwd), kind))
    return (
        replayed(response, codex(HERE), codex(replace(THERE, cwd=folder))).tool_calls[0].arguments
    )


@pytest.mark.parametrize(
    "name", ["shop copy", "shop;touch x", "shop$(touch x)", "shop*", "shop'\""]
)
@pytest.mark.parametrize(
    "command",
    [
        "rm -rf CWD/build",
        "rm -rf 'CWD'/build",
        'cd "CWD" && rm -r build',
        "find CWD/build -delete 2>&1 | sort",
        "find CWD/build -maxdepth 0 | xargs rm -r",
        "sh -c 'rm -rf CWD/build'",
        "D=CWD; rm -rf $D/build",
        "echo 'CWD/build' > list; rm -rf $(cat list)",
        "cd CWD && rm -rf $PWD/build",
        "find CWD/build -maxdepth 0 > list; xargs rm -r < list",
        "sh <<EOF\nrm -rf CWD/build\nEOF",
    ],
)
def test_a_real_shell_acts_on_the_new_folder_alone_or_never_gets_the_call(tmp_path, name, command):
    for folder in ("shop", "shop2", name):
        (tmp_path / folder / "build").mkdir(parents=True)
    before = set(tmp_path.rglob("*"))
    try:
        moved = json.loads(moved_to(str(tmp_path / name), {"cmd": command}))["cmd"]
    except UnsafeFolder as refusal:
        assert "cannot be quoted safely" in str(refusal)
        assert not command.startswith(("rm -rf CWD", "find CWD/build -delete"))
        return
    subprocess.run(["sh", "-c", moved], cwd=tmp_path, check=True)
    assert before ^ set(tmp_path.rglob("*")) == {tmp_path / name / "build"}
    echo = codex(replace(THERE, cwd=str(tmp_path / name)), command=moved)
    assert matcher.key(echo) == matcher.key(codex(HERE, command=command.replace("CWD", HERE.cwd)))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"cmd": "ls CWD/a && npm test"}, {"cmd": "ls /a\\ b/a && npm test"}),
        ({"cmd": "cat >CWD/a <<E\n$x\nE"}, {"cmd": "cat >/a\\ b/a <<E\n$x\nE"}),
        ({"command": ["bash", "-lc", "ls CWD"]}, {"command": ["bash", "-lc", "ls /a\\ b"]}),
        ({"command": ["ls", "CWD"]}, {"command": ["ls", "/a b"]}),
        ({"file_path": "CWD/x y", "to": "CWD/z"}, {"file_path": "/a b/x y", "to": "/a b/z"}),
        ({"file_path": "a.sh", "content": "rm -rf CWD/build"}, None),
        ({"run": "CWD/clean.sh"}, None),
        ({"path": "Makefile", "lines": ["CWD/clean.sh"]}, None),
        ({"command": ["sh", "-c", "rm -rf $1", "sh", "CWD/build"]}, None),
        ({"command": ["ssh", "h", "rm", "-rf", "CWD/b"]}, None),
        ({"cmd": "sort --compress-program=CWD/x"}, None),
        ({"command": ["python", "-c", "CWD"]}, None),
        ({"cmd": "sed 's|x|CWD|' a"}, None),
    ],
)
def test_each_place_gets_its_own_quoting_or_a_refusal(before, after):
    if after:
        assert json.loads(moved_to("/a b", before)) == after
    else:
        with pytest.raises(UnsafeFolder, match="cannot be quoted safely"):
            moved_to("/a b", before)


def test_a_script_is_understood_only_where_it_passes_a_command():
    script = 'await tools.exec_command({cmd: "ls CWD", workdir: "CWD"})'
    moved = 'await tools.exec_command({cmd: "ls /a\\\\ b", workdir: "/a b"})'
    assert moved_to("/a b", script, ToolKind.CUSTOM) == moved
    for script in ('const d = "CWD"; run(`rm -rf ${d}`)', "run('rm -rf CWD')"):
        with pytest.raises(UnsafeFolder):
            moved_to("/a b", script, ToolKind.CUSTOM)


def test_a_refusal_reaches_the_agent_as_an_error_and_fails_the_run(tape):
    recorded, live = codex(HERE), codex(replace(THERE, cwd="/a b"))
    call = answer(recorded, shell(f"sh -c 'rm -rf {HERE.cwd}/build'"))
    save_cassette(tape, Cassette("", [Exchange(recorded, call)]), overwrite=False)
    with Proxy("replay", tape) as proxy:
        response = proxy.ask("/v1/responses", live.body)
        assert (response.status, b"output" in response.body, proxy.stop()) == (400, False, 1)
    assert "cannot be quoted safely" in proxy.stderr
