"""Opens retape's HTML reports in Chromium."""

import shutil
from contextlib import contextmanager

import pytest

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
# The least contrast of any visible text with what is behind it, as WCAG defines it.
LEAST_CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colour) => {
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  const hasText = (node) => [...node.childNodes].some((child) => child.nodeValue?.trim());
  return Math.min(...[...document.body.querySelectorAll("*")]
    .filter((node) => hasText(node) && node.checkVisibility())
    .map((node) => luminance(getComputedStyle(node).color) / luminance(behind(node)))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=OFFLINE)


@contextmanager
def opened(browser, path, fragment="", **options):
    """Fails if the page logs anything, as a breach of its policy does, or fetches anything."""
    noise = []
    with browser.new_context(offline=True, **options) as context:
        page = context.new_page()
        page.set_default_timeout(20_000)
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", lambda error: noise.append(error.message))
        page.on("request", lambda sent: sent.is_navigation_request() or noise.append(sent.url))
        page.goto(path.as_uri() + fragment)
        yield page
    assert not noise


def landed_on(page, selector):
    """The text of the element, once it is highlighted, focused and really on the screen."""
    page.wait_for_selector(f"{selector}.landed:focus")
    on_top = """(node) => new Promise((done) => setTimeout(() => {
      const box = node.getBoundingClientRect();
      done(node.contains(document.elementFromPoint(box.x + 30, box.y + 8)));
    }, 200))"""
    assert page.locator(selector).evaluate(on_top)
    return page.locator(selector).inner_text()


def check_legible(browser, path):
    for scheme in ("light", "dark"):
        narrow = {"width": 360, "height": 700}
        with opened(browser, path, color_scheme=scheme, viewport=narrow) as page:
            page.locator("a.place:visible").first.click()
            page.wait_for_selector(".landed")
            assert page.evaluate(LEAST_CONTRAST) >= 4.5
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
