"""The check's page in a real browser, with markup in a file's name."""

import json
import os
import subprocess
from xml.etree import ElementTree

from harness import TALLOW, Scratch
from playwright.sync_api import sync_playwright

HOSTILE = "<img src=x onerror=alert(1)>\"&amp;'<script>棋\x1b"
BACKGROUND = "getComputedStyle(document.body).backgroundColor"


class Page(Scratch):
    def test_shows_the_cause_first_as_text_and_loads_nothing(self):
        (self.dir / HOSTILE).write_text("no screen")
        line = [TALLOW, "check", "scenes", "cells", "--cells", HOSTILE, "--out", "out"]
        self.assertEqual(subprocess.run(line, cwd=self.dir, env={}, capture_output=True, check=False).returncode, 1)
        report, shown = json.loads((self.dir / "out/report.json").read_text()), HOSTILE.replace("\x1b", "\\u{1b}")

        junit = ElementTree.parse(self.dir / "out/junit.xml")
        self.assertEqual(len(junit.findall("testsuite/testcase")), len(report["checks"]))
        self.assertIn(shown, junit.find("testsuite[@name='cells']/testcase/failure").get("message"))

        browser = self.enterContext(sync_playwright()).chromium.launch(executable_path=os.environ["CHROMIUM"])
        page, requests, url = browser.new_page(offline=True), [], (self.dir / "out/report.html").as_uri()
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        self.assertEqual(requests, [url])
        self.assertEqual(page.inner_text("body > :first-child"), "tallow check failed")
        self.assertIn(shown, page.inner_text("body > :nth-child(3)"))
        self.assertEqual([page.locator(tag).count() for tag in ("script", "img")], [0, 1])
        self.assertGreater(page.evaluate("document.images[0].naturalWidth"), 300)
        self.assertGreater(page.locator("polyline").first.bounding_box()["height"], 50)

        light = page.evaluate(BACKGROUND)
        page.emulate_media(color_scheme="dark")
        self.assertEqual((light, page.evaluate(BACKGROUND)), ("rgb(255, 255, 255)", "rgb(16, 20, 26)"))
        page.set_viewport_size({"width": 360, "height": 700})
        self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), 360)
