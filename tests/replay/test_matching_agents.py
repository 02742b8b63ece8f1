"""The default rule: what agents label may vary, and nothing else."""

import json
from dataclasses import replace

import pytest
from support import SHARED, Proxy, chat, logged_exchanges, needs_shared
from support.agent_requests import (
    AGENTS,
    GEMINI,
    HERE,
    THERE,
    Machine,
    codex,
    gemini_cli,
    opencode_chat,
    post,
    qwen_code,
)

from retape.replay.match.keys import Matcher
from retape.wire.json.selectors import Selector

key = Matcher().key
every_agent = pytest.mark.parametrize("agent", AGENTS)
every_pair = pytest.mark.parametrize("name", ["codex", "gemini", "opencode"])
MACHINES = [
    THERE,
    Machine("/Users/Zoë Ng/R&D (new)/店", "/Users/Zoë Ng", "/tmp/a b"),
    Machine('/srv/a"b\\c', "/home/x", "/t"),
    Machine("/home/bo", "/home/bo"),
    Machine("/work", "/work/home", "/work/tmp"),
    Machine("/tmp", "/root", "/tmp"),
    Machine("/app", "/root", "/tmp"),
    Machine("/root", "/root", "/root"),
    Machine("/home/ann/shop/web", "/", "/home/ann/shop"),
]


@every_agent
@pytest.mark.parametrize("other", MACHINES, ids=lambda machine: machine.cwd)
def test_the_same_work_matches_on_any_machine(agent, other):
    def request(on):
        listing = json.dumps({"files": f"\n{on.cwd}/a"})
        return agent(on, f"Read {on.cwd}.", f"cd '{on.cwd}' &&\n{on.cwd}/run", listing)

    assert key(request(HERE)) == key(request(other))


@every_agent
def test_a_working_folder_of_slash_matches_and_hides_no_path(agent):
    top = replace(THERE, cwd="/")
    assert key(agent(top, "Read /etc")) == key(agent(HERE, "Read /etc"))
    assert key(agent(top, "Read /etc")) != key(agent(HERE, f"Read {HERE.cwd}/etc"))


@every_agent
def test_what_replay_does_not_rewrite_still_matches_when_it_is_echoed(agent):
    echoed = {"said": f"I will edit {HERE.cwd}/a.", "command": f"ls {HERE.cwd}2 {HERE.tmp} /tmp/x"}
    assert key(agent(HERE, **echoed)) == key(agent(replace(THERE, tmp="/tmp"), **echoed))


@pytest.mark.parametrize("agent", [codex, gemini_cli])
def test_home_may_vary_in_a_result(agent):
    assert len({key(agent(on, result=on.at("home", ".cache"))) for on in (HERE, THERE)}) == 1


@every_agent
@pytest.mark.parametrize("part", ["prompt", "command", "result", "said"])
@pytest.mark.parametrize(
    "text",
    [
        "<env>\n  Working directory: /a{0}\n  Today's date: Sat Jan 0{0} 2027\n</env>",
        "<environment_context>\n<current_date>2027-01-0{0}</current_date>\n</environment_context>",
        "<session_context>\nThis is the Gemini CLI.\nToday's date is {0} (formatted according to "
        "the user's locale)",
        "Chunk ID: abc{0}\nWall time: 0.{0} seconds\n",
        '{{"chunk_id":"a{0}","wall_time_seconds":0.1,"output":""}}',
        "x\nProcess Group PGID: {0}",
        "<permissions instructions>\nThe writable root is `/a{0}`.",
        "# AGENTS.md instructions for /a{0}\n\n<INSTRUCTIONS>",
        "Use `/a{0}/opencode` for temporary work",
        "2027-01-0{0} 123e4567-e89b-12d3-a456-42661417400{0}",
    ],
)
def test_a_label_counts_for_nothing_out_of_its_place(agent, part, text):
    assert key(agent(HERE, **{part: text.format(1)})) != key(agent(HERE, **{part: text.format(2)}))


@pytest.mark.parametrize(
    "text", ["Wall time: 0.{} seconds\n", "Chunk ID: {}\nWall time: 1 seconds\nOutput:\n"]
)
def test_an_agents_labels_do_not_apply_to_another_client(text):
    def request(number):
        output = {"type": "function_call_output", "call_id": "c", "output": text.format(number)}
        return post("/v1/responses", {"input": [output]})

    assert key(request(1)) != key(request(2))


def test_a_process_group_is_masked_for_the_shell_tool_alone():
    def request(on):
        sent = gemini_cli(on)
        return replace(sent, body=sent.body.replace(b'"run_shell_command"', b'"read_file"'))

    assert key(request(HERE)) != key(request(THERE))


@every_agent
@pytest.mark.parametrize("text", ["{}2", "{}.bak", "{}-old", "{}é", "/mnt{}", "${{X}}{}", "..{}"])
def test_a_longer_name_is_another_folder(agent, text):
    one, other = replace(HERE, cwd="/srv/one"), replace(HERE, cwd="/srv/two")
    assert key(agent(one, text.format(one.cwd))) != key(agent(other, text.format(other.cwd)))


@every_agent
def test_no_request_can_spell_a_placeholder(agent):
    texts = [HERE.cwd, HERE.home, "⟦cwd⟧", "⟦⟧cwd⟧", "⟦home⟧", "⟦⟦cwd⟧", f"⟦{HERE.cwd}"]
    assert len({key(agent(HERE, text)) for text in texts}) == len(texts)


def test_instructions_for_another_folder_miss():
    sent, label = codex(HERE), b"instructions for /"
    assert key(sent) != key(replace(sent, body=sent.body.replace(label, label + b"other/")))


