"""The project's own files agree with the code."""

import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from support import ROOT, clean_env, retape

from retape.harness.settings.loader import find_settings
from retape.harness.settings.model import NAMES

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text())


def run(argv, folder, **env):
    path = f"{sys.prefix}/bin:{clean_env()['PATH']}"
    result = subprocess.run(
        argv,
        cwd=folder,
        env=clean_env(PATH=path, **env),
        capture_output=True,
        text=True,
        timeout=150,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_every_source_file_is_in_the_wheel():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    shipped = {p for pattern in setuptools["package-data"]["retape"] for p in ROOT.glob(pattern)}
    layers = {p.parent for p in ROOT.glob("*/__init__.py")}
    files = {p for layer in layers for p in layer.rglob("*") if p.is_file()}
    assert {p for p in files if "__pycache__" not in p.parts} <= shipped


def test_help_imports_nothing_heavy():
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import retape.__main__"
    )
    loaded = set(run([sys.executable, "-I", "-c", script, "--help"], ROOT).split())
    assert not loaded & {"aiohttp", "asyncio", "jsonschema", "pydantic", "rich", "sqlalchemy"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
        ]


def documented_commands(page):
    """The name and the flags of each retape command in a page's code, but not in its prose."""
    indented = re.findall(r"(?m)^    .*\n", page.read_text())
    code = "".join(indented + blocks(page, "(?:sh|console|yaml)")).replace("\\\n", " ")
    for name, rest in re.findall(r"(?m)^\s*(?:\$ |- run: )?retape ([a-z]\S*)(.*)", code):
        yield name, re.findall(r"(?<= )--?[a-z][a-z-]*", rest.split(" -- ")[0])


def test_each_documented_command_line_has_a_real_command_and_real_flags():
    helps = {}
    for page in PAGES:
        for name, flags in documented_commands(page):
            helps[name] = helps.get(name) or retape(name, "--help")
            assert helps[name].returncode == 0, (page.name, name, helps[name].stderr)
            real = re.findall(r"(?<= )--?[a-z][a-z-]*", helps[name].stdout)
            assert set(flags) <= set(real), (page.name, name)
    assert {"record", "replay", "check", "sweep", "gate"} <= helps.keys()


@pytest.mark.parametrize("page", ["README.md", "docs/recording.md", "docs/cassettes.md"])
def test_shell_examples_run(page, tmp_path):
    for folder in ("examples", "cassettes"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    scripts = blocks(page, "sh")
    if "sqlite3" in "".join(scripts) and not shutil.which("sqlite3"):
        pytest.skip("needs the sqlite3 program")
    assert scripts
    for script in scripts:
        assert run(["sh", "-ec", script], tmp_path, RETAPE_UPSTREAM="mock")


def test_the_pytest_page_runs(tmp_path):
    tests, script = blocks("docs/pytest.md", "python")
    (tmp_path / "test_page.py").write_text(tests)
    (tmp_path / "pytest.ini").write_text(*blocks("docs/pytest.md", "ini"))
    for flags in (["--retape-mode=once"], []):
        assert "2 passed" in run(["pytest", *flags], tmp_path, RETAPE_UPSTREAM="mock")
        run([sys.executable, "-c", script], tmp_path)


def test_the_settings_page_loads_and_lists_every_setting(tmp_path):
    (tmp_path / "retape.toml").write_text(*blocks("docs/settings.md", "toml"))
    assert list(find_settings(tmp_path).upstream) == ["openai=https://api.groq.com/openai/v1"]
    page = (ROOT / "docs/settings.md").read_text()
    assert [name for name in NAMES if f"`{name.replace('_', '-')}`" not in page] == []
