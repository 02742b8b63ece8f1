"""A session on its own, with a client that is no socket."""

import json

from support import CHAT, chat

from retape.proxy.outcome import ProblemKind
from retape.proxy.pipeline import own_error
from retape.proxy.routes import recording_routes
from retape.proxy.session import Session
from retape.proxy.setup import Faults, Live, Replay, Setup
from retape.wire.http.exchange import Ending, Request

MOCK = Live(recording_routes(["mock"], {}))


class MemoryClient:
    status, size, ending, body = 0, 0, None, b""

    async def send(self, response):
        self.status, self.body, self.ending = response.status, response.body, Ending.FINISHED

    async def start(self, status, headers):
        self.status = status

    async def write(self, chunk):
        self.body += chunk

    async def end(self, ending):
        self.ending = ending


async def ask(session, text):
    client = MemoryClient()
    await session.handle(Request("POST", CHAT, [], json.dumps(chat(text)).encode()), client)
    return client


async def test_what_the_mock_answered_replays_and_each_problem_has_its_kind():
    recording = Session(Setup(MOCK, keep=True, environ={}))
    first, _ = await ask(recording, "one"), await ask(recording, "two")
    assert (await recording.close(succeeded=True)).origins == {"mock": 2}

    mode = Replay([recording.cassette()], strict=True)
    replay = Session(Setup(mode, faults=Faults(["500,on=9"]), environ={}))
    assert (await ask(replay, "one")).body == first.body
    assert (await ask(replay, "three")).status == 400
    outcome = await replay.close(succeeded=True)
    kinds = [problem.kind for problem in outcome.problems]
    assert kinds == [ProblemKind.MISS, ProblemKind.UNFIRED_FAULT, ProblemKind.STRICT]
    assert (outcome.unfired, outcome.origins) == (["500,on=9"], {"replayed": 1, "missed": 1})


async def test_only_the_answers_of_the_inner_stage_are_recorded():
    def refusing(word, status):
        async def stage(source, call, sink):
            if word in call.request.body:
                await sink.send(own_error(call.request, status, "no"))
            else:
                await source(call, sink)

        return stage

    setup = Setup(MOCK, keep=True, environ={})
    session = Session(setup, outer=refusing(b"outer", 401), inner=refusing(b"inner", 402))
    statuses = [(await ask(session, text)).status for text in ("outer", "inner", "neither")]
    await session.close(succeeded=True)
    assert statuses == [401, 402, 200]
    assert [each.response.status for each in session.cassette().exchanges] == [402, 200]
