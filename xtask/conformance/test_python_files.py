"""The package's records, delta cache and logger."""

import math
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import harness
import made_data
import numpy as np
import torch
from PIL import Image
from test_python_loaders import WithData

import tallow


class Records(WithData):
    def test_examples_are_those_that_the_command_line_reads(self):
        example = {"ids": torch.arange(6).reshape(2, 3), "one": 7, "x": [0.5], "raw": b"a\0", "texts": ["é", b"\0"]}
        for compression in ("none", "gzip", "zlib"):
            with tallow.RecordWriter("a.tfrecord", compression=compression) as writer:
                for _ in range(5000):
                    writer.write(example | {"none": []})
            found = list(tallow.ExampleReader("a.tfrecord"))
            plain = {key: list(value) for key, value in found[-1].items()}
            expected = {"ids": [0, 1, 2, 3, 4, 5], "one": [7], "x": [0.5], "none": []}
            self.assertEqual(plain, expected | {"raw": [b"a\0"], "texts": ["é".encode(), b"\0"]})
            self.assertEqual((len(found), found[0]["ids"].dtype, found[0]["x"].dtype), (5000, np.int64, np.float32))
            (info,) = harness.tallow("records", "info", "a.tfrecord")
            self.assertEqual((info["records"], info["compression"]), (5000, compression))

    def test_a_file_from_the_independent_writer_is_copied_byte_for_byte(self):
        source = made_data.ROOT / "fixtures/v1/records.tfrecord"
        with tallow.RecordWriter("copy") as writer:
            for record in tallow.RecordReader(source):
                writer.write(record)
        self.assertEqual(Path("copy").read_bytes(), source.read_bytes())

    def test_a_sequence_example_keeps_its_lists(self):
        def field(number, data):
            return bytes([number << 3 | 2, len(data)]) + data

        def ids(*numbers):
            return field(3, field(1, bytes(numbers)))

        def named(name, value):
            return field(1, field(1, name) + field(2, value))

        with tallow.RecordWriter("a") as writer:
            writer.write(
                field(1, named(b"id", ids(7))) + field(2, named(b"moves", field(1, ids(1, 2)) + field(1, ids(3))))
            )
            writer.write({"names": np.array(["x", "é"])})
        sequence, texts = tallow.ExampleReader("a")
        self.assertEqual((list(sequence["id"]), list(map(list, sequence["moves"]))), ([7], [[1, 2], [3]]))
        self.assertEqual(texts, {"names": [b"x", "é".encode()]})

    def test_damage_comes_after_the_sound_records(self):
        with tallow.RecordWriter("a") as writer:
            for record in (b"one", b"two", b"three"):
                writer.write(record)
        Path("a").write_bytes(Path("a").read_bytes().replace(b"three", b"there"))
        reader = tallow.RecordReader("a")
        self.assertEqual([next(reader), next(reader)], [b"one", b"two"])
        self.assertRaisesRegex(ValueError, "a, record 2 at byte 38: data checksum", next, reader)
        self.assertRaises(FileNotFoundError, tallow.ExampleReader, "nowhere")

    def test_a_writer_that_fails_leaves_nothing(self):
        before = set(os.listdir())
        with self.assertRaisesRegex(TypeError, "too large for int64"), tallow.RecordWriter("a") as writer:
            self.assertRaisesRegex(TypeError, '"x" holds object', writer.write, {"x": None})
            writer.write({"x": np.array([2**63], np.uint64)})
        self.assertEqual(set(os.listdir()), before)
        self.assertRaisesRegex(ValueError, "closed", writer.write, b"")


