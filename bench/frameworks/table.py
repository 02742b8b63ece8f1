"""Sweeps agent frameworks, and prints the table of docs/sweep.md.

    python bench/frameworks/table.py PYTHON

PYTHON has the packages of requirements.txt. Each framework runs with an empty environment and a
scratch HOME, in a network namespace that has only loopback, so this needs Linux.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
RETAPE = Path(sys.executable).with_name("retape")
NAMESPACE = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
PACKAGES = ("openai-agents", "pydantic-ai-slim", "langchain-openai")
AGENTS = {
    "openai-agents, Responses": ("with_openai_agents.py", "responses"),
    "openai-agents, Chat": ("with_openai_agents.py", "chat_completions"),
    "pydantic-ai, Responses": ("with_pydantic_ai.py", "openai"),
    "pydantic-ai, Chat": ("with_pydantic_ai.py", "openai-chat"),
    "pydantic-ai, Messages": ("with_pydantic_ai.py", "anthropic"),
    "LangChain, Chat": ("with_langchain.py",),
}
FAULTS = (
    "disconnect@first-arg",
    "disconnect@call-done",
    "truncate@first-arg",
    "truncate@call-done",
    "malformed-json@first-arg",
    "disconnect@after-tool",
    "truncate@after-tool",
    "malformed-args",
    "unknown-tool",
    "duplicate-call",
    "429",
)


def retape(folder: Path, *arguments: object) -> str:
    done = subprocess.run(
        [*NAMESPACE, RETAPE, *map(str, arguments)],
        cwd=folder,
        env={
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
        },
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode and not (arguments[0] == "sweep" and done.stdout):
        raise SystemExit(done.stderr)
    return done.stdout


def sweep(python: str, agent: tuple[str, ...], faults: tuple[str, ...] = FAULTS) -> list[dict]:
    """Records the agent against the mock, and gives the runs of its sweep."""
    command = ["--", os.path.abspath(python), HERE / agent[0], *agent[1:]]
    flags = [word for fault in faults for word in ("--fault", fault)]
    with TemporaryDirectory() as name:
        folder = Path(name)
        retape(folder, "record", "agent.tape", "--upstream", "mock", "--deadline", 120, *command)
        report = retape(folder, "sweep", "agent.tape", "--format", "json", *flags, *command)
    return json.loads(report)["runs"]


def cell(run: dict) -> str:
    if run["passed"]:
        return f"{run['verdict']}, {run['executions']}"
    return f"**{run['verdict']}**, {run['executions']}: `{run['findings'][0]['rule']}`"


def main(python: str) -> None:
    versions = (
        f"for p in {PACKAGES}: print(p, __import__('importlib.metadata').metadata.version(p))"
    )
    print(subprocess.check_output([python, "-c", versions], text=True))
    columns = [map(cell, sweep(python, agent)) for agent in AGENTS.values()]
    rows = [("Fault", *AGENTS), ("---",) * (len(AGENTS) + 1)]
    rows += zip((f"`{fault}`" for fault in FAULTS), *columns, strict=True)
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else sys.executable)
