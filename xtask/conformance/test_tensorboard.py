"""The real TensorBoard, with each of its two loaders, shows what the journal holds."""

import io
import json
import re
import shutil
import struct
import subprocess
import sys
import time
import urllib.parse
import urllib.request

from harness import Scratch, image_line, log_lines, tallow, train_gpt
from PIL import Image

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def as_f32(value):
    return struct.unpack("f", struct.pack("f", value))[0]


class Board:
    def __init__(self, test, logdir, loader):
        flags = f"--host=127.0.0.1 --port=0 --reload_interval=1 --load_fast={loader}".split()
        command = [sys.executable, "-m", "tensorboard.main", f"--logdir={logdir}", *flags]
        process = test.enterContext(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        test.addCleanup(process.terminate)
        self.test = test
        self.url = next(found for line in process.stderr for found in re.findall(r"http://127.0.0.1:\d+", line))

    def ask(self, route, **query):
        with DIRECT.open(f"{self.url}/data/{route}?{urllib.parse.urlencode(query)}") as reply:
            return json.load(reply)

    def curves(self):
        def curve(run, tag):
            return [(step, value) for _, step, value in self.ask("plugin/scalars/scalars", run=run, tag=tag)]

        runs = self.ask("plugin/scalars/tags").items()
        return {(run.rpartition("-")[0], tag): curve(run, tag) for run, tags in runs for tag in tags}

    def images(self):
        found = []
        for run, tags in self.ask("plugin/images/tags").items():
            for tag in tags:
                for entry in self.ask("plugin/images/images", run=run, tag=tag):
                    with DIRECT.open(f"{self.url}/data/plugin/images/individualImage?{entry['query']}") as reply:
                        image = Image.open(io.BytesIO(reply.read()))
                    found.append((tag, entry["step"], image.height, image.width, image.tobytes()))
        return found

    def wait_for(self, expected, read=curves):
        for _ in range(100):
            if read(self) == expected:
                return
            time.sleep(0.2)
        self.test.assertEqual(read(self), expected)

    def rates(self):
        request = {"experimentName": "", "allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 10}
        groups = self.ask("plugin/hparams/session_groups", request=json.dumps(request))["sessionGroups"]
        return {group["name"].rpartition("-")[0]: group["hparams"].get("lr") for group in groups}


class TensorBoard(Scratch):
    def journalled(self):
        curves = {}
        for point in tallow("runs", "export", "slow", "fast", "--dir", self.dir / "runs"):
            curves.setdefault((point["name"], point["key"]), []).append((point["step"], as_f32(point["value"])))
        return curves

    def test_two_learning_rates_live_and_exported_through_a_resume(self):
        (self.dir / "live").mkdir()
        live = [Board(self, self.dir / "live", loader) for loader in ("true", "false")]
        for name, lr in [("slow", 1e-4), ("fast", 4e-3)]:
            train_gpt(self.dir, name, lr, TALLOW_TENSORBOARD="live")
        first = self.journalled()
        self.assertGreater(first["slow", "val/loss"][-1][1], 2 * first["fast", "val/loss"][-1][1])
        for board in live:
            board.wait_for(first)
            self.assertEqual(board.rates(), {"slow": 1e-4, "fast": 4e-3})

        # The second epoch is run again, at another rate.
        shutil.rmtree(max(path for path in (self.dir / "fast").iterdir() if path.is_dir()))
        train_gpt(self.dir, "fast", 1e-3, TALLOW_TENSORBOARD="live")
        second = self.journalled()
        self.assertNotEqual(first["fast", "train/loss"], second["fast", "train/loss"])
        self.assertEqual(len(first["fast", "val/loss"]), len(second["fast", "val/loss"]))

        flags = "--format", "tensorboard", "--out", self.dir / "exported", "--dir", self.dir / "runs"
        tallow("runs", "export", "slow", "fast", *flags)
        # A run of images, whose second step is logged twice.
        images = [
            ("val/sample", step, 2, 3, bytes(range(start, start + 18))) for step, start in [(1, 0), (2, 50), (2, 99)]
        ]
        log_lines(self.dir / "runs", [image_line(step, key, *rest) for key, step, *rest in images])
        tallow("runs", "export", "from stdin", *flags)
        exported = [Board(self, self.dir / "exported", loader) for loader in ("true", "false")]
        for board in live + exported:
            board.wait_for(second)
        for board in exported:
            board.wait_for([images[0], images[2]], Board.images)
            self.assertRegex(board.rates()["fast"], r"^0.004, then 0.001 after step \d+$")
