"""What happens around the package: a new working folder, a changed file, a fork, too little memory."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import harness
import made_data
import numpy as np

import tallow

TOKENS = {"dtype": "u16", "seq_len": 8, "batch_size": 4}
SCENES = {"buckets": ["16x16:2+1:2"]}


def first_batches(loader):
    return list(itertools.islice(loader, 3))


class WithData(harness.Scratch):
    def setUp(self):
        super().setUp()
        made_data.make(self.dir)
        shutil.copy(made_data.RELEASED / "cache.delta", self.dir)
        (self.dir / "elsewhere").mkdir()
        self.enterContext(contextlib.chdir(self.dir))
        self.enterContext(mock.patch.dict(os.environ, TALLOW_CACHE="cache", TALLOW_RUNS="runs"))

    def output_of(self, script, *arguments):
        """Runs it in a process of its own, which must end in good order."""
        command = [sys.executable, "-c", script, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout


class ChangingTheFolder(WithData):
    def assert_unmoved(self, open_dataset, split="train"):
        dataset = open_dataset()
        with contextlib.chdir("elsewhere"):
            found = first_batches(getattr(dataset, split)())
        self.assertTrue(found)
        np.testing.assert_equal(found, first_batches(getattr(open_dataset(), split)()))
        self.assertEqual(os.listdir("elsewhere"), [])

    def test_token_files_and_shards_with_their_indexes(self):
        for split in ("train", "val", "test"):
            Path("ids", split).mkdir(parents=True)
            shutil.copy("train.bin", f"ids/{split}/a.bin")
            Path("shards", split).mkdir(parents=True)
            with tallow.RecordWriter(f"shards/{split}/a.tfrecord") as writer:
                for row in range(20):
                    writer.write({"input_ids": list(range(row, row + 9))})
        for split in ("train", "validation", "test"):
            self.assert_unmoved(lambda: tallow.Tokens({"ids": 1}, **TOKENS), split)
            self.assert_unmoved(lambda: tallow.Tokens("ids", eos=5, pack="fit", **TOKENS), split)
            self.assert_unmoved(lambda: tallow.Tokens("shards", pack="records", batch_size=4), split)
            self.assert_unmoved(lambda: tallow.Tokens("shards", pack="records", index_dir="own", batch_size=4), split)

    def test_scenes_keep_their_images_and_their_names(self):
        Path("lists").mkdir()
        Path("lists/all.txt").write_text("".join(f"scenes/{name}\n" for name in sorted(os.listdir("scenes"))))
        for path in ("scenes", "./scenes", "lists/all.txt"):
            self.assert_unmoved(lambda path=path: tallow.Scenes(path, **SCENES))
        self.assert_unmoved(lambda: tallow.Scenes("scenes", **SCENES), "all")

    def test_a_scene_whose_cameras_are_too_many_to_keep(self):
        Path("long").mkdir()
        image = next(iter(tallow.Scenes("scenes", **SCENES).all()))["inputs"]["paths"][0][0]
        name = Path(shutil.copy(image, "long")).name
        frame = {"file_path": name, "w2c": np.eye(4, dtype=int).tolist(), "fxfycxcy": [3, 3, 2, 1]}
        Path("long/opencv_cameras.json").write_text(json.dumps([frame] * 50_001))
        self.assert_unmoved(lambda: tallow.Scenes("long", buckets=["4x4:1+1:1"], poses="world"))

    def test_screens_with_their_cache_and_vocabulary(self):
        names = tallow.Cells("screen.h5ad", batch_size=2).gene_names
        Path("ids.json").write_text(json.dumps({name: 9 + at for at, name in enumerate(names)}))
        settings = {"batch_size": 2, "delta": "cache.delta", "vocabulary": "ids.json"}
        self.assert_unmoved(lambda: tallow.Cells("screen.h5ad", **settings))
        shutil.copytree(made_data.ROOT / "fixtures/screens/2.zarr", "screen.zarr")
        self.assert_unmoved(lambda: tallow.Cells("screen.zarr", batch_size=2, memory=0))

    def test_writers_readers_and_runs(self):
        Path("elsewhere/a").write_text("mine")
        records = tallow.RecordWriter("a")
        cache = tallow.DeltaWriter("b", 2)
        run = tallow.Run("go", "moved")
        with contextlib.chdir("elsewhere"), records, cache, run:
            records.write(b"one")
            cache.add("cell", np.eye(2))
            run.artifact("a")
        reader = tallow.RecordReader("a")
        opened = tallow.DeltaCache("b")
        with contextlib.chdir("elsewhere"):
            self.assertEqual(list(reader), [b"one"])
            self.assertEqual(opened.row_stats(["cell"], ["cell"], [0, 1]).shape, (1, 2, 4))
        self.assertEqual((os.listdir("elsewhere"), Path("elsewhere/a").read_text()), (["a"], "mine"))
        self.assertEqual(harness.tallow("runs", "list")[0]["status"], "finished")


CHANGE = """
import faulthandler, os, sys
import numpy as np
import tallow

