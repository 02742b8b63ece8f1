"""JUnit XML, in the form that CI systems read."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .terminal import inert


@dataclass(frozen=True, slots=True)
class JunitCase:
    """One `testcase` element."""

    name: str
    # One line. None unless it failed, or was skipped.
    failure: str | None = None
    skipped: str | None = None
    # The body of the failure, or else the case's output.
    details: str = ""
    seconds: float | None = None


@dataclass(frozen=True, slots=True)
class JunitSuite:
    """One `testsuite` element."""

    name: str
    cases: Sequence[JunitCase]
    # What holds for the cases together.
    details: str = ""


def junit_xml(name: str, suites: Sequence[JunitSuite]) -> str:
    every_case = [case for suite in suites for case in suite.cases]
    root = Element("testsuites", _totals(name, every_case))
    for suite in suites:
        parent = SubElement(root, "testsuite", _totals(suite.name, suite.cases))
        parent.extend(_element(case, suite.name) for case in suite.cases)
        if suite.details:
            SubElement(parent, "system-out").text = _legal(suite.details)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _totals(name: str, cases: Sequence[JunitCase]) -> dict[str, str]:
    return {
        "name": _legal(name),
        "tests": str(len(cases)),
        "failures": str(sum(case.failure is not None for case in cases)),
        "errors": "0",
        "skipped": str(sum(case.failure is None and case.skipped is not None for case in cases)),
    }


def _element(case: JunitCase, suite: str) -> Element:
    element = Element("testcase", classname=_legal(suite), name=_legal(case.name))
    if case.seconds is not None:
        element.set("time", f"{case.seconds:.3f}")
    if case.failure is not None:
        SubElement(element, "failure", message=_legal(case.failure)).text = _legal(case.details)
        return element
    if case.skipped is not None:
        SubElement(element, "skipped", message=_legal(case.skipped))
    if case.details:
        SubElement(element, "system-out").text = _legal(case.details)
    return element


def _legal(text: str) -> str:
    """XML has no way to write most control characters, or these two."""
    return inert(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
