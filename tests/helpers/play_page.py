"""Drives the play page in a browser. SCREENSHOTS names a folder for pictures of it."""

import json
import os
import subprocess

from harness import wait_until
from selenium.webdriver import ActionChains

DESKTOP, PHONE = (1200, 800, False), (375, 740, True)


class Page:
    def __init__(self, browser, port, model, size=DESKTOP):
        self.browser = browser
        metrics = dict(zip(("width", "height", "mobile"), size, strict=True), deviceScaleFactor=1 + size[2])
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        browser.get(f"http://127.0.0.1:{port}/?model={model}")
        self.settle()

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def text(self, selector):
        return self.find(selector).text

    def each(self, selector, expression):
        return self.browser.execute_script(
            f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})", selector
        )

    def settle(self):
        state = "e.querySelector('#error:not([hidden])')?.innerText ?? e.querySelector('#board').ariaBusy"
        wait_until(lambda: self.each("body", state) not in ([None], ["true"]))
        assert self.each("body", state) == ["false"] and self.browser.get_log("browser") == []

    def point(self, selector):
        self.find(selector).click()
        self.settle()

    def click(self, *selectors):
        """Much quicker than moving the pointer."""
        for selector in selectors:
            assert self.each(selector, "e.checkVisibility() && !e.click()") == [True]
            self.settle()

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()
        self.settle()

    def choose(self, name, value):
        self.point(f"#{name} option[value='{value}']")

    def move(self, name):
        squares = (name[:2], name[2:4])
        self.click(*(f"[aria-label^='{square},']" for square in squares if square))

    def moves(self):
        return self.text("#moves").split()[1:]

    def owners(self):
        return self.each(".cell", "e.querySelector('.player-0') ? 1 : e.querySelector('.player-1') ? -1 : 0")

    def curl(self):
        return json.loads(subprocess.run(self.text("#curl"), shell=True, check=True, capture_output=True).stdout)

    def photograph(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            self.browser.save_screenshot(f"{folder}/{name}.png")


def run_module(browser, server, body):
    Page(browser, server.port, "connect4")
    imports = "const { Client, BoardevalError } = await import('/boardeval.js'), client = new Client(location.origin);"
    return browser.execute_script(f"return (async () => {{ {imports} {body} }})()")