class Deltas(WithData):
    def test_statistics_equal_the_dense_ones_by_either_way_in(self):
        attention = torch.randn(4, 30, 30, generator=torch.Generator().manual_seed(0))
        top = attention.abs().topk(5).indices
        kept = torch.zeros_like(attention).scatter(-1, top, attention.gather(-1, top))
        with tallow.DeltaWriter("a.delta", 30, top_k=5, precision="f32") as writer:
            writer.add("0", attention[0])
            writer.add("1", attention[1].T.contiguous().T.double())
            self.assertRaisesRegex(ValueError, "2 axes", writer.add, "bad", attention)
            self.assertRaisesRegex(ValueError, "bad", writer.add_top_k, "bad", kept[2], -torch.ones(30, 30).long())
            self.assertRaises(TypeError, writer.add_top_k, "swapped", top[2], attention[2, :, :5])
            for cell in (2, 3):
                writer.add_top_k(str(cell), attention[cell].gather(-1, top[cell]), top[cell].int())

        cache, genes = tallow.DeltaCache("a.delta"), torch.tensor([29, 3, 11, 4, 17, 20])
        dense = (kept[[2, 3]] - kept[[0, 1]])[:, genes][:, :, genes]
        expected = torch.stack([dense.mean(-1), dense.std(-1), dense.amax(-1), dense.amin(-1)], -1)
        np.testing.assert_array_equal(cache.lookup_delta(["0", "1"], ["2", "3"], genes), dense)
        np.testing.assert_allclose(cache.row_stats(["0", "1"], ["2", "3"], genes), expected, atol=1e-6)
        self.assertEqual((cache.cell_names, cache.gene_names, cache.genes), (["0", "1", "2", "3"], None, 30))
        self.assertRaisesRegex(TypeError, "not bool", cache.row_stats, ["0"], ["1"], [True, False])
        self.assertRaisesRegex(ValueError, "no gene -1", cache.row_stats, ["0"], ["1"], [-1])
        self.assertRaisesRegex(ValueError, "stranger", cache.row_stats, ["0"], ["stranger"], [1, 2])

    def test_a_models_own_bf16_tensors_are_taken(self):
        attention = torch.tensor([[0.5, 0.0], [0.25, -3.0]], dtype=torch.bfloat16, requires_grad=True)
        with tallow.DeltaWriter("a.delta", 2) as writer:
            writer.add("whole", attention)
            writer.add_top_k("top", *attention.topk(1))
        delta = tallow.DeltaCache("a.delta").lookup_delta(["top"], ["whole"], [0, 1])
        self.assertEqual(delta.tolist(), [[[0, 0], [0, -3]]])