path, change, handler = sys.argv[1:]
if handler == "before":
    faulthandler.enable()
if path.endswith(".bin"):
    loader = tallow.Tokens(path, dtype="u16", seq_len=4096, batch_size=4).train()
    read = lambda: list(loader.epoch(0))
elif path.endswith(".delta"):
    cache = tallow.DeltaCache(path)
    read = lambda: cache.row_stats(["a"], ["b"], list(range(200)))
else:
    loader = tallow.Cells(path, batch_size=2, batches_per_condition=2, memory=0).train()
    read = lambda: list(loader.epoch(0))
read()
if handler == "after":
    faulthandler.enable()
if change == "cut":
    os.truncate(path, 0)
else:
    with open(path, "r+b") as file:
        file.write(bytes(os.path.getsize(path)))
try:
    read()
except (OSError, ValueError) as error:
    print(error)
"""


class ChangingAFile(WithData):
    def assert_named(self, changes, handlers):
        (np.arange(1 << 18) % 999).astype("<u2").tofile("long.bin")
        with tallow.DeltaWriter("wide.delta", 200) as writer:
            for cell in "ab":
                writer.add(cell, np.ones((200, 200)))
        files = ("long.bin", "screen.h5ad", "wide.delta")
        for name, change, handler in itertools.product(files, changes, handlers):
            path = shutil.copy2(name, f"{change}-{handler}-{name}")
            self.assertRegex(self.output_of(CHANGE, path, change, handler), f"{path}.*has changed")

    def test_a_file_that_is_cut_or_rewritten_is_named_and_kills_nothing(self):
        self.assert_named(["cut", "rewrite"], ["none", "before"])

    def test_a_rewritten_file_with_faulthandler_enabled_late(self):
        self.assert_named(["rewrite"], ["after"])


FORK = """
import os, sys
import tallow

run = tallow.Run("go", sys.argv[1])
if os.fork() == 0:
    print("forked", flush=True)
    sys.stdin.read()
elif sys.argv[1] == "finished":
    run.end()
os._exit(0)
"""


class Forking(WithData):
    def test_a_child_that_outlives_the_run_does_not_keep_its_lock(self):
        for status in ("finished", "killed"):
            command = [sys.executable, "-c", FORK, status]
            # The child lives until this block closes its input.
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
                assert parent.stdout
                self.assertEqual((parent.stdout.readline(), parent.wait()), (b"forked\n", 0))
                run = harness.tallow("runs", "list")[-1]
                self.assertEqual(run["status"], status)
                with tallow.Run("go", status, resume=run["id"], step=0) as resumed:
                    self.assertEqual(resumed.id, run["id"])


OVERSIZED = """
import os, resource
os.environ.update(OPENBLAS_NUM_THREADS="1", RAYON_NUM_THREADS="2")
import tallow

resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))
for dataset in (
    tallow.Tokens("train.bin", dtype="u16", seq_len=512, batch_size=1 << 20, keep_remainder=True, threads=2),
    tallow.Scenes("scenes", buckets=["16384x16384:2+1:1"], threads=2),
    tallow.Cells("screen.h5ad", batch_size=1 << 20, delta="cache.delta", obs=["condition"], threads=2),
):
    try:
        next(iter(dataset.train()))
    except MemoryError as error:
        print(error)
print(next(iter(tallow.Tokens("train.bin", dtype="u16", seq_len=8, batch_size=4, threads=2).train()))["real_rows"])
"""


class TooLittleMemory(WithData):
    def test_an_oversized_batch_raises_and_python_goes_on(self):
        self.assertRegex(self.output_of(OVERSIZED), r"\A(a batch needs \d+ MiB.*\n){3}4\n")
