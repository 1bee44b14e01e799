"""The package's loaders, against the command line's."""

import contextlib
import gc
import itertools
import json
import os
import signal
import threading
import time
import typing
from pathlib import Path
from unittest import mock

import harness
import made_data
import numpy as np
from PIL import Image

import tallow

TOKENS = {"dtype": "u16", "seq_len": 8, "batch_size": 4}
BUCKET = "16x16:2+1:2"


def rows(batches):
    return [batch["rows"].tolist() for batch in batches]


class WithData(harness.Scratch):
    def setUp(self):
        super().setUp()
        made_data.make(self.dir)
        self.enterContext(contextlib.chdir(self.dir))
        self.enterContext(mock.patch.dict(os.environ, TALLOW_CACHE=str(self.dir / "cache")))

    def loader(self, **settings):
        return tallow.Tokens("train.bin", **TOKENS | settings).train()


class SameAsTheCommandLine(WithData):
    def printed(self, kind, paths, table, flags=""):
        Path("job.toml").write_text(f"[{kind}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in table.items()))
        return harness.tallow(kind, "batches", *paths.split(), "--config", "job.toml", *flags.split())

    def assert_same(self, batches, lines, keys):
        batches = list(batches)
        self.assertTrue(len(batches) == len(lines) > 0)
        for batch, line in zip(batches, lines, strict=True):
            for key in keys.split():
                found = np.asarray(batch[key])
                real = found if "gene_ids" in key else found[: batch["real_rows"]]
                np.testing.assert_array_equal(real, np.asarray(line[key]).astype(found.dtype), key)

    def assert_typed(self, batch, kind):
        """It has the keys and the types of numbers that the TypedDict declares."""
        hints = typing.get_type_hints(kind)
        self.assertTrue(kind.__required_keys__ <= set(batch) <= set(hints), batch.keys())
        for key, value in batch.items():
            if typing.is_typeddict(hints[key]):
                self.assert_typed(value, hints[key])
            elif isinstance(value, np.ndarray):
                self.assertRegex(repr(hints[key]), rf"numpy\.{value.dtype}\b", key)
            else:
                self.assertIsInstance(value, typing.get_origin(hints[key]) or hints[key], key)

    def test_tokens_of_a_mix_on_one_of_three_ranks(self):
        (np.arange(500, dtype="<u2") % 37).tofile("other.bin")
        table = TOKENS | {"eos": 5, "pack": "fit", "seed": 7, "keep_remainder": True}
        loader = tallow.Tokens({"train.bin": 1, Path("other.bin"): 3}, rank=2, world_size=3, **table).train()
        lines = self.printed("tokens", "train.bin=1 other.bin=3", table, "--epoch 1 --rank 2 --world-size 3")
        self.assert_same(loader.epoch(1), lines, "inputs labels mask positions segments sources rows")
        self.assert_typed(next(iter(loader)), tallow.TokenBatch)

    def test_cells_in_pairs_and_alone(self):
        table = {"batch_size": 3, "genes": 4, "log1p": True, "obs": ["condition"]}
        table["delta"] = str(made_data.RELEASED / "cache.delta")
        screen = tallow.Cells(Path("screen.h5ad"), **table)
        keys = "src_cell_data tgt_cell_data condition_id z_stats input_gene_ids gene_ids_sub src_cell_id tgt_cell_id"
        lines = self.printed("cells", "screen.h5ad", table)
        self.assert_same(screen.train(), lines, keys)
        alone = self.printed("cells", "screen.h5ad", table, "--unpaired")
        self.assert_same(screen.unpaired(), alone, "cell_data condition_id cell_id")

        batch = next(screen.train().epoch(0))
        labels = [screen.labels("condition")[code] for code in batch["tgt_annotations"]["codes"]["condition"]]
        self.assertEqual(labels, lines[0]["tgt_annotations"]["obs"]["condition"])
        self.assertEqual((screen.conditions[screen.control_id], len(screen.gene_names)), ("ctrl", 6))
        self.assertEqual(tallow.Cells("screen.h5ad", select_genes=[4, 1]).selected_genes, screen.gene_names[1::3])
        self.assert_typed(batch, tallow.PairBatch)
        self.assert_typed(next(iter(screen.unpaired())), tallow.CellBatch)

    def test_scenes_and_their_pixels(self):
        table = {"buckets": [BUCKET, "8x8:1+1:1"], "samples_per_scene": 3}
        batches = tallow.Scenes("scenes", **table).train().epoch(0)
        count, batches = len(batches), list(batches)
        self.assertEqual(count, len(batches))
        self.assert_typed(batches[0], tallow.SceneBatch)
        for batch in batches:
            for ours, printed in [("intrinsics",) * 2, ("c2w",) * 2, ("frames",) * 2, ("paths", "images")]:
                batch[printed] = np.concatenate([batch["inputs"][ours], batch["targets"][ours]], axis=1)
        keys = "scenes replaced flipped transform scale intrinsics c2w frames images"
        self.assert_same(batches, self.printed("scenes", "scenes", table), keys)

        first = next(iter(tallow.Scenes("scenes", buckets=[BUCKET]).evaluation()))["inputs"]
        height, width, _ = np.asarray(Image.open(first["paths"][0][0])).shape
        whole = next(iter(tallow.Scenes("scenes", buckets=[f"{height}x{width}:2+1:2"]).evaluation()))["inputs"]
        expected = np.asarray(Image.open(whole["paths"][0][0]).convert("RGB")).transpose(2, 0, 1)
        np.testing.assert_array_equal(whole["images"][0, 0], expected)

    def test_games_with_their_symmetries(self):
        Path("games.sgf").write_text("".join(f"(;B[a{point}];W[pd])" for point in "abcdefghijkl"))
        tallow.Go.pack("games.sgf", "go", seq_len=8, shares=(1, 0, 0))
        table = {"batch_size": 2, "symmetries": True}
        turned = tallow.Go("go", **table).train()
        self.assert_same(turned, self.printed("go", "go", table), "inputs labels mask")
        plain = tallow.Go("go", batch_size=2).train()
        self.assertNotEqual(*([batch["inputs"].tolist() for batch in games.epoch(0)] for games in (turned, plain)))

    def test_a_config_file_serves_each_dataset_and_keywords_win_over_it(self):
        screen = {"batch_size": 3, "genes": 4, "match": [], "normalize_total": "median", "hold_out": 0.3}
        scenes = {"buckets": [BUCKET], "samples_per_scene": 3}
        for dataset, kind, path, table, keys in [
            (tallow.Tokens, "tokens", "train.bin", TOKENS | {"map_bytes": "1 MiB"}, "inputs"),
            (tallow.Cells, "cells", "screen.h5ad", screen, "src_cell_data tgt_cell_id"),
            (tallow.Scenes, "scenes", "scenes", scenes, "scenes scale"),
        ]:
            for keywords, flags in [({"seed": None}, ""), ({"seed": 9}, "--seed 9")]:
                lines = self.printed(kind, path, table | {"seed": 5}, flags)
                self.assert_same(dataset(path, config="job.toml", **keywords).train(), lines, keys)
        self.assertRaisesRegex(ValueError, r"no table \[tokens\]", tallow.Tokens, "train.bin", config="job.toml")
        self.assertRaisesRegex(FileNotFoundError, "none.toml", tallow.Tokens, "train.bin", config="none.toml")
        Path("job.toml").write_text("[tokens]\nseqlen = 3")
        self.assertRaisesRegex(ValueError, "job.toml.*seqlen", tallow.Tokens, "train.bin", config="job.toml")

    def test_the_state_is_the_cursor_in_both_directions(self):
        self.printed("tokens", "train.bin", TOKENS, "--limit 5 --save-cursor rust.json")
        batches = self.loader().epoch(0)
        for _ in range(5):
            next(batches)
        self.assertEqual(batches.state_dict(), json.loads(Path("rust.json").read_text()))
        resumed = self.loader().epoch(0)
        resumed.load_state_dict(json.loads(Path("rust.json").read_text()))
        Path("python.json").write_text(json.dumps(batches.state_dict()))
        self.assert_same(resumed, self.printed("tokens", "train.bin", TOKENS, "--cursor python.json"), "inputs")


class Iterating(WithData):
    def test_lengths_are_whole_and_stay(self):
        loader = self.loader()
        batches = loader.epochs(1, 4)
        next(batches)
        self.assertEqual((len(loader), len(batches), len(list(batches))), (24, 72, 71))
        self.assertEqual((len(loader.epochs(3, 1)), list(loader.epochs(3, 1))), (0, []))
        self.assertTrue(loader.epochs(0, None))
        self.assertRaisesRegex(TypeError, "no end", len, loader.epochs(0, None))

    def test_each_for_is_the_next_epoch(self):
        loader = self.loader()
        epochs = [rows(loader.epoch(epoch)) for epoch in range(6)]
        iter(loader)
        self.assertEqual([rows(loader), rows(loader)], epochs[:2])
        self.assertEqual(rows(itertools.islice(loader, 2)), epochs[2][:2])
        state = loader.state_dict()
        self.assertEqual(rows(loader), epochs[3], "a loop that was left early is over")
        loader.set_epoch(5)
        self.assertEqual(rows(loader), epochs[5])

        resumed = self.loader()
        resumed.load_state_dict(state)
        iter(resumed)
        resumed.set_epoch(2)
        self.assertEqual([rows(resumed), rows(resumed)], [epochs[2][2:], epochs[3]])

    def test_a_look_on_one_rank_leaves_the_ranks_in_one_epoch(self):
        ranks = [self.loader(rank=rank, world_size=2) for rank in range(2)]
        for looks in (1, 3):
            for _ in range(looks):
                next(iter(ranks[0]))
            self.assertEqual(sorted(itertools.chain(*rows(ranks[0]), *rows(ranks[1]))), list(range(96)))

    def test_a_look_disturbs_neither_a_resume_nor_a_running_loop(self):
        expected = rows(self.loader().epoch(0))
        loader = self.loader()
        for _ in itertools.islice(loader, 5):
            before = loader.state_dict()
            next(iter(loader))
            self.assertEqual(loader.state_dict(), before)
        resumed = self.loader()
        resumed.load_state_dict(before)
        next(iter(resumed))
        self.assertEqual(rows(resumed), expected[5:])

    def test_a_program_that_only_looks_still_gets_new_batches(self):
        loader = self.loader()
        drawn = rows(next(iter(loader)) for _ in range(10))
        self.assertEqual(drawn[3:], rows(next(loader.epoch(epoch)) for epoch in range(7)))

    def test_among_ranks_a_loop_that_is_left_later_needs_set_epoch(self):
        loader = self.loader(rank=0, world_size=2)
        rows(itertools.islice(loader, 2))
        self.assertRaisesRegex(RuntimeError, "left early.*set_epoch", list, loader)
        loader.set_epoch(1)
        self.assertEqual(rows(loader), rows(loader.epoch(1)))
        unshuffled = self.loader(rank=0, world_size=2, shuffle=False)
        rows(itertools.islice(unshuffled, 2))
        self.assertEqual(len(rows(unshuffled)), 12)

    def test_lists_of_names_are_made_once(self):
        screen = tallow.Cells("screen.h5ad", obs=["condition"])
        for name in ("conditions", "gene_names", "selected_genes", "held_out"):
            self.assertIs(getattr(screen, name), getattr(screen, name))
        self.assertIs(screen.labels("condition"), screen.labels("condition"))
        cache = tallow.DeltaCache(made_data.RELEASED / "cache.delta")
        self.assertIs(cache.cell_names, cache.cell_names)

    def test_the_usual_resume_repeats_nothing_wherever_it_stopped(self):
        def run(loader, first_epoch):
            for epoch in range(first_epoch, 2):
                loader.set_epoch(epoch)
                for batch in loader:
                    yield rows([batch]), epoch, loader.state_dict()

        steps = list(run(self.loader(), 0))
        for done, (_, epoch, state) in enumerate(steps, 1):
            resumed = self.loader()
            resumed.load_state_dict(state)
            self.assertEqual(list(run(resumed, epoch)), steps[done:])

    def test_a_state_that_is_refused_changes_nothing(self):
        batches = self.loader().epoch(0)
        next(batches)
        foreign = self.loader(seed=1).state_dict()
        self.assertRaisesRegex(ValueError, "another seed", batches.load_state_dict, foreign)
        self.assertRaisesRegex(ValueError, "not the state of a loader", batches.load_state_dict, {"epoch": 1})
        self.assertEqual(rows(batches), rows(self.loader().epoch(0))[1:])

    def test_arrays_are_not_copied_and_outlive_everything(self):
        batches = self.loader(shuffle=False).epochs(0, 50)
        inputs = next(batches)["inputs"]
        self.assertTrue(inputs.flags.writeable and inputs.flags.c_contiguous and not inputs.flags.owndata)
        list(batches)
        del batches
        gc.collect()
        np.testing.assert_array_equal(inputs, np.arange(32).reshape(4, 8))

    def test_threads_that_share_an_iterator_get_each_batch_once(self):
        batches, seen = self.loader().epochs(0, 40), []
        threads = [threading.Thread(target=lambda: seen.extend(rows(batches))) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        self.assertEqual(sorted(seen), sorted(rows(self.loader().epochs(0, 40))))

    def test_a_launcher_decides_the_share(self):
        with mock.patch.dict(os.environ, RANK="1", WORLD_SIZE="2"):
            self.assertEqual(rows(self.loader()), rows(self.loader(rank=1, world_size=2)))
            self.assertEqual((len(self.loader()), len(self.loader(world_size=1))), (12, 24))

    def test_a_fork_is_refused_the_parents_iterator_and_can_make_its_own(self):
        loader = self.loader()
        batches = loader.epoch(0)
        next(batches)
        with contextlib.redirect_stderr(None):
            child = os.fork()
        if child == 0:
            try:
                signal.alarm(60)
                self.assertRaisesRegex(RuntimeError, "forked", next, batches)
                del batches
                os._exit(len(rows(loader.epoch(0))))
            finally:
                os._exit(1)
        self.assertEqual(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), 24)


class Failing(WithData):
    def test_errors_are_pythons_and_name_their_cause(self):
        Path("text.h5ad").write_text("<html>")
        itself = []
        itself.append(itself)
        for error, words, call in [
            (FileNotFoundError, "nowhere", lambda: tallow.Tokens("nowhere", dtype="u16")),
            (FileNotFoundError, "nowhere", lambda: tallow.Scenes("nowhere", buckets=[BUCKET])),
            (FileNotFoundError, "nowhere", lambda: tallow.Cells("nowhere.h5ad")),
            (ValueError, "text.h5ad", lambda: tallow.Cells("text.h5ad")),
            (ValueError, "tissue", lambda: tallow.Cells("screen.h5ad", match="tissue")),
            (ValueError, "has no val split", lambda: tallow.Tokens("train.bin", **TOKENS).validation()),
            (ValueError, "obs: .*expected a list", lambda: tallow.Cells("screen.h5ad", obs="condition")),
            (TypeError, "stop", lambda: self.loader().epochs(3)),
            (TypeError, "unknown setting `seqlen`.*seq_len", lambda: self.loader(seqlen=3)),
            (ValueError, "batch_size: .*-1", lambda: self.loader(batch_size=-1)),
            (ValueError, "batch_size: .*2.5", lambda: self.loader(batch_size=2.5)),
            (ValueError, "cannot fill one step", lambda: self.loader(batch_size=1000)),
            (TypeError, "obs: expected", lambda: tallow.Cells("screen.h5ad", obs={"condition"})),
            (ValueError, "obs: .*too deeply", lambda: tallow.Cells("screen.h5ad", obs=itself)),
            (ValueError, "both", lambda: self.loader(rank=1)),
        ]:
            with self.subTest(words):
                self.assertRaisesRegex(error, words, call)

    def test_settings_may_be_numpys_or_whole_floats(self):
        loader = self.loader(dtype=np.uint16, batch_size=np.int64(4), seq_len=8.0, threads=None, index_dir=self.dir)
        self.assertEqual(rows(loader), rows(self.loader()))

    def test_a_workers_warning_reaches_logging_and_its_error_comes_in_its_turn(self):
        for image in Path("scenes/1").rglob("*.png"):
            image.write_bytes(b"%s broken")
        scenes = tallow.Scenes("scenes", buckets=[BUCKET], keep_remainder=True)
        with self.assertLogs("tallow", "WARNING") as logs:
            list(scenes.train())
        self.assertIn("scenes/1", logs.output[0])
        self.assertEqual(len(scenes.failures()), 1)
        strict = tallow.Scenes("scenes", buckets=[BUCKET], keep_remainder=True, strict=True)
        self.assertRaisesRegex(ValueError, "scenes/1", list, strict.train())


class Waiting(WithData):
    """On a store that stops answering."""

    def setUp(self):
        super().setUp()
        self.store = self.enterContext(made_data.StallingStore(self.dir / "train.bin"))
        self.enterContext(mock.patch.dict(os.environ, self.store.variables))
        # A job in a shell's background starts with the signal ignored.
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))

    def interrupt_once_stalled(self):
        """It takes a Python thread to send the signal, so that needs the GIL to be free."""

        def interrupt():
            self.store.has_stalled.wait()
            time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGINT)

        self.store.answers.clear()
        threading.Thread(target=interrupt, daemon=True).start()

    def test_ctrl_c_ends_an_opening(self):
        self.interrupt_once_stalled()
        self.assertRaises(KeyboardInterrupt, tallow.Tokens, self.store.url, **TOKENS)
        self.store.answers.set()
        self.assertEqual(len(rows(tallow.Tokens(self.store.url, **TOKENS).train())), 24)

    def test_ctrl_c_ends_a_wait_whose_handler_can_save_and_no_batch_is_lost(self):
        self.store.path = self.dir / "large.bin"
        np.arange(1 << 23).astype("<u2").tofile(self.store.path)
        settings = TOKENS | {"seq_len": 1 << 14, "order": "blocks"}
        batches = tallow.Tokens(self.store.url, **settings).train().epoch(0)
        states, seen = [], []

        def save_and_stop(*_):
            states.append(batches.state_dict())
            raise KeyboardInterrupt

        signal.signal(signal.SIGINT, save_and_stop)
        self.interrupt_once_stalled()
        with self.assertRaises(KeyboardInterrupt):
            for batch in batches:
                seen += rows([batch])
        self.assertEqual(states[0]["place"], 4 * len(seen))
        self.store.answers.set()
        self.assertEqual(seen + rows(batches), rows(tallow.Tokens("large.bin", **settings).train()))
