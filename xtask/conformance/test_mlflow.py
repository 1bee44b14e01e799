"""A real server is killed in the middle of a run; MLflow's own client then reads every point once."""

import math
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
from harness import DEBUG, Scratch, image_line, tallow
from mlflow import MlflowClient
from mlflow_server import Server
from PIL import Image


class MLflow(Scratch):
    def setUp(self):
        super().setUp()
        self.server = Server(self.dir)
        self.addCleanup(self.server.kill)
        clean = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_TRACKING")}
        ours = {"MLFLOW_TRACKING_URI": self.server.uri, "TALLOW_RUNS": str(self.dir / "runs")}
        self.enterContext(mock.patch.dict(os.environ, clean | ours, clear=True))
        self.client = MlflowClient(self.server.uri)

    def runs(self, name):
        experiment = self.client.get_experiment_by_name(name)
        return self.client.search_runs([experiment.experiment_id]) if experiment else []

    def history(self, run, key):
        return sorted((point.step, point.value) for point in self.client.get_metric_history(run.info.run_id, key))

    def wait_for_step(self, step):
        for _ in range(600):
            if any(run.data.metrics.get("train/loss", 0) >= step for run in self.runs("examples")):
                return
            time.sleep(0.2)
        self.fail(f"step {step} never reached the server")

    def images(self, run_id):
        """Each file's key, step, kind and pixels. Its name is taken apart as MLflow's pages do it."""
        found = []
        for file in self.client.list_artifacts(run_id, "images"):
            key, step_word, step, time_word, timestamp, _, *kind = Path(file.path).stem.split("+")
            self.assertEqual((step_word, time_word, timestamp.isdigit()), ("step", "timestamp", True))
            self.assertIn(Path(file.path).suffix, (".png", ".webp"))
            with Image.open(self.client.download_artifacts(run_id, file.path, str(self.dir))) as image:
                pixels = None if kind else (image.size, image.tobytes())
            found.append((key.replace("~", "/"), int(step), kind, pixels))
        return sorted(found)

    def assert_images_are_as_mlflows_own(self, run, pixels_by_step):
        own = self.client.create_run("0").info.run_id
        for step, pixels in pixels_by_step.items():
            self.client.log_image(own, Image.frombytes("RGB", (3, 2), pixels), key="val/sample", step=step)
        images = self.images(run.info.run_id)
        self.assertEqual([image for image in images if image[0] == "val/sample"], self.images(own))
        self.assertEqual(len(images), 2 * len(pixels_by_step) + 2)
        tag = "mlflow.loggedImages"
        self.assertEqual(run.data.tags[tag], self.client.get_run(own).data.tags[tag])

    def test_every_point_arrives_once_through_a_restart(self):
        (self.dir / "notes é.txt").write_text("an artifact")
        command = [DEBUG / "examples/from_stdin", self.dir / "notes é.txt"]
        job = self.enterContext(subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True))

        def train(steps):
            job.stdin.writelines(f"{step} train.loss {step}\n" for step in steps)
            job.stdin.flush()

        train(range(1, 501))  # Before the server exists.
        job.stdin.writelines(image_line(step, "val.sample", 2, 3, bytes(range(18))) for step in (1, 2))
        job.stdin.write(image_line(1, "../<b>#%+~" + "棋" * 200, 1, 1, bytes(3)))
        job.stdin.flush()
        self.server.start()
        self.wait_for_step(500)
        train(range(501, 12_001))
        self.wait_for_step(1500)
        self.server.kill()  # With most of those still on their way.
        train(range(12_001, 12_501))
        self.server.start()
        tallow("runs", "sync")  # Beside the live run.
        self.wait_for_step(12_500)
        job.stdin.write(image_line(2, "val.sample", 2, 3, bytes(range(50, 68))))
        job.stdin.write("12501 acc@1 NaN\n12502 acc@1 -inf\n12503 कि 1\n12504 f(x) 0.1\n")
        self.assertEqual((job.communicate()[1], job.returncode), ("", 0))

        for progress in self.dir.glob("runs/*/mlflow-*.json"):
            progress.unlink()
        self.assertEqual([synced["sent_points"] for synced in tallow("runs", "sync")], [0])

        (run,) = self.runs("examples")
        self.assertEqual(self.history(run, "train/loss"), [(step, step) for step in range(1, 12_501)])
        (_, nan), (_, low) = self.history(run, "acc_at_1")
        self.assertTrue(math.isnan(nan) and low <= -sys.float_info.max)
        self.assertEqual(self.history(run, "क_x93f_"), [(12_503, 1)])
        self.assertEqual(self.history(run, "f_x28_x_x29_"), [(12_504, 0.1)])
        self.assertEqual((run.info.status, run.info.run_name), ("FINISHED", "from stdin"))
        self.assertEqual(run.data.params["log.every"], "1")
        with mock.patch.dict(os.environ, {"MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}):
            copy = self.client.download_artifacts(run.info.run_id, "notes é.txt", str(self.dir / "runs"))
            self.assert_images_are_as_mlflows_own(run, {1: bytes(range(18)), 2: bytes(range(50, 68))})
        self.assertEqual(Path(copy).read_text(), "an artifact")

        # The check reads its points back, and keeps out of the run that the environment names.
        os.environ["MLFLOW_RUN_ID"] = run.info.run_id
        (report,) = tallow("check", "metrics")
        self.assertEqual(report["checks"][-1]["status"], "passed")
        (own,) = self.runs("tallow-check")
        self.assertEqual(self.history(own, "metrics/probe"), [(10, 5.5), (20, 15.5), (25, 23.0)])
