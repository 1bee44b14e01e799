"""The check's page and that of `runs compare` in a real browser, with markup in names."""

import json
import math
import os
import struct
import subprocess
import zlib
from xml.etree import ElementTree

from harness import TALLOW, Scratch, image_line, log_lines, tallow, train_gpt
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


def text(string):
    return struct.pack("<I", len(string.encode())) + string.encode()


def write_run(folder, name, params, metrics):
    """As docs/reference/formats.md has it, in the experiment `sweep`. A metric is its steps, each with a value."""

    def frame(body):
        return b"".join(part + struct.pack("<I", zlib.crc32(part)) for part in (struct.pack("<I", len(body)), body))

    bodies = [b"\x01" + bytes(8) + text(folder.name) + text("sweep") + text(name)]
    bodies += [b"\x03" + text(key) + text(value) for key, value in params.items()]
    for metric, samples in metrics.items():
        key = text(metric)
        points = [struct.pack("<Qd", step, value) + key for step, value in samples]
        bodies += [b"\x02" + bytes(8) + b"".join(points[at : at + 1000]) for at in range(0, len(points), 1000)]
    folder.mkdir(parents=True)
    (folder / "journal").write_bytes(b"TLWJOURN\x01\0\0\0" + b"".join(map(frame, bodies)))


def write_journal(folder, name, values):
    """A run with one param and one metric, both called as the run is."""
    write_run(folder, name, {name: name}, {name: enumerate(values)})


