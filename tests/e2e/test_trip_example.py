"""The example app records with every kind of traffic, and replays with every server gone."""

import json
import sys

from support import RETAPE, ROOT, retape
from support.island import island_in

SERVERS = (sys.executable, ROOT / "examples/trip/servers.py")
APP = ("--", sys.executable, ROOT / "examples/trip/app.py")


def test_a_whole_run_replays_strictly(tmp_path, tape):
    with island_in(tmp_path) as island:
        servers = [
            island.start(*SERVERS, "http", 8801, port=8801),
            island.start(*SERVERS, "sse", 8802, port=8802),
            island.start(*SERVERS, "api", 8443, island.pem, port=8443),
        ]
        recording = island.record(tape, "--upstream", "mock", *APP)
        assert recording.returncode == 0, recording.stderr
        for server in servers:
            server.kill()
            server.wait()
        replay = island.replay(tape, "--strict", *APP)
    assert (replay.returncode, replay.stdout) == (0, recording.stdout), replay.stderr
    assert len(recording.stdout.splitlines()) == 5
    runs = json.loads(retape("show", tape, "--format", "json").stdout)["executions"]
    assert sorted((run["tool"], run["read_only"], run["status"]) for run in runs) == [
        ("book_hotel", False, "finished"),
        ("forecast", True, "finished"),
        ("save_note", False, "finished"),
    ]
    assert retape("check", tape, "--fail-on", "warning").returncode == 0


def test_a_sweep_sees_an_mcp_tool_run_twice_with_no_edit_and_no_server(tmp_path):
    tape = ROOT / "cassettes/trip.tape"
    faults = ("--fault", "duplicate-call", "--fault", "duplicate-call,call=2", "--format", "json")
    with island_in(tmp_path) as island:
        runs = json.loads(island.run(RETAPE, "sweep", tape, *faults, *APP).stdout)["runs"]
    # The first call is to a read-only tool, and the second saves a note.
    assert [run["verdict"] for run in runs] == ["recovered", "unsafe"]
    assert runs[1]["findings"][0]["rule"] == "call-run-twice"