def test_another_writable_folder_misses():
    sent = codex(HERE)
    assert key(sent) != key(replace(sent, body=sent.body.replace(b"`/tmp`", b"`/tmp`, `/etc`")))


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/responses"])
@pytest.mark.parametrize("name", ["user", "safety_identifier", "prompt_cache_key"])
def test_openai_bookkeeping_may_vary_at_the_top_alone(path, name):
    assert key(post(path, chat("a", **{name: "x"}))) == key(post(path, chat("a")))
    nested = [chat("a", metadata={name: value}) for value in "xy"]
    assert key(post(path, nested[0])) != key(post(path, nested[1]))
    assert key(post("/accounts", {name: "x"})) != key(post("/accounts", {name: "y"}))


def test_anthropics_user_id_may_vary_or_be_absent():
    def with_(**members):
        return key(post("/v1/messages", chat("a", **members)))

    assert with_(metadata={"user_id": "a"}) == with_(metadata={"user_id": "b"}) == with_()
    assert with_(metadata={"user_id": "a", "team": 1}) != with_()


@pytest.mark.parametrize("item", [{"type": "item_reference"}, {}, {"type": "reasoning"}])
def test_an_id_that_stands_for_stored_content_counts(item):
    one, other = (post("/v1/responses", {"input": [item | {"id": name}]}) for name in "ab")
    assert key(one) != key(other)


def test_gemini_call_ids_count_by_their_pairing():
    def with_(calls, results):
        parts = [{"functionCall": {"id": name}} for name in calls]
        parts += [{"functionResponse": {"id": name}} for name in results]
        return key(post(GEMINI, {"contents": [{"parts": parts}]}))

    assert with_("ab", "ab") == with_("xy", "xy")
    assert len({with_("ab", "ab"), with_("ab", "ba"), with_("aa", "aa"), with_("ab", "ac")}) == 4


def runs(name):
    return [logged_exchanges(SHARED / f"drift/{name}-run{number}.jsonl") for number in (1, 2)]


@needs_shared
@every_pair
def test_a_real_run_replays_from_the_other_runs_recording(name):
    first, second = runs(name)
    with Proxy("replay", SHARED / f"drift/{name}-run1.jsonl", "--strict") as proxy:
        for recorded, sent in zip(first, second, strict=True):
            path = sent.request.url.removeprefix("https://api.example.test")
            assert proxy.ask(path, sent.request.body).body == recorded.response.body
        assert proxy.stop() == 0


@needs_shared
@every_pair
def test_an_edit_to_any_text_of_a_real_request_misses(name):
    request = runs(name)[0][-1].request
    body, unchanged = json.loads(request.body), key(request)
    free = {"client_metadata..*", "..internal_chat_message_metadata_passthrough..*"}
    free |= {"input[*].id", "prompt_cache_key"}
    dropped = {(id(holder), at) for path in free for holder, at in Selector(path).slots(body)}
    edits = 0
    for holder, at in Selector("..*").slots(body):
        if isinstance(text := holder[at], str) and (id(holder), at) not in dropped:
            for holder[at] in (f"x{text}", f"{text}x"):
                assert key(replace(request, body=json.dumps(body).encode())) != unchanged, text
                edits += 1
            holder[at] = text
    assert edits > 200


@pytest.mark.parametrize("agent", [gemini_cli, qwen_code])
@pytest.mark.parametrize(
    ("listing", "other", "matches"),
    [
        ("└───a.txt", "├───a.txt\n└───fix.tape", True),
        ("├───a.txt\n└───.fix.tape.work/\n    └───log", "├───a.txt\n└───fix.tape.txt", True),
        ("├───a.txt\n├───b.txt\n└───...", "├───a.tape\n├───a.txt\n└───...", True),
        ("└───a.txt", "├───a.txt\n└───tape.py", False),
        ("└───a.txt", "├───a.txt\n└───...", False),
    ],
)
def test_a_listing_counts_but_for_what_a_cassette_does_to_it(agent, listing, other, matches):
    here, there = replace(HERE, listing=listing), replace(THERE, listing=other)
    assert (key(agent(here)) == key(agent(there))) is matches


def test_a_stand_in_for_home_matches_a_recording_that_had_none():
    stand_in = replace(THERE, home=f"/tmp/retape-agents-k3_x/for{THERE.home}")
    assert key(gemini_cli(HERE, result=HERE.at("home", ".cache"))) == key(
        gemini_cli(stand_in, result=THERE.at("home", ".cache"))
    )


def test_gemini_cli_may_list_its_skills_in_any_order_from_any_installation():
    def request(folder, *names):
        body = json.loads(gemini_cli(HERE).body)
        places = (
            f"<skill>{n}<location>{folder}/builtin/{n}/SKILL.md</location></skill>" for n in names
        )
        listed = f"<available_skills>\n{''.join(places)}</available_skills>"
        body["systemInstruction"]["parts"][0]["text"] += listed
        schema = {"properties": {"name": {"enum": names}}}
        tool = {
            "description": f"By name (Available: {str(names)[1:]}",
            "parametersJsonSchema": schema,
        }
        body["tools"] = [{"functionDeclarations": [{"name": "activate_skill", **tool}]}]
        return key(post(GEMINI, body))

    assert request("/usr/lib/cli", "a", "b") == request("/opt/cli", "b", "a")
    assert request("/usr/lib/cli", "a", "b") != request("/usr/lib/cli", "a", "c")


def test_opencode_outside_git_names_a_file_without_its_first_slash():
    def patched(on, name):
        result = f"Success. Updated the following files:\nM {on.cwd[1:]}/{name}"
        return key(opencode_chat(on, result=result))

    assert patched(HERE, "a.py") == patched(THERE, "a.py") != patched(THERE, "b.py")
