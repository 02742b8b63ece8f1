"""`python -m support.skips REPORT.xml...` fails if a test was skipped in every run that had it."""

import sys
from xml.etree import ElementTree

from support.paths import SHARED
from support.traffic import NO_SHARED


def never_run(reports):
    """The reasons of each test that these JUnit reports show only as skipped."""
    ran, reasons = set(), {}
    for report in reports:
        cases = list(ElementTree.parse(report).iter("testcase"))
        if not cases:
            sys.exit(f"{report} holds no test.")
        for case in cases:
            # A module that was skipped as a whole is a case with no class name.
            module, skip = case.get("classname"), case.find("skipped")
            name = f"{module}::{case.get('name')}" if module else case.get("name")
            if skip is None or skip.get("type") == "pytest.xfail":
                ran |= {name, module}
            else:
                reasons.setdefault(name, set()).add(skip.get("message") if module else skip.text)
    return {name: why for name, why in reasons.items() if name not in ran}


def announce(heading, tests):
    if tests:
        print(f"{heading} ({len(tests)}):")
    for name, reasons in sorted(tests.items()):
        print(f"  {name}: {'; '.join(sorted(reasons))}")


def main(reports, shared=SHARED):
    skipped = never_run(reports)
    # The reference traffic is no part of the repository, so a clone cannot be made to have it.
    excused = {name: why for name, why in skipped.items() if NO_SHARED in why}
    if shared.is_dir():
        excused = {}
    failed = {name: why for name, why in skipped.items() if name not in excused}
    announce(f"WARNING: NOT TESTED, since {shared} is absent", excused)
    announce("FAILED: skipped in every run", failed)
    if not skipped:
        print("Every test ran at least once.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