class Comparison(Scratch):
    def open(self, *runs):
        path = self.dir / "runs.html"
        compared = tallow("runs", "compare", *runs, "--dir", self.dir / "runs", "--html", path)
        browser = self.enterContext(sync_playwright()).chromium.launch(executable_path=os.environ["CHROMIUM"])
        self.page = browser.new_page(offline=True, viewport={"width": 1200, "height": 900})
        events = []
        self.page.on("request", lambda request: events.append(request.url))
        for kind in ("pageerror", "console", "dialog"):
            self.page.on(kind, lambda event: events.append(str(event)))
        self.addCleanup(lambda: self.assertEqual(events, [path.as_uri()]))
        self.page.goto(path.as_uri())
        self.page.wait_for_selector("path", state="attached")
        return compared

    def places(self, path):
        return [tuple(map(float, place.split(","))) for place in path.get_attribute("d")[1:].split("L")]

    def column(self, table, name):
        index = self.page.locator(f"{table} th").all_inner_texts().index(name)
        return [cell.strip() for cell in self.page.locator(f"{table} td:nth-child({index + 1})").all_inner_texts()]

    def point_at(self, picture, place):
        box = picture.bounding_box()
        scale = box["width"] / 480
        self.page.mouse.move(box["x"] + place[0] * scale, box["y"] + place[1] * scale)
        return self.page.inner_text("#tip")

    def test_two_learning_rates_are_told_apart(self):
        for name, lr in [("slow", 1e-4), ("fast", 4e-3)]:
            train_gpt(self.dir, name, lr)
        compared = self.open("slow", "fast")
        self.assertEqual(self.page.locator("th.param").all_inner_texts(), ["lr"])
        self.assertEqual(
            [self.column("#runs", name) for name in ("run", "lr")], [["slow", "fast"], ["0.0001", "0.004"]]
        )
        picture = self.page.get_by_role("img", name="train/loss")
        slow, fast = picture.locator("path").all()
        losses = [run["metrics"]["train/loss"] for run in compared]
        gap = (losses[0]["last"] - losses[1]["last"]) / (losses[0]["max"] - losses[1]["min"])
        height = self.places(fast)[-1][1] - self.places(slow)[0][1]
        self.assertGreater(gap, 1 / 3)
        self.assertAlmostEqual((self.places(fast)[-1][1] - self.places(slow)[-1][1]) / height, gap, delta=0.01)
        self.assertNotEqual(*(path.evaluate("path => getComputedStyle(path).stroke") for path in (slow, fast)))
        tip = self.point_at(picture, self.places(fast)[-1])
        for loss in losses:
            self.assertIn(f"{loss['last']:.6g} @ {loss['last_step']}", tip)

        self.page.get_by_role("checkbox", name="slow").uncheck()
        self.assertEqual(picture.locator("path").count(), 1)
        self.page.fill("#filter", "VAL")
        self.assertEqual(self.page.locator("figcaption:visible").all_inner_texts(), ["val/loss"])
        self.page.set_viewport_size({"width": 360, "height": 700})
        self.assertEqual(self.page.evaluate("document.documentElement.scrollWidth"), 360)

    def test_smoothing_and_the_log_scale_with_names_that_stay_text(self):
        name = HOSTILE + "</script><!--{script}"
        write_journal(self.dir / "runs/one", name, [1, 10, 100, math.nan])
        write_journal(self.dir / "runs/two", "other", [0])
        self.open("one", "two")
        self.assertEqual(self.page.locator("figcaption").first.text_content(), name)
        self.assertEqual([self.page.locator(tag).count() for tag in ("script", "img")], [2, 0])
        picture = self.page.locator("svg").first
        low, middle, high = (top for _, top in self.places(picture.locator(".raw")))
        self.assertAlmostEqual((low - middle) / (low - high), 9 / 99, places=2)
        self.page.check("#log")
        places = self.places(picture.locator(".raw"))
        self.assertAlmostEqual(places[1][1], (low + high) / 2, places=0)

        self.page.fill("#smoothing", "0.5")
        self.assertIn(f"smoothed {(100 + 10 / 2 + 1 / 4) / 1.75:.6g}", self.point_at(picture, places[2]))
        self.assertIn("NaN @ 3", self.point_at(picture, (462, 20)))

    def test_a_million_points_make_a_small_page_that_keeps_its_spikes(self):
        values = [2 + math.sin(step) / 10 for step in range(1_000_000)]
        values[123_456], values[765_432] = 9, -4
        write_journal(self.dir / "runs/one", "loss", values)
        self.open("one")
        self.assertLess((self.dir / "runs.html").stat().st_size, 200_000)
        picture = self.page.locator("svg")
        self.page.fill("#smoothing", "0.9")
        by_height = sorted(self.places(picture.locator(".raw")), key=lambda place: place[1])
        self.assertIn("9 @ 123456", self.point_at(picture, by_height[0]))
        self.assertIn("-4 @ 765432", self.point_at(picture, by_height[-1]))

    def write_sweep(self):
        """Five rates with four seeds. A loss is its rate's rank times ten, plus the seed squared, less the step."""
        for rank, lr in enumerate(["1e-4", "0.001", "0.01", "2", "10"]):
            for seed in range(4):
                # The last seed logs other steps, and stops early.
                steps = [0, 2] if seed == 3 else [0, 1, 2, 3]
                score = math.nan if (rank, seed) == (0, 0) else (7 * (4 * rank + seed)) % 20
                metrics = {"loss": [(step, 10 * rank + seed**2 - step) for step in steps], "score": [(3, score)]}
                params = {"lr": lr, "seed": str(seed), "epochs": "3"}
                write_run(self.dir / f"runs/{rank}{seed}", f"run{rank}{seed}", params, metrics)

    def test_a_sweep_leads_with_one_table_that_sorts(self):
        self.write_sweep()
        self.open("--experiment", "sweep")
        self.assertEqual(self.page.locator("#runs th").all_inner_texts()[:6], "run status lr seed score loss".split())
        table = self.page.locator("#runs").bounding_box()
        self.assertLess(table["y"] + table["height"], 700)
        self.assertEqual(self.page.locator("figcaption").all_inner_texts(), ["loss"])
        for scheme in ("light", "dark"):
            self.page.emulate_media(color_scheme=scheme)
            strokes = self.page.locator("path").evaluate_all("all => all.map(path => getComputedStyle(path).stroke)")
            self.assertEqual(len(set(strokes)), 20)

        rising = [str(score) for score in range(1, 20)]
        for expected in (rising, rising[::-1]):
            self.page.get_by_role("button", name="score").click()
            self.assertEqual(self.column("#runs", "score"), [*expected, "NaN"])
        self.page.get_by_role("button", name="lr").click()
        self.assertEqual(self.column("#runs", "lr")[::4], ["1e-4", "0.001", "0.01", "2", "10"])
        self.page.select_option("#score", "max")
        self.assertEqual(self.column("#runs", "loss")[:4], ["0 @ 0", "1 @ 0", "4 @ 0", "9 @ 0"])

    def test_a_group_is_a_mean_and_a_band(self):
        self.write_sweep()
        self.open("--experiment", "sweep", "--group-by", "lr")
        self.assertEqual(self.column("#groups", "score")[:2], ["NaN NaN to NaN", "8.5 2 to 15"])
        picture = self.page.locator("svg")
        picture.scroll_into_view_if_needed()
        self.assertEqual([picture.locator(kind).count() for kind in (".raw", ".band")], [5, 5])
        means = self.places(picture.locator(".raw").nth(1))
        self.assertIn("lr=0.001\t12.5 @ 1\t9 to 18 in 4 run(s)", self.point_at(picture, means[1]))
        self.assertIn("lr=0.001\t8.66667 @ 3\t7 to 11 in 3 run(s)", self.point_at(picture, means[3]))
        band = self.places(picture.locator(".band").nth(1))
        top, bottom = band[0][1], band[-1][1]
        self.assertAlmostEqual((bottom - means[0][1]) / (bottom - top), 3.5 / 9, places=2)

        self.page.get_by_role("checkbox", name="run13").uncheck()
        self.assertEqual(self.column("#groups", "runs"), ["4", "3", "4", "4", "4"])
        self.page.select_option("#group-by", label="seed")
        self.assertEqual(self.page.locator("#legend span").all_inner_texts(), [f"seed={seed}" for seed in range(4)])

    def test_a_slider_shows_each_steps_image_under_a_key_that_stays_text(self):
        key = "</script><img/src=x/onerror=alert(1)>"
        lines = [image_line(step, key, 1, 2, bytes([step, 2, 3, 4, 5, 6])) for step in (10, 20)]
        log_lines(self.dir / "runs", ["1 loss 2\n", "2 loss 1\n", *lines])
        self.open("from stdin")
        self.assertEqual(self.page.inner_text("#images figcaption"), key)
        pixels = """async (image) => {
            await image.decode();
            const canvas = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
            canvas.drawImage(image, 0, 0);
            return [...canvas.getImageData(0, 0, 2, 1).data];
        }"""
        self.assertEqual(self.page.locator("img").evaluate(pixels), [20, 2, 3, 255, 4, 5, 6, 255])
        self.page.get_by_role("slider", name="Step of").fill("0")
        self.assertEqual(self.page.locator("img").evaluate(pixels), [10, 2, 3, 255, 4, 5, 6, 255])
        self.assertEqual(self.page.inner_text("#images output"), "step 10")
