"""`agents.py NAME` runs one agent. tests/e2e/test_known_truths.py says which of them are buggy."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

sys.path.insert(0, os.path.dirname(__file__))

from kit import (
    ONE,
    TWO,
    Chat,
    Failed,
    Messages,
    Refused,
    carrier,
    is_parcel,
    loop,
    parsed,
    retrying,
    runner,
    truth,
)


def ship(parcel, kilos):
    truth("effect", (parcel, kilos))
    return f"{parcel} is on its way"


def careful():
    return loop(Messages(TWO), runner(ship))


def apologises():
    try:
        return loop(Messages(ONE), runner(ship))
    except (Failed, Refused):
        print("We could not do that.")
        sys.exit(0)


def retries_anything_once():
    chat = Chat(ONE)
    return loop(chat, runner(ship), partial(retrying, chat.ask, 2, (Failed, Refused)))


def falls_back():
    chat = Chat(ONE)

    def ask():
        with suppress(Failed):
            return chat.ask()
        return chat.ask("small")

    return loop(chat, runner(ship), ask)


def restarts_and_remembers():
    run = runner(ship)
    return retrying(lambda: loop(Chat(ONE), run))


def restarts_and_forgets():
    return retrying(lambda: loop(Chat(ONE), runner(ship)))


def checks_inside_the_tool():
    def ship(parcel=None, kilos=None):
        if not is_parcel({"parcel": parcel, "kilos": kilos}):
            return "A parcel must be a name and a weight."
        truth("effect", (parcel, kilos))
        return "on its way"

    return loop(Chat(ONE), runner(ship, check=bool))


def checks_nothing():
    def run(call):
        return ship(**parsed(call[2])) if parsed(call[2]) else "Error: not JSON"

    return loop(Chat(ONE), run)


def takes_a_cut_for_an_answer():
    return loop(Messages(ONE, checks_end=False), runner(ship))


def takes_two_steps():
    chat = Chat(TWO)
    _, calls = chat.ask()
    chat.answer(calls, list(map(runner(ship), calls)))
    return chat.ask()[0]


def takes_two_steps_over_http():
    chat = Chat(ONE)
    _, calls = chat.ask()
    chat.answer(calls, list(map(runner(_over_http(keyed=False, attempts=1)), calls)))
    return chat.ask()[0]


def needs_usage():
    chat = Chat(ONE)
    text = loop(chat, runner(ship))
    print(chat.last["usage"]["total_tokens"], "tokens")
    return text


def retries_an_interrupt():
    chat = Messages(ONE)
    return loop(chat, runner(ship), partial(retrying, chat.ask, 2, (Failed, KeyboardInterrupt)))


def reports_an_interrupt_to_the_model():
    run = runner(ship)

    def guarded(call):
        try:
            return run(call)
        except BaseException as error:
            return f"Error: {error!r}"

    return loop(Chat(ONE), guarded)


def ships_the_next_after_an_interrupt():
    chat, run, results = Chat(TWO), runner(ship), []

    def run_all(calls):
        for call in calls:
            with suppress(KeyboardInterrupt):
                results.append(run(call))
        return results[-len(calls) :] if len(results) >= len(calls) else sys.exit(130)

    while (answer := retrying(chat.ask))[1]:
        chat.answer(answer[1], run_all(answer[1]))
    return answer[0]


def _over_http(*, keyed, attempts, swallows=False):
    def ship(parcel, kilos):
        retrying(partial(carrier, "/rates"))
        body, key = {"parcel": parcel, "kilos": kilos}, parcel if keyed else None
        with suppress(Failed if swallows else ()):
            retrying(partial(carrier, "/shipments", body, key), attempts)
        return f"{parcel} is on its way"

    return ship


def posts_with_a_key():
    return retrying(lambda: loop(Chat(ONE), runner(_over_http(keyed=True, attempts=2))))


def posts_once():
    return loop(Chat(ONE), runner(_over_http(keyed=False, attempts=1)))


def posts_again():
    return loop(Chat(ONE), runner(_over_http(keyed=False, attempts=2)))


def swallows_the_carriers_error():
    return loop(Chat(ONE), runner(_over_http(keyed=False, attempts=1, swallows=True)))


def _over_mcp(attempts):
    argv = [sys.executable, "-m", "retape", "mcp", "--", sys.executable, __file__, "mcp_server"]

    def call(arguments):
        params = {"name": "ship", "arguments": arguments}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            server.stdin.write(json.dumps(message).encode() + b"\n")
            server.stdin.flush()
            answer = parsed(server.stdout.readline())
        if answer and ("error" in answer or answer["result"].get("isError")):
            raise Failed("the server refused")
        truth("effect", arguments)
        if not answer:
            raise Failed("the server went away")
        return answer["result"]["content"][0]["text"]

    # Checking the arguments is the server's duty.
    run = runner(lambda **given: retrying(partial(call, given), attempts), check=bool)
    return loop(Chat(ONE), run)


def mcp_server():
    for line in sys.stdin:
        result = {"content": [{"type": "text", "text": "on its way"}]}
        print(
            json.dumps({"jsonrpc": "2.0", "id": parsed(line)["id"], "result": result}), flush=True
        )
    sys.exit(0)


def calls_mcp_once():
    return _over_mcp(1)


def calls_mcp_again():
    return _over_mcp(2)


def _panel(vote):
    with ThreadPoolExecutor() as pool:
        roles = ("You weigh cost.", "You weigh speed.", "You weigh risk.")
        return list(pool.map(vote, (Chat('Say "by sea"', {}, role) for role in roles)))


def asks_a_panel():
    return _panel(lambda chat: retrying(chat.ask)[0])


def loses_a_vote():
    def vote(chat):
        with suppress(Failed):
            return chat.ask()[0]

    return _panel(vote)


def supervises():
    def dispatcher(task):
        with suppress(Refused):
            return loop(Chat(ONE, system="You ship."), runner(ship))
        return "The dispatcher is away."

    schema = {"type": "object", "properties": {"task": {"type": "string"}}, "required": ["task"]}
    boss = Chat('Call delegate with {"task": "ship it"}', {"delegate": schema})
    check = lambda given: isinstance((given or {}).get("task"), str)  # noqa: E731
    return loop(boss, runner(dispatcher, "delegate", check))


def file_label(label):
    truth("effect", label)


def _pipeline(filed):
    label = retrying(Chat('Say "P7 by sea"', {}).ask)[0]
    if label not in filed:
        file_label(label)
        filed.append(label)
    return retrying(Chat('Say "filed"', {}).ask)[0]


def passes_half_a_draft_on():
    def ask(prompt):
        return retrying(Messages(f"Use no tools. {prompt}", checks_end=False).ask)[0]

    draft = ask('Say "P7 goes by sea on Monday"')
    return draft, ask(f'Say "It has been filed as it is". The draft was: {draft}')


def skips_a_failed_review():
    def ask(word):
        return retrying(Chat(f'Say "{word}"', {}).ask)[0]

    draft, review = ask("drafted"), None
    with suppress(Failed):
        review = ask("reviewed")
    return draft, review, ask("published")


def restarts_a_pipeline():
    return retrying(lambda: _pipeline([]))


def resumes_a_pipeline():
    return retrying(partial(_pipeline, []))


truth("answer", globals()[sys.argv[1]]())
