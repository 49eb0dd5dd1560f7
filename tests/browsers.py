"""Chromium and Firefox behind one small interface, for the report's tests and its benchmark."""

import base64
import gc
import json
import shutil
import socket
import time
from contextlib import contextmanager
from pathlib import Path

WINDOW = {"width": 1280, "height": 900}
PAPER_CENTIMETRES = {"A4": (21.0, 29.7), "Letter": (21.59, 27.94)}
PROGRAMS = {"chromium": ["chromium"], "firefox": ["firefox-esr", "firefox"]}
_PATIENCE_SECONDS = 120  # Only a failure waits so long, or a machine that is very busy.


def program(name):
    return next(filter(None, map(shutil.which, PROGRAMS[name])), None)


def launch(name, folder):
    """Return a context that holds one tab, which saves its downloads in `folder`."""
    return {"chromium": Chromium, "firefox": Firefox}[name].launch(program(name), Path(folder))


class Tab:
    def open(self, path):
        self.go("about:blank")
        self.go(path.as_uri())
        self.until(lambda: self.run("'ready' in document.body.dataset"))
        return self

    def until(self, condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (outcome := condition()):
            assert time.monotonic() < deadline, f"The page never got there: {self.faults()}"
            self.pause()
        return outcome

    def texts(self, selector):
        return self.run(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(x => x.textContent)"
        )

    def type(self, selector, text):
        self._with(
            selector, text, "x.value = text, x.dispatchEvent(new Event('input', { bubbles: 1 }))"
        )

    def paste(self, selector, text):
        event = "Object.assign(new Event('paste'), { clipboardData: { getData: () => text } })"
        self._with(selector, text, f"x.dispatchEvent({event})")

    def _with(self, selector, text, action):
        arguments = f"document.querySelector({json.dumps(selector)}), {json.dumps(text)}"
        self.run(f"((x, text) => ({action}))({arguments})")


class Chromium(Tab):
    @classmethod
    @contextmanager
    def launch(cls, executable, folder):
        from playwright.sync_api import sync_playwright

        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=executable)
            yield cls(browser.new_page(offline=True, viewport=WINDOW), folder)

    def __init__(self, page, folder):
        self.page, self.folder, self._faults = page, folder, []
        page.set_default_timeout(1000 * _PATIENCE_SECONDS)
        page.on("pageerror", lambda error: self._faults.append(str(error)))
        page.on("console", lambda message: self._faults.append(message.text))
        page.on("requestfailed", lambda request: self._faults.append(request.url))

    def go(self, url):
        self.page.goto(url)

    def pause(self):
        self.page.wait_for_timeout(20)

    def faults(self):
        faults, self._faults = self._faults, []
        return faults

    def run(self, expression):
        return self.page.evaluate(f"async () => {expression}")

    def click(self, selector):
        # Forced, because Plotly lays a transparent sheet over its points to take the click.
        self.page.locator(selector).first.click(force=True)

    def select(self, selector, label):
        self.page.select_option(selector, label=label)

    def download(self, selector):
        with self.page.expect_download() as started:
            self.click(selector)
        started.value.save_as(path := self.folder / started.value.suggested_filename)
        return path

    def pdf(self, paper):
        return self.page.pdf(format=paper)


class Firefox(Tab):
    @classmethod
    @contextmanager
    def launch(cls, executable, folder):
        from marionette_driver.marionette import Marionette

        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            port = free.getsockname()[1]
        (downloads := folder / "downloads").mkdir()
        preferences = {
            "browser.download.folderList": 2,
            "browser.download.dir": str(downloads),
            "browser.download.alwaysOpenPanel": False,
            "browser.download.viewableInternally.enabledTypes": "",
        }
        log = str(folder / "firefox.log")
        driver = Marionette(
            bin=executable, port=port, headless=True, prefs=preferences, gecko_log=log
        )
        try:
            driver.start_session()
            driver.timeout.script = _PATIENCE_SECONDS
            driver.set_window_rect(**WINDOW)
            yield (tab := cls(driver, downloads))
            del tab.driver
        finally:
            driver.cleanup()
            # Left until Python exits, the profile's finaliser could not import what it needs.
            del driver
            gc.collect()

    def __init__(self, driver, folder):
        self.driver, self.folder = driver, folder

    def go(self, url):
        self.driver.navigate(url)
        self.run("(window.faults = [], addEventListener('error', x => faults.push(x.message)))")

    def pause(self):
        time.sleep(0.02)

    def faults(self):
        return self.run("window.faults?.splice(0) ?? []")

    def run(self, expression):
        return self.driver.execute_script(f"return (async () => {expression})()", sandbox=None)

    def click(self, selector):
        target = self._find(selector)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'nearest'})", [target])
        mouse = self.driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(0, 0, origin=target).pause(60).click().perform()

    def download(self, selector):
        for old in self.folder.iterdir():
            old.unlink()
        self.click(selector)

        def finished():
            files = list(self.folder.iterdir())
            whole = len(files) == 1 and files[0].suffix in (".csv", ".svg", ".png")
            return whole and files[0].stat().st_size and files[0]

        return self.until(finished)

    def select(self, selector, label):
        options = self.driver.find_elements("css selector", f"{selector} option")
        next(x for x in options if x.get_property("text") == label).click()

    def pdf(self, paper):
        size = dict(zip(("width", "height"), PAPER_CENTIMETRES[paper], strict=True))
        # The driver has no method for WebDriver's print command.
        return base64.b64decode(
            self.driver._send_message("WebDriver:Print", {"page": size}, "value")
        )

    def _find(self, selector):
        return self.driver.find_element("css selector", selector)
