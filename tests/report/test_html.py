import json
import re
import sys
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
from support import DONE, ROOT, SHARED, chat, chat_event, needs_shared, retape
from support.pages import check_legible, chromium, landed_on, opened

from retape.analyzers.check.checker import check_run
from retape.analyzers.findings import Finding, Severity
from retape.analyzers.rules.catalogue import CHECK_RULES
from retape.analyzers.verdict.judge import Judgement, Run, Verdict
from retape.harness.sweep.result import Sweep, SweptRun
from retape.report.html.pages import CheckPage, show_html
from retape.report.html.recording import recording_of
from retape.report.html.sweep import sweep_html
from retape.store.cassette import Cassette
from retape.store.files import open_cassettes
from retape.store.tape.writer import save_cassette
from retape.wire.http.exchange import Ending, Exchange, Execution, Request, Response

URL = "https://provider.test/v1/chat/completions"
SSE = [("content-type", "text/event-stream")]
STOP = b'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\n'
BROKEN = b"data: {broken\n\n"
HOSTILE = (
    "</script></title></style><!--\"'><img src=x onerror=alert(1)><pwn pwn=1>{{7*7}}\ud800\u202e"
)


def streamed(prompt, events, started=None, **details):
    request = Request("POST", URL, body=json.dumps(chat(prompt, stream=True)).encode())
    ends = [sum(map(len, events[: n + 1])) for n in range(len(events))]
    chunks = [(end, 10.0 * n) for n, end in enumerate(ends, 1)]
    response = Response(200, SSE, b"".join(events), chunks, 1, 10.0 * len(events), **details)
    return Exchange(request, response, started)


def delta(**members):
    return b"data: %s\n\n" % json.dumps({"choices": [{"index": 0, "delta": members}]}).encode()


def call_event(name, arguments, call_id="c1"):
    function = {"name": name, "arguments": arguments}
    return delta(tool_calls=[{"index": 0, "id": call_id, "function": function}])


def check_page(*cassettes):
    page = CheckPage()
    return page.html(check_run(page.reading(cassettes)), Severity.ERROR)


