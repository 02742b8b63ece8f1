"""retape under pytest beside vcrpy and cassetter: time, and the size of the cassette."""

import subprocess
import sys
import zlib
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from programs import ENVIRONMENT, HERE, Row, free_port, print_rows, provider

PEERS = HERE / ".peers/python"
PLUGIN = "retape.api.pytest_plugin"


def pytest(folder: Path, *arguments: object, **variables: object) -> list[float]:
    """Each test's seconds, with its setup and teardown."""
    env = ENVIRONMENT | {"PYTHONPATH": f"{HERE}:{PEERS}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    env |= {name: str(value) for name, value in variables.items()}
    (folder / "pytest.ini").touch()
    argv = [sys.executable, "-m", "pytest", "-c", "pytest.ini", "--junitxml=times.xml", *arguments]
    result = subprocess.run(
        list(map(str, argv)), cwd=folder, env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr
    return [
        float(case.attrib["time"])
        for case in ElementTree.parse(folder / "times.xml").iter("testcase")
    ]


def agent(
    folder: Path, recorder: str, turns: int, port: int, runs: int
) -> tuple[Path, list[float]]:
    """Records where there is no cassette yet, and otherwise replays."""
    tape = folder / f"{recorder}-{turns}.{'tape' if recorder == 'retape' else 'yaml'}"
    mode = "none" if tape.exists() else "once"
    ours = "replay" if tape.exists() else "once"
    plugin = ["-p", PLUGIN, f"--retape-mode={ours}"] if recorder == "retape" else []
    variables = {"RECORDER": recorder, "MODE": mode, "TAPE": tape, "TURNS": turns, "RUNS": runs}
    variables |= {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1", "OPENAI_API_KEY": "none"}
    (folder / "test_case.py").write_bytes((HERE / "suite_case.py").read_bytes())
    return tape, pytest(folder, "test_case.py", *plugin, **variables)


def record(folder: Path, recorder: str, turns: int, port: int) -> Path:
    with provider(port=port):
        return agent(folder, recorder, turns, port, 1)[0]


def time_row(folder: Path, port: int) -> Row:
    cost = {}
    for recorder in ("none", "retape", "vcrpy", "cassetter"):
        if recorder != "none":
            record(folder, recorder, 50, port)
        cost[recorder] = min(agent(folder, recorder, 50, port, 9)[1]) * 1000
    sdk = cost.pop("none")
    ours = cost.pop("retape") - sdk
    peers = [
        f"{name} {ms - sdk:.0f} ms: {ours / (ms - sdk):.2f} of it" for name, ms in cost.items()
    ]
    return (
        "A pytest test of a 50-turn agent, less the SDK's time",
        f"{ours:.0f} ms",
        "; ".join(peers),
    )


def size_rows(folder: Path, port: int) -> list[Row]:
    ours, theirs = (record(folder, name, 100, port).read_bytes() for name in ("retape", "vcrpy"))
    rows = []
    # git stores a file as one zlib stream.
    for what, size in (
        ("on disk", len),
        ("as git stores it", lambda data: len(zlib.compress(data))),
    ):
        a, b = size(ours) / 1e6, size(theirs) / 1e6
        rows.append(
            (
                f"Cassette of a 100-turn conversation, {what}",
                f"{a:.2f} MB",
                f"vcrpy {b:.2f} MB: {a / b:.2f} of it",
            )
        )
    return rows


def overhead_rows(folder: Path) -> list[Row]:
    script = f"import pytest, timeit; print(timeit.timeit('import {PLUGIN}', number=1))"
    load = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5))
    test = "@pytest.mark.retape('retape-50.tape')\n@pytest.mark.parametrize('n', range(200))"
    (folder / "test_empty.py").write_text(f"import pytest\n{test}\ndef test_it(n): pass\n")
    first, *rest = pytest(folder, "test_empty.py", "-p", PLUGIN)
    return [
        ("Loading the plugin in a suite that does not use it", f"{load * 1000:.1f} ms", ""),
        (
            "A marked test that sends nothing",
            f"{median(rest) * 1000:.0f} ms",
            f"the first in a process: {first * 1000:.0f} ms",
        ),
    ]


def run() -> list[Row]:
    with TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        return [time_row(folder, port), *overhead_rows(folder), *size_rows(folder, port)]


if __name__ == "__main__":
    print_rows(run())
