"""The Python jobs on cells and on scenes, and the scores and rays that they use."""

import os
import re
import subprocess
import sys
from unittest import mock

import anndata
import numpy as np
import pandas
import scipy.stats
import torch
from made_data import ROOT
from test_python_loaders import WithData

import tallow


class Jobs(WithData):
    def last_scores(self, script, flags):
        """The model's and the baseline's, from the last line that is printed."""
        line = [sys.executable, ROOT / "examples/python" / script, *flags.split()]
        with mock.patch.dict(os.environ, MLFLOW_TRACKING_URI=""):
            done = subprocess.run(line, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr[-3000:])
        return [float(number) for number in re.findall(r"-?\d+\.\d+", done.stdout.splitlines()[-1])]

    def test_the_flow_learns_a_new_pair_and_its_scores_are_scipys(self):
        random = np.random.default_rng(0)
        effects = {part: random.normal(size=20) for part in "ABCD"} | {"ctrl": 0}
        levels = {line: random.normal(5, 2, 20) for line in "xy"}
        rows = [(label, line) for label in ("ctrl", "A", "B", "C", "D", "A+C", "A+B") for line in "xy"] * 10
        obs = pandas.DataFrame(rows, columns=["condition", "cell_line"]).rename(index=str)
        cells = [levels[line] + sum(effects[part] for part in label.split("+")) for label, line in rows]
        screen = anndata.AnnData(random.normal(cells, 0.3).astype(np.float32), obs)
        screen.write_h5ad("made.h5ad")
        pearson, baseline = self.last_scores("cell_flow.py", "made.h5ad out --hold-out A+B --steps 400")
        self.assertGreater(pearson, max(0.85, baseline))

        def means(data):
            return data.to_df().groupby([data.obs["cell_line"], data.obs["condition"]], observed=True).mean()

        true, predicted = means(screen), means(anndata.read_h5ad("out/predictions.h5ad"))
        expected = []
        for line in "xy":
            changes = true.loc[line] - true.loc[line, "ctrl"]
            guesses = predicted.loc[line, "A+B"] - true.loc[line, "ctrl"], changes.drop(["ctrl", "A+B"]).mean()
            expected.append([scipy.stats.pearsonr(guess, changes.loc["A+B"]).statistic for guess in guesses])
        np.testing.assert_allclose([pearson, baseline], np.mean(expected, 0), atol=1e-3)

    def test_the_transformer_beats_copying_on_synthetic_scenes(self):
        psnr, baseline = self.last_scores("novel_views.py", "out --side 16 --steps 400")
        self.assertGreater(psnr, baseline + 1)


class Views(WithData):
    def batches(self, **settings):
        """One batch, as arrays and as tensors."""
        loader = tallow.Scenes("scenes", buckets=["6x10:2+1:4"], **settings).train()
        return next(loader.epoch(0)), next(loader.tensors().epoch(0))

    def test_each_ray_passes_through_its_camera_and_projects_to_its_pixel(self):
        batch, tensors = self.batches()
        views = batch["inputs"]
        rays = tallow.rays(views)
        self.assertEqual((rays.shape, rays.dtype), ((4, 2, 6, 6, 10), np.float32))
        np.testing.assert_allclose(tallow.rays(tensors["inputs"]), rays, atol=1e-6)
        for row, view, y, x in [(0, 0, 0, 0), (3, 1, 4, 7)]:
            moment, direction = rays[row, view, :, y, x].reshape(2, 3)
            c2w, (fx, fy, cx, cy) = views["c2w"][row, view], views["intrinsics"][row, view]
            right, down, ahead = np.linalg.solve(c2w[:3, :3], direction)
            np.testing.assert_allclose([fx * right / ahead + cx, fy * down / ahead + cy], [x + 0.5, y + 0.5], atol=1e-4)
            np.testing.assert_allclose(moment, np.cross(c2w[:3, 3], direction), atol=1e-6)
            self.assertAlmostEqual(np.linalg.norm(direction), 1, places=5)

    def test_cameras_go_back_to_where_they_stand_in_the_world(self):
        in_world = self.batches(poses="world")[0]["inputs"]["c2w"][..., :3, 3]
        for batch in self.batches(augment={"flip": 0.5}):
            positions = batch["inputs"]["c2w"][..., :3, 3]
            self.assertGreater(np.abs(np.asarray(positions) - in_world).max(), 0.01)
            np.testing.assert_allclose(tallow.to_world(batch, positions), in_world, atol=1e-5)
            self.assertRaisesRegex(ValueError, r"\(4, …, 3\)", tallow.to_world, batch, positions[0])

    def test_psnr_is_of_real_rows_and_kept_pixels_and_the_baseline_copies_the_nearest_input(self):
        def at(*xs):
            c2w = np.tile(np.eye(4, dtype=np.float32), (2, len(xs), 1, 1))
            c2w[..., 0, 3] = xs
            levels = np.uint8([[10 * x, 77] if x != 3 else [30, 0] for x in xs])
            return {"c2w": c2w, "images": np.tile(levels[None, :, None, None], (2, 1, 3, 1, 1))}

        arrays = {"inputs": at(0, 4), "targets": at(3) | {"masks": np.uint8([[[[1, 0]]]] * 2)}}
        tensors = {side: {key: torch.tensor(value) for key, value in views.items()} for side, views in arrays.items()}
        for batch in (arrays | {"real_rows": 1}, tensors | {"real_rows": 1}):
            np.testing.assert_allclose(tallow.psnr(batch, tallow.nearest_inputs(batch)), [20 * np.log10(25.5)], 1e-5)
            self.assertRaisesRegex(ValueError, "targets' shape", tallow.psnr, batch, batch["inputs"]["images"])
