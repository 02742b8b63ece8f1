import subprocess
import sys

import pytest
from support import ROOT, clean_env, retape

from retape.errors import RetapeError
from retape.harness.settings.loader import find_settings
from retape.harness.settings.model import Settings


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("retape.toml", "ignore-path = ['a']\nstrict = true\n"),
        ("retape.toml", "\ufeffIgnore_Path = 'a'\r\n\r\nstrict = 'true'\r\n"),
        ("retape.toml", "[tool.retape]\nignore-path = ['a']\nstrict = true\n"),
        ("pyproject.toml", "[project]\n[tool.retape]\nignore-path = ['a']\nstrict = true\n"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text):
    project = tmp_path / "my project"
    (project / ".git").mkdir(parents=True)
    (project / "src").mkdir()
    (project / name).write_bytes(text.encode())
    assert find_settings(project / "src") == Settings(ignore_path=["a"], strict=True)


def test_a_file_above_the_project_is_not_read(tmp_path):
    (tmp_path / "retape.toml").write_text("upstream = 'http://stranger.test'")
    (tmp_path / "project").mkdir()
    assert find_settings(tmp_path / "project") == Settings()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"ignore-paths = []", "no setting `ignore-paths`. Did you mean `ignore-path`"),
        (b"port = 70000", "`port`: Input should be less than or equal to 65535"),
        (b"port = 'x'", "`port`: Input should be a valid integer"),
        (b"fail-on = 'error'\nfail_on = 'warning'", "given twice"),
        (b'mask = "\\d"', "line 1.*single quotes"),
        ("strict = true".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_mistakes_are_named(tmp_path, data, message):
    (tmp_path / "retape.toml").write_bytes(data)
    with pytest.raises(RetapeError, match=message):
        find_settings(tmp_path)


@pytest.mark.parametrize(
    ("env", "flags", "strict"),
    [
        ({}, [], True),
        ({"RETAPE_STRICT": "0"}, [], False),
        ({"RETAPE_STRICT": "0"}, ["--strict"], True),
        ({}, ["--no-strict"], False),
    ],
)
def test_flags_then_variables_then_the_file(tmp_path, env, flags, strict):
    (tmp_path / "retape.toml").write_text("strict = true")
    result = retape(
        "replay", ROOT / "cassettes/weather.tape", *flags, "--", "true", env=env, cwd=tmp_path
    )
    assert ("not played" in result.stderr) == strict


def test_a_misspelt_variable_is_an_error_and_an_unrelated_one_is_not(tmp_path):
    result = retape("show", tmp_path / "a.tape", env={"RETAPE_STIRCT": "1"})
    assert (result.returncode, "Did you mean RETAPE_STRICT?" in result.stderr) == (2, True)
    result = retape("show", tmp_path / "a.tape", env={"RETAPE_GIT_URL": "x"})
    assert "does not exist" in result.stderr


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("STIRCT", "STRICT"),
        ("STRCT", "STRICT"),
        ("STRIKT", "STRICT"),
        ("MDOE", "MODE"),
        ("MODDE", "MODE"),
        ("MASKS", "MASK"),
        ("READONLY", "READ_ONLY"),
        ("IGNOREPATHS", "IGNORE_PATH"),
        ("MAX_CALL", "MAX_CALLS"),
    ],
)
def test_a_typo_in_a_variable_names_the_setting(tmp_path, monkeypatch, typed, meant):
    monkeypatch.setenv(f"RETAPE_{typed}", "1")
    with pytest.raises(RetapeError, match=f"RETAPE_{typed}. Did you mean RETAPE_{meant}\\?"):
        find_settings(tmp_path)


@pytest.mark.parametrize(
    "name", ["MODEL", "MODELS", "NODE", "DEMO", "REPORT", "TASK", "DATE", "STREAM", "UPSTREAM_KEY"]
)
def test_a_variable_of_the_users_own_is_left_alone(tmp_path, monkeypatch, name):
    monkeypatch.setenv(f"RETAPE_{name}", "x")
    assert find_settings(tmp_path) == Settings()


@pytest.mark.parametrize(("name", "imported"), [("RETAPE_MODEL", False), ("RETAPE_STRICT", True)])
def test_pydantic_is_imported_only_for_a_setting(tmp_path, name, imported):
    code = (
        "import sys; from retape.harness.settings.loader import find_settings; "
        "find_settings(); print('pydantic' in sys.modules)"
    )
    env = clean_env(**{name: "1"})
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, cwd=tmp_path)
    assert printed.decode().strip() == str(imported)
