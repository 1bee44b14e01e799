"""The reader, against files that anndata writes and the values that it reads back."""

import itertools
import os
import subprocess
from unittest import mock

import anndata
import numpy as np
import pandas as pd
from harness import TALLOW, Scratch, tallow
from scipy import sparse

CELLS, GENES = 40, 13
LABELS = (["ctrl", "A+ctrl", "基因+A", None] * CELLS)[:CELLS]


def screen(matrix, **columns):
    obs = pd.DataFrame({"condition": LABELS, **columns}, index=[f"细胞{i}" for i in range(matrix.shape[0])])
    return anndata.AnnData(matrix, obs=obs)


class Reader(Scratch):
    def verify(self, path, *flags):
        data = anndata.read_h5ad(path)
        matrix = data.layers[flags[1]] if flags else data.X
        dense = np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)
        [info] = tallow("cells", "info", path, *flags)
        self.assertEqual((info["cells"], info["genes"], info["nonzero"]), (*dense.shape, np.count_nonzero(dense)))
        self.assertAlmostEqual(info["sum"], dense.sum(), delta=1e-9 * np.abs(dense).sum())
        self.assertEqual(info["conditions"], data.obs["condition"].value_counts().to_dict())
        for batch in tallow("cells", "batches", path, "--genes", 7, "--limit", 4, *flags):
            for side in ("src", "tgt"):
                expected = dense[data.obs_names.get_indexer(batch[f"{side}_cell_id"])][:, batch["input_gene_ids"]]
                np.testing.assert_array_equal(np.float32(batch[f"{side}_cell_data"]), np.float32(expected))

    def test_every_layout_type_and_compression(self):
        rng = np.random.default_rng(0)
        layouts = (np.asarray, np.asfortranarray, sparse.csr_matrix, sparse.csc_matrix)
        types = ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?")
        for layout, dtype, compression in itertools.product(layouts, types, (None, "gzip", "lzf")):
            if dtype == "f2" and layout in layouts[2:]:
                continue  # SciPy has no sparse halves.
            with self.subTest(layout=layout.__name__, dtype=dtype, compression=compression):
                values = rng.uniform(0 if dtype[0] == "u" else -99, 99, (CELLS, GENES))
                matrix = (values * (rng.random(values.shape) < 0.3)).astype(dtype)
                screen(layout(matrix)).write_h5ad(self.dir / "a.h5ad", compression=compression)
                self.verify(self.dir / "a.h5ad")

    def test_the_check_s_plain_reader_takes_every_layout_and_kind_of_number(self):
        self.enterContext(mock.patch.dict(os.environ, TALLOW_RUNS=str(self.dir), MLFLOW_TRACKING_URI=""))
        values = np.random.default_rng(0).integers(0, 3, (CELLS, GENES))
        kinds = [(np.asarray, "f2"), (np.asarray, "?"), (sparse.csr_matrix, "u8"), (sparse.csc_matrix, "i1")]
        for layout, dtype in kinds:
            with self.subTest(layout=layout.__name__, dtype=dtype):
                screen(layout(values.astype(dtype))).write_h5ad(self.dir / "a.h5ad", compression="lzf")
                tallow("check", "cells", "--cells", self.dir / "a.h5ad", "--steps", 1)

    def test_unsorted_repeated_indices_over_many_windows_in_a_layer(self):
        rng, each = np.random.default_rng(1), 40_000
        parts = rng.integers(-3, 4, CELLS * each).astype("f4"), rng.integers(0, 50_000, CELLS * each)
        matrix = sparse.csr_matrix((*parts, np.arange(CELLS + 1) * each), shape=(CELLS, 50_000))
        matrix.indptr, matrix.indices = matrix.indptr.astype("i8"), matrix.indices.astype("i8")
        data = screen(sparse.csr_matrix(matrix.shape, dtype="f4"))
        data.layers.update(rows=matrix, columns=matrix.tocsc(), dense=matrix.toarray())
        data.write_h5ad(self.dir / "a.h5ad", compression="gzip")
        self.verify(self.dir / "a.h5ad")
        for layer in ("rows", "columns", "dense"):
            self.verify(self.dir / "a.h5ad", "--layer", layer)

    def test_a_compressed_matrix_past_256_mib_is_held_if_the_job_has_sixteen_times_as_much(self):
        # At 8 bytes for each value, these take 259.4 MiB.
        matrix = sparse.csr_matrix(np.tile(np.float32([1, 2]), (17_000, 1000)))
        obs = pd.DataFrame({"condition": ["ctrl", "A"] * 8500}, index=[f"c{cell}" for cell in range(17_000)])
        anndata.AnnData(matrix, obs=obs).write_h5ad(self.dir / "a.h5ad", compression="gzip", compression_opts=1)

        def run(limit, flags=""):
            line = f'ulimit -d {limit}; "$0" cells batches a.h5ad --genes 5 --limit 2 --json {flags}'
            return subprocess.run(["sh", "-c", line, TALLOW], cwd=self.dir, capture_output=True, text=True, check=True)

        held = run(8 << 20)
        self.assertRegex(held.stderr, "times as many as a store would read; so each rank holds it in 259.4 MiB")
        for on_disk in (run(2 << 20), run(8 << 20, "--memory 256MiB")):
            self.assertIn("it does not fit in 256.0 MiB, and its chunks are large", on_disk.stderr)
            self.assertEqual(on_disk.stdout, held.stdout)

    def test_every_kind_of_column_counts_as_in_pandas(self):
        columns = {
            "plate": np.arange(CELLS) % 3,
            "dose": np.float32([0.1, 2, np.nan, 2] * 10),
            "flag": np.arange(CELLS) % 3 == 0,
            "nullable": pd.array([1, None] * 20, dtype="Int64"),
            "maybe": pd.array([True, None, False, True] * 10, dtype="boolean"),
            "numbered": pd.Categorical([5, 7] * 20, categories=[9, 7, 5]),
            "text": pd.array(LABELS, dtype="string"),
        }
        with anndata.settings.override(allow_write_nullable_strings=True):
            data = screen(np.ones((CELLS, GENES)), **columns)
            data.write_h5ad(self.dir / "a.h5ad", convert_strings_to_categoricals=False)
        for name in columns:
            [info] = tallow("cells", "info", self.dir / "a.h5ad", "--condition", name)
            self.assertEqual(info["conditions"], data.obs[name].dropna().astype(str).value_counts().to_dict(), name)
