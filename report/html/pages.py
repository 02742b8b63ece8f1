"""Reports as one self-contained page. Recorded text reaches it only escaped, or in base64."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ...analyzers.check.checker import Checked
from ...analyzers.findings import Finding, Severity
from ...store.cassette import Cassette
from ..findings import fails
from ..show import text as show_text
from ..terminal import count, inert
from .recording import RecordingView, recording_of

_TEMPLATES = Path(__file__).with_name("templates")


def show_html(cassettes: Iterable[Cassette], exchange: int | None = None) -> str:
    recordings = [
        recording_of(f"c{number}", cassette, whole=exchange)
        for number, cassette in enumerate(cassettes, 1)
    ]
    return render("show", recordings=recordings)


class CheckPage:
    """Reads each cassette on its way to the rules, so that none stays open or is opened twice."""

    def __init__(self) -> None:
        self._recordings: list[RecordingView] = []

    def reading(self, cassettes: Iterable[Cassette]) -> Iterator[Cassette]:
        for number, cassette in enumerate(cassettes, 1):
            self._recordings.append(recording_of(f"c{number}", cassette))
            yield cassette

    def html(self, results: Sequence[Checked], fail_on: Severity) -> str:
        pairs = zip(self._recordings, results, strict=True)
        recordings = [recording.with_findings(result.findings) for recording, result in pairs]
        groups = _by_rule((each.findings, each) for each in recordings)
        groups.sort(key=lambda group: list(Severity).index(group[0][0].severity))
        return render(
            "check",
            recordings=recordings,
            results=results,
            passed=not fails(results, fail_on),
            groups=groups,
            tally=Counter(f.severity.value for result in results for f in result.findings),
        )


def render(command: str, **context: Any) -> str:
    style, script = ((_TEMPLATES / f"report.{kind}").read_text("utf-8") for kind in ("css", "js"))
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    template = _environment().get_template(f"{command}.html")
    return template.render(
        context, command=command, policy=policy, style=Markup(style), script=Markup(script)
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    filters: dict[str, Any] = environment.filters
    filters.update(count=count, kind=_kind, thousands="{:,}".format)
    # The page words these as the terminal does.
    filters.update(
        duration=show_text.duration_text, stop=show_text.stop_text, summary=show_text.summary_text
    )
    environment.globals["by_rule"] = _by_rule  # pyright: ignore[reportArgumentType]
    return environment


def _by_rule(
    found: Iterable[tuple[Sequence[Finding], RecordingView]],
) -> list[list[tuple[Finding, RecordingView]]]:
    groups: dict[str, list[tuple[Finding, RecordingView]]] = {}
    for findings, recording in found:
        for finding in findings:
            groups.setdefault(finding.rule.id, []).append((finding, recording))
    return list(groups.values())


def _visible(value: Any) -> Any:
    """Controls, direction overrides and lone surrogates are shown as their escapes."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return inert(value.replace("\r\n", "\n"))
    return "" if value is None else value


def _kind(part: object) -> str:
    return type(part).__name__


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