class Outline(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def values(self, name):
        return [attrs[name] for _, attrs in self.tags if name in attrs]


def hostile_cassette(text):
    call = {"id": text, "function": {"name": text, "arguments": text}}
    messages = [
        {"role": "system", "content": text},
        {"role": text, "content": [{"type": text}, {"type": "text", "text": text * 40}]},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": text, "content": text},
    ]
    tools = [{"type": "function", "function": {"name": text}}]
    body = json.dumps({"model": text, "messages": messages, "tools": tools, "stream": True})
    finish = json.dumps({"choices": [{"index": 0, "delta": {}, "finish_reason": text}]})
    raw = text.encode(errors="surrogatepass")
    events = [
        delta(content=text, reasoning=text),
        call_event(text, text, text),
        b"event: %s\ndata: %s\n\n" % (raw, raw),
        b"data: %s\n\n" % finish.encode(),
    ]
    turn = streamed("", events, 1.0)
    turn.request.body, headers = body.encode(), [(text, text), ("content-type", text)]
    error = json.dumps({"error": {"message": text}}).encode()
    exchanges = [
        turn,
        Exchange(turn.request, Response(500, headers, error, faults=(text,)), 2.0),
        Exchange(Request(text, text, headers, raw), Response(200, headers, raw), 3.0),
    ]
    runs = [Execution(text, {text: text}, at, text, text, status=text) for at in (0.5, 1.5)]
    return Cassette(text, exchanges, runs)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def long_report(tmp_path_factory):
    """Exchange 30 of 40 has 900 events, and its 601st is broken."""
    folder = tmp_path_factory.mktemp("report")
    exchanges = [streamed(f"Question {n}.", [chat_event("a"), STOP, DONE], n) for n in range(1, 41)]
    events = [*[chat_event("a")] * 600, BROKEN, *[chat_event("b")] * 297, STOP, DONE]
    exchanges[29] = streamed("Question 30.", events, 30)
    save_cassette(folder / "a.tape", Cassette("a", exchanges), overwrite=False)
    done = retape("check", "a.tape", "--format", "html", "-o", "a.html", cwd=folder)
    assert done.returncode == 1, done.stderr
    return folder / "a.html"


def sweep_page(cassette):
    text = cassette.name
    finding = Finding(CHECK_RULES["call-run-twice"], text, text, 1, 2, text)
    trial = SimpleNamespace(fault=text, row=text, exchange=1)
    judgement = Judgement(Verdict.UNSAFE, [finding])
    run = SweptRun(trial, judgement, 0, 1.0, 2, text, text, cassette, None)
    baseline = SimpleNamespace(run=Run(cassette))
    return sweep_html(Sweep(text, baseline, 10, 1, (1, 1), [run]))


@pytest.mark.parametrize(
    "render",
    [
        lambda cassette: show_html([cassette]),
        lambda cassette: show_html([cassette, cassette], 3),
        check_page,
        sweep_page,
        lambda cassette: check_page(cassette, cassette),
    ],
)
def test_recorded_text_changes_no_markup(render):
    hostile, plain = (render(hostile_cassette(text)) for text in (HOSTILE, "x" * len(HOSTILE)))
    shapes = [[(tag, [*attrs]) for tag, attrs in Outline(html).tags] for html in (hostile, plain)]
    assert shapes[0] == shapes[1]
    assert b"&lt;pwn pwn=1&gt;{{7*7}}\\ud800\\u202e" in hostile.encode()


def test_recorded_text_stays_text_in_the_browser(browser, tmp_path):
    (tmp_path / "a.html").write_text(check_page(hostile_cassette(HOSTILE)), "utf-8")
    with opened(browser, tmp_path / "a.html") as page:
        page.click(".finding a[href$='-e3']")
        assert "<img src=x onerror=alert(1)>" in landed_on(page, "#c1-x1-e3")
        assert page.locator("img, pwn, [pwn], [onerror]").count() == 0
        assert page.title().startswith("retape check: </script></title>")


def test_the_policy_refuses_markup_and_styles_that_are_not_the_pages_own(browser, long_report):
    with browser.new_page() as page:
        page.goto(long_report.as_uri())
        with pytest.raises(Exception, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>'")
        page.evaluate("document.body.setAttribute('style', 'display: none')")
        assert page.locator("h1").is_visible()


def test_a_finding_leads_to_its_raw_event_by_keyboard(browser, long_report):
    with opened(browser, long_report) as page:
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        assert "data: {broken" in landed_on(page, "#c1-x30-e601")
        assert page.locator(".event").count() < 300
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        page.wait_for_selector("#c1-x30-e727:focus")
        assert "[DONE]" in page.locator(".event").last.inner_text()


def test_an_address_or_a_mark_on_a_timeline_leads_to_an_event(browser, long_report):
    with opened(browser, long_report, "#c1-x38-e3") as page:
        assert "[DONE]" in landed_on(page, "#c1-x38-e3")
        page.click("#c1-x2 rect.end")
        assert "finish_reason" in landed_on(page, "#c1-x2-e2")


def test_filters_hide_exchanges_until_a_link_needs_one(browser, long_report):
    with opened(browser, long_report) as page:
        shown = page.locator(".exchange:not([hidden]) h3")
        page.check("text=Only trouble")
        assert shown.all_text_contents() == ["#30"]
        page.uncheck("text=Only trouble")
        page.fill("[type=search]", "question 7.")
        assert shown.all_text_contents() == ["#7"]
        page.click(".finding a")
        assert "{broken" in landed_on(page, "#c1-x30-e601")


def test_both_themes_are_legible_in_a_narrow_window(browser, long_report):
    check_legible(browser, long_report)
    with opened(browser, long_report, color_scheme="dark") as page:
        background = "getComputedStyle(document.body).backgroundColor"
        dark = page.evaluate(background)
        page.click("#theme")
        assert (dark, page.evaluate(background)) == ("rgb(14, 17, 22)", "rgb(246, 247, 249)")


def test_without_scripts_a_finding_still_leads_to_its_exchange(browser, long_report):
    with opened(browser, long_report, java_script_enabled=False) as page:
        page.click(".finding a")
        assert page.locator("#c1-x30 :target").count() == 1


def test_the_timeline_shows_a_tool_that_ran_before_its_call_was_done():
    events = [call_event("pay", "{"), chat_event("a"), chat_event("b")]
    cut = streamed("Pay.", events, 100.0, ending=Ending.CUT, faults=("disconnect",))
    cassette = Cassette("a", [cut], [Execution("pay", {}, 100.015)])
    lanes = recording_of("c", cassette).cards[1].lanes
    assert [(lane.label, [(m.kind, m.x, m.width) for m in lane.marks]) for lane in lanes] == [
        ("events", [("call", 0, 30), ("text", 30, 30), ("text", 60, 30)]),
        ("pay", [("unfinished", 0, 90), ("ran", 30, 0)]),
        ("fault", [("fault", 90, 0)]),
    ]


def test_an_excerpt_keeps_what_surrounds_the_fault():
    exchanges = [streamed(f"Question {n}.", [STOP, DONE]) for n in range(20)]
    exchanges[9].response.faults = ("slow",)
    assert [*recording_of("c", Cassette("a", exchanges), excerpt=True).cards] == [*range(7, 14)]


@needs_shared
def test_every_link_in_a_report_on_real_traffic_has_one_target():
    folders = [str(SHARED / "cases"), *map(str, sorted(SHARED.glob("traffic/*/*.jsonl")))]
    outline = Outline(check_page(*open_cassettes(folders)))
    ids, links = outline.values("id"), outline.values("href")
    assert len(links) > 100
    assert {link.removeprefix("#") for link in links} <= set(ids)
    assert len(ids) == len(set(ids))


def test_the_gates_matrix_leads_to_the_event_that_failed_a_stage(browser, tmp_path):
    model = HOSTILE.replace("\ud800", "")
    candidates = ("--model", model, "--protocol", "openai-chat", "--protocol", "anthropic")
    flags = ("--suite", "smoke", "--fault", "invalid-args", "--format", "html", "-o", "gate.html")
    done = retape("gate", "--upstream", "mock", *candidates, *flags, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    with opened(browser, tmp_path / "gate.html") as page:
        assert page.locator("img, pwn, [pwn], [onerror]").count() == 0
        row = page.locator("tr", has_text="forced-tool")
        assert row.locator(".cell").all_inner_texts() == ["failed (schema)"] * 2
        row.locator(".cell").last.click()
        page.locator(".panel:visible .finding a").first.click()
        assert '"tool_use"' in landed_on(page, ".event.landed")
        page.keyboard.press("Escape")
        page.keyboard.press("ArrowDown")
        assert re.match(r"skipped\s+auto-tool", page.locator(".panel:visible").inner_text())
    check_legible(browser, tmp_path / "gate.html")


def test_a_sweeps_grid_leads_to_each_runs_evidence(browser, tmp_path):
    report = tmp_path / "sweep.html"
    faults = ("--fault", "slow", "--fault", "disconnect@after-tool")
    agent = ("--", sys.executable, "examples/refund_agent.py")
    flags = ("--format", "html", "-o", report, "--jobs", 2)
    done = retape("sweep", "cassettes/refund.tape", *faults, *flags, *agent, cwd=ROOT)
    assert done.returncode == 1, done.stderr
    with opened(browser, report) as page:
        panel = page.locator(".panel:visible")
        assert "call-run-twice" in panel.inner_text()
        assert panel.locator(".overview .point.ran").count() == 2
        page.focus(".cell.unsafe")
        page.keyboard.press("ArrowUp")
        assert re.match(r"recovered\s+slow", panel.inner_text())
        page.click(".cell.unsafe")
        panel.locator(".finding a").first.click()
        assert "data: " in landed_on(page, ".event.landed")
    check_legible(browser, report)
