"""Chromium and Firefox behind the few calls that the tests of the page's rows need."""

import os
import shutil
import socket
import time
from contextlib import contextmanager

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
PATIENCE = 30  # seconds


def require(programs, module):
    """Return the browser's path. Without it or its driver, skip the test or fail it."""
    missing = pytest.fail if os.environ.get("HISOSOM_REQUIRE_BROWSER") else pytest.skip
    if not (path := next(filter(None, map(shutil.which, programs)), None)):
        missing(f"there is no {programs[0]} on PATH")
    try:
        __import__(module)
    except ImportError:
        missing(f"{module} is not installed")
    return path


@contextmanager
def launch_chromium():
    path = require(["chromium", "chromium-browser", "google-chrome"], "playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


def eventually(look):
    """Return the first true result of `look`."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "the page did not get there"
        time.sleep(0.05)
    return found


class Tab:
    def texts(self, selector):
        return self.js(
            "return [...document.querySelectorAll(given)].map((e) => e.textContent)", selector
        )

    def wait_for(self, selector, text):
        eventually(lambda: any(text in found for found in self.texts(selector)))

    def box(self, selector):
        return self.js(
            "return document.querySelector(given).getBoundingClientRect().toJSON()", selector
        )


class ChromiumTab(Tab):
    def __init__(self, browser):
        self.page = browser.new_page(reduced_motion="reduce")

    def visit(self, url, width, height):
        self.page.set_viewport_size({"width": width, "height": height})
        self.page.goto("about:blank")
        self.page.goto(url)

    def js(self, body, given=None):
        return self.page.evaluate(f"(given) => {{ {body} }}", given)

    def click(self, selector):
        self.page.locator(selector).first.click()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type(self, text):
        self.page.keyboard.type(text)

    def drag(self, points):
        self.page.mouse.move(*points[0])
        self.page.mouse.down()
        for point in points[1:]:
            self.page.mouse.move(*point)
        self.page.mouse.up()

    def download(self, action):
        with self.page.expect_download() as saved:
            action()
        return saved.value.path().read_bytes()


class FirefoxTab(Tab):
    """Playwright drives only its own build of Firefox, so this uses Mozilla's Marionette."""

    def __init__(self, folder):
        path = require(["firefox-esr", "firefox"], "marionette_driver")
        from marionette_driver.marionette import Marionette

        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.downloads = folder / "downloads"
        self.downloads.mkdir()
        prefs = {
            "browser.download.dir": str(self.downloads),
            "browser.download.folderList": 2,
            "browser.download.alwaysOpenPanel": False,
            "ui.prefersReducedMotion": 1,
        }
        self.driver = Marionette(
            bin=path,
            port=port,
            headless=True,
            prefs=prefs,
            workspace=str(folder),
            gecko_log=str(folder / "log"),
        )
        self.driver.start_session()

    def visit(self, url, width, height):
        self.driver.set_window_rect(width=width, height=height + 100)  # with its own bars
        self.driver.navigate("about:blank")
        self.driver.navigate(url)

    def js(self, body, given=None):
        return self.driver.execute_script(f"const given = arguments[0]; {body}", [given])

    def click(self, selector):
        self.driver.find_element("css selector", selector).click()

    def press(self, *keys):
        from marionette_driver.keys import Keys

        self.type("".join(getattr(Keys, key.replace("Arrow", "").upper(), key) for key in keys))

    def type(self, text):
        self.driver.actions.sequence("key", "keyboard").send_keys(text).perform()

    def drag(self, points):
        mouse = self.driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(*map(int, points[0])).pointer_down()
        for point in points[1:]:
            mouse.pointer_move(*map(int, point))
        mouse.pointer_up().perform()

    def download(self, action):
        action()
        path = eventually(lambda: [p for p in self.downloads.glob("*.csv") if p.stat().st_size])[0]
        content = path.read_bytes()
        path.unlink()
        return content
