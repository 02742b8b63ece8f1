"""A page that `--allow-host` admits can read replays, the mock and faults, in a real browser."""

import pytest
from support import CHAT, Provider, Proxy, chat, query
from support.pages import chromium

ASK = """async ([url, body]) => {
  const headers = { authorization: "Bearer k", "content-type": "application/json", "x-own": "1" };
  try {
    const request = { method: "POST", headers, body: JSON.stringify(body), credentials: "include" };
    const answer = await fetch(url, request);
    return [answer.status, answer.headers.get("retry-after"), await answer.text()];
  } catch (error) {
    return String(error);
  }
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_an_admitted_page_reads_every_kind_of_answer(browser, tape):
    def ask(host, text='Say "sunny"'):
        page = browser.new_page()
        page.goto(f"http://{host}:{site.server_port}/")
        return page.evaluate(ASK, [proxy.url + CHAT, chat(text, stream=True)])

    flags = ("--allow-host", "app.localhost")
    with Provider(lambda call: call.reply(b"<p>", headers=[("content-type", "text/html")])) as site:
        with Proxy("record", tape, "--upstream", "mock", *flags) as proxy:
            recorded = ask("app.localhost")
        assert recorded[0] == 200 and "sunny" in recorded[2]
        assert query(tape, "SELECT method FROM exchanges") == [("POST",)]
        with Proxy("replay", tape, "--fault", "429", *flags) as proxy:
            assert ask("other.localhost") == "TypeError: Failed to fetch"
            status, wait, _ = ask("app.localhost")
            assert (status, bool(wait)) == (429, True)
            assert ask("app.localhost") == recorded
            assert "no recording matches" in ask("app.localhost", "other")[2]