class Runs(WithData):
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.dict(os.environ, MLFLOW_TRACKING_URI="", TALLOW_RUNS="runs"))

    def points(self, run):
        return [(point["key"], point["step"], point["value"]) for point in harness.tallow("runs", "export", run)]

    def statuses(self):
        return {run["name"]: run["status"] for run in harness.tallow("runs", "list")}

    def test_points_params_and_a_resume(self):
        with tallow.Run("go", "first", every=2) as log:
            log.params({"lr": 1.0, "model": {"dtype": torch.bfloat16, "clip": math.inf}})
            for step in range(1, 5):
                log.add("loss", torch.tensor(float(step), requires_grad=True))
                log.add("tokens", np.int32(10), "sum")
                log.commit(step)
        with tallow.Run("go", "first", resume=log.id, step=2, every=1) as again:
            again.add("loss", 9)
            again.commit(3)
        self.assertEqual(sorted(self.points(log.id)), [("loss", 2, 1.5), ("loss", 3, 9), ("tokens", 2, 20)])
        (shown,) = harness.tallow("runs", "show", again.id)
        self.assertEqual(shown["params"], {"lr": "1.0", "model.dtype": "torch.bfloat16", "model.clip": "inf"})

    def test_images_of_each_layout_and_type(self):
        rgb = np.arange(0, 240, 10, dtype=np.uint8).reshape(2, 4, 3)
        planes = torch.tensor(rgb / 255, dtype=torch.float32, requires_grad=True).permute(2, 0, 1)
        extremes = torch.tensor([[-1, 0.5, 2, math.nan]], dtype=torch.bfloat16)
        given = [rgb, planes, rgb[:, ::-1] / 255, rgb[..., 0], extremes]
        expected = [rgb, rgb, rgb[:, ::-1], rgb[..., [0, 0, 0]], [[[shade] * 3 for shade in (0, 128, 255, 0)]]]
        bad = {"batch": rgb[None], "ids": rgb.astype(int), "empty": rgb[:0], "nothing": None}
        with self.assertLogs("tallow", "WARNING") as logs, tallow.Run("go", "run") as log:
            for step, image in enumerate(given):
                log.image("val.sample", step, image)
            for key, image in bad.items():
                log.image(key, 0, image)
        self.assertRegex(" ".join(logs.output), r"batch.*\[1, 2, 4, 3\].*ids.*int64.*empty.*0 pixels.*nothing")
        (shown,) = harness.tallow("runs", "show", "run")
        self.assertEqual((list(shown["images"]), shown["metrics"]), (["val/sample"], {}))
        for stored, pixels in zip(shown["images"]["val/sample"], expected, strict=True):
            with Image.open(stored["file"]) as image:
                np.testing.assert_array_equal(np.asarray(image), pixels)

    def test_a_bad_metric_is_a_warning(self):
        with self.assertLogs("tallow", "WARNING") as logs, tallow.Run("go", "run") as log:
            log.add("vector", torch.ones(3))
            log.add("loss", 1)
            log.commit(1)
        self.assertIn("vector", logs.output[0])
        self.assertEqual(self.points("run"), [("loss", 1, 1)])

    def test_a_bad_metric_after_the_last_commit_is_a_warning_too(self):
        with self.assertLogs("tallow", "WARNING") as logs, tallow.Run("go", "run") as log:
            log.add("text", "high")
            log.write(1, {"list": [1, 2], "loss": 1})
        self.assertRegex(" ".join(logs.output), "text.*list")
        self.assertEqual((self.points("run"), self.statuses()), ([("loss", 1, 1)], {"run": "finished"}))

    def test_a_journal_that_cannot_grow_is_an_os_error(self):
        job = """if True:
            import resource, tallow
            log = tallow.Run("go", "run")
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
            log.write(1, {f"key{number}": 1 for number in range(1000)})
            log.end()
        """
        done = subprocess.run([sys.executable, "-c", job], capture_output=True, text=True, check=False)
        self.assertRegex(done.stderr.splitlines()[-1], "^OSError: .*journal: cannot write")

    def test_written_values_are_not_averaged_and_are_read_back_as_arrays(self):
        before = time.time()
        with tallow.Run("go", "run") as log:
            log.params({"lr": 0.5})
            log.tag("node", "a")
            for epoch in range(3):
                log.write(epoch, {"val.loss": torch.tensor(3.0 - epoch)})
        with tallow.Run("go", "run", resume=log.id, step=1) as again:
            again.write(2, {"val/loss": 7})
        tallow.Run("cells", "other").end()
        (run,) = tallow.Runs("runs").list("go")
        self.assertEqual((run.id, run.status, run.params()), (log.id, "finished", {"lr": "0.5"}))
        self.assertEqual(run.tags(), {"node": "a"})
        loss = tallow.Runs().find("run").metrics()["val/loss"]
        self.assertEqual((loss["step"].tolist(), loss["value"].tolist()), ([0, 1, 2], [3, 2, 7]))
        self.assertTrue(before - 0.001 <= loss["time"][0] <= time.time())
        self.assertRaisesRegex(ValueError, "no run", tallow.Runs().find, "missing")

    def test_only_the_first_process_of_lightnings_launcher_logs(self):
        for node, local, logs in [("0", "0", True), ("0", "1", False), ("1", "0", False)]:
            with mock.patch.dict(os.environ, WORLD_SIZE="4", NODE_RANK=node, LOCAL_RANK=local):
                with tallow.Run("go", "run") as log:
                    self.assertEqual(log.id is not None, logs)

    def test_the_status_tells_how_it_ended_and_only_rank_0_logs(self):
        for name, error in [("failed", OSError()), ("killed", KeyboardInterrupt()), ("finished", SystemExit(0))]:
            with self.assertRaises(type(error)), tallow.Run("go", name):
                raise error
        crash = "import tallow; log = tallow.Run('go', 'crashed'); log.add('loss', 2); log.commit(1); 1 / 0"
        subprocess.run([sys.executable, "-c", crash], capture_output=True, check=False)
        with mock.patch.dict(os.environ, RANK="1", WORLD_SIZE="2"), tallow.Run("go", "silent") as log:
            log.add("loss", 1)
        expected = {"failed": "failed", "killed": "killed", "finished": "finished", "crashed": "failed"}
        self.assertEqual((self.statuses(), log.id, self.points("crashed")), (expected, None, [("loss", 1, 2)]))
