"""The check for tests that never ran, and the rules of `make quick`, each on a real pytest run."""

import pytest
from support import ROOT, skips
from support.traffic import NO_SHARED

SOMETIMES = """
@pytest.mark.parametrize("n", [1, 2])
def test_it(n):
    if str(n) in os.environ["SKIP"]:
        pytest.skip(f"no {n}")
"""


@pytest.fixture
def report(suite, tmp_path):
    def run(tests, skip=""):
        path = tmp_path / f"skip-{skip}.xml"
        suite(tests, f"--junitxml={path}", env={"SKIP": skip})
        return path

    return run


def test_a_test_must_run_in_one_of_the_runs(report, capsys):
    first, second, both = (report(SOMETIMES, skip) for skip in ("1", "2", "12"))
    assert skips.main([first, second, both]) == 0
    assert skips.main([first, both]) == 1
    assert capsys.readouterr().out.endswith("every run (1):\n  test_it::test_it[1]: no 1\n")


def test_a_module_that_is_skipped_whole_counts(report, capsys):
    tests = "os.environ['SKIP'] and pytest.importorskip('absent')\ndef test_it(): pass"
    skipped = report(tests, "all")
    assert skips.main([skipped]) == 1
    assert "could not import 'absent'" in capsys.readouterr().out
    assert skips.main([skipped, report(tests)]) == 0


def test_the_reference_traffic_excuses_a_skip_only_where_it_is_absent(report, tmp_path, capsys):
    skipped = report(f"def test_it(): pytest.skip({NO_SHARED!r})")
    assert skips.main([skipped], shared=tmp_path / "absent") == 0
    assert "NOT TESTED" in capsys.readouterr().out
    assert skips.main([skipped], shared=tmp_path) == 1


def test_a_run_with_no_tests_fails(report):
    with pytest.raises(SystemExit, match="holds no test"):
        skips.main([report("")])


def test_quick_passes_over_processes_and_sdks_unless_a_test_is_marked(suite, tmp_path):
    tests = """
import subprocess
def test_in_process(): pass
def test_unmarked(): subprocess.run(["touch", "unmarked"])
def test_sdk(): import openai
@pytest.mark.quick
def test_marked(): subprocess.run(["touch", "marked"])
"""
    output = suite(tests, "-p", "conftest", "--quick", env={"PYTHONPATH": str(ROOT / "tests")})
    assert "2 passed, 2 skipped" in output
    assert [path.name for path in tmp_path.glob("*marked")] == ["marked"]
