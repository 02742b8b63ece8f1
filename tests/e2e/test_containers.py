"""The commands of the container files and the CI recipe, read from them and run without Docker."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from support import ROOT, clean_env

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
PROXY, AGENT = COMPOSE["services"]["retape"], COMPOSE["services"]["agent"]
WORKFLOW = re.search(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text())[1]
PATH = f"{Path(sys.executable).parent}:{clean_env()['PATH']}"
ISOLATED = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-ec"]
# A network with no way out, where the service's name leads to an address that is not loopback's.
LIKE_COMPOSE = """
ip link set lo up
ip addr add 10.0.0.2/32 dev lo
echo '10.0.0.2 retape' > hosts
mount --bind hosts /etc/hosts
mount --bind -o ro root root
"""


def stage(service):
    """The last use of each instruction in the Dockerfile stage that the service is built from."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    body = re.search(rf"(?s) AS {service['build']['target']}\n(.*?)(?:\nFROM |$)", text)[1]
    return dict(re.findall(r"(?m)^([A-Z]+) (.*)", body))


def inside(service, argv=None):
    """A shell command that does what the service's container would."""
    image = stage(service)
    own = [*json.loads(image.get("ENTRYPOINT", "[]")), *service.get("command", [])]
    variables = [f"{name}={value}" for name, value in service.get("environment", {}).items()]
    user = ["unshare", f"--map-user={image['USER']}", f"--map-group={image['USER']}"]
    env = ["env", "-i", "-C", f"root{image['WORKDIR']}", f"PATH={PATH}", "HOME=/nonexistent"]
    words = argv or own or json.loads(image["CMD"])
    return shlex.join([*user, *env, *image.get("ENV", "").split(), *variables, *words])


@pytest.fixture
def compose_up(tmp_path):
    ((volume, mounted),) = (each.split(":") for each in PROXY["volumes"])
    shutil.copytree(ROOT / volume, tmp_path / f"root{mounted}")
    source, copied = stage(AGENT)["COPY"].split()
    (tmp_path / f"root{copied}").parent.mkdir()
    shutil.copy(ROOT / source, tmp_path / f"root{copied}")

    def run(script):
        argv = [*ISOLATED, LIKE_COMPOSE + script]
        return subprocess.run(argv, cwd=tmp_path, env=clean_env(), capture_output=True, text=True)

    if not shutil.which("unshare") or run(inside(PROXY, ["true"])).returncode:
        pytest.skip("cannot make namespaces: needs Linux, unshare, ip and user namespaces")
    return run


@pytest.mark.parametrize(("question", "statuses"), [([], "0 0"), (["Is it new?"], "1 1")])
def test_the_services_run_as_compose_would_run_them(compose_up, question, statuses):
    healthy = inside(PROXY, json.loads(stage(PROXY)["HEALTHCHECK"].partition(" CMD ")[2]))
    result = compose_up(f"""
        test "$({inside(PROXY, ["id", "-u"])})" != 0
        if {inside(PROXY, ["touch", "new"])} || {healthy}; then exit 9; fi 2> /dev/null
        {inside(PROXY)} & proxy=$!
        set +e
        until {healthy} 2> /dev/null; do kill -0 $proxy || exit 8; done
        {inside(AGENT, json.loads(stage(AGENT)["CMD"]) + question)}; agent=$?
        kill $proxy; wait $proxy; echo $agent $?
    """)
    assert result.stdout.endswith(statuses + "\n"), result
    assert ("tool: get_weather" in result.stdout) == (not question)


def test_the_proxy_is_published_on_loopback_and_the_agent_has_no_way_out():
    assert PROXY["ports"] == [f"127.0.0.1:8787:{stage(PROXY)['EXPOSE']}"]
    assert "ports" not in AGENT
    assert [COMPOSE["networks"][name] for name in AGENT["networks"]] == [{"internal": True}]
    assert set(AGENT["networks"]) < set(PROXY["networks"])


def test_the_build_context_holds_every_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = {name.split(".")[1] for name in project["tool"]["setuptools"]["packages"][1:]}
    needed = {*folders, project["project"]["readme"], stage(AGENT)["COPY"].split()[0]}
    assert needed <= set(re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()))


def test_compose_accepts_its_file():
    for compose in (["docker-compose"], ["docker", "compose"]):
        probe = shutil.which(compose[0]) and subprocess.run([*compose, "version"])
        if probe and probe.returncode == 0:
            assert subprocess.run([*compose, "config", "--quiet"], cwd=ROOT).returncode == 0
            return
    pytest.skip("Docker Compose is not on PATH")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_actionlint_accepts_the_workflow():
    assert subprocess.run(["actionlint", "-"], input=WORKFLOW, text=True).returncode == 0


def test_the_workflows_commands_pass_and_make_what_it_uploads(tmp_path):
    for folder in ("cassettes", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    steps = yaml.safe_load(WORKFLOW)["jobs"]["replay"]["steps"]
    script = "\n".join(s["run"] for s in steps if s.get("run", "").startswith("retape "))
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=clean_env(PATH=PATH), check=True)
    made = {path.name for path in tmp_path.iterdir() if path.is_file()}
    assert made == set(steps[-1]["with"]["path"].split())
