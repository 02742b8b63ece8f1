import pytest
from support import ROOT, retape

from retape.errors import RetapeError
from retape.harness.settings.loader import load_settings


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
    assert load_settings(project / "src") == {"ignore_path": ["a"], "strict": True}


def test_a_file_above_the_project_is_not_read(tmp_path):
    (tmp_path / "retape.toml").write_text("upstream = 'http://stranger.test'")
    (tmp_path / "project").mkdir()
    assert load_settings(tmp_path / "project") == {}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"ignore-paths = []", "no setting `ignore-paths`. Did you mean `ignore-path`"),
        (b"port = 'x'", "`port`: Input should be a valid integer"),
        (b"fail-on = 'error'\nfail_on = 'warning'", "given twice"),
        (b'mask = "\\d"', "line 1.*single quotes"),
        ("strict = true".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_mistakes_are_named(tmp_path, data, message):
    (tmp_path / "retape.toml").write_bytes(data)
    with pytest.raises(RetapeError, match=message):
        load_settings(tmp_path)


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
