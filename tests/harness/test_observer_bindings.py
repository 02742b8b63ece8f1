"""A function is a candidate if the source puts it in a table under a tool's name."""

import pytest

from retape.harness.observer.candidates import Candidates


@pytest.mark.parametrize(
    ("table", "is_bound"),
    [
        ('TOOLS = {"refund": pay}', True),
        ("TOOLS = dict(refund=pay)", True),
        ("TOOLS = collections.OrderedDict(**OTHERS, refund = pay)", True),
        ("TOOLS.update(refund=pay)", True),
        ("TOOLS = dict(partial_refund=pay)", False),
        ("report(refund=pay)", False),
    ],
)
def test_a_table_binds_a_function_however_it_is_written(tmp_path, table, is_bound):
    agent = tmp_path / "agent.py"
    agent.write_text(f"def pay(order): ...\n{table}\n")
    assert Candidates({"refund": ["order"]}, []).read(str(agent)) is is_bound
