"""Screens in Zarr, with HDF5's plugins, in many files and prepared, against anndata; preprocessing against scanpy."""

import functools
import itertools
import subprocess
import warnings

import anndata
import h5py
import harness
import hdf5plugin
import numcodecs
import numpy as np
import pandas as pd
import scanpy
import zarr
from scipy import sparse

# The release build has no codecs.
tallow = functools.partial(harness.tallow, program=harness.DEBUG / "tallow")
CELLS, GENES = 300, 170
LAYOUTS = (np.asarray, sparse.csr_matrix, sparse.csc_matrix)


def screen(layout=sparse.csr_matrix, seed=0, cells=CELLS, genes=GENES):
    rng = np.random.default_rng(seed)
    level = rng.lognormal(-1, 1.5, genes) * rng.gamma(2, 0.5, (cells, genes)) * rng.lognormal(0, 0.4, (cells, 1))
    counts = rng.poisson(level).astype("f4")
    counts[5], counts[:, 3] = 0, 0
    obs = pd.DataFrame(
        {
            "condition": pd.Categorical(rng.choice(["ctrl", "A", "A+基因", "B"], cells)),
            "line": pd.Categorical(rng.choice(["x", "y", None], cells)),
            "dose": rng.choice(np.float32([0.1, 10, 2, np.nan]), cells),
            "plate": rng.integers(3, size=cells),
            "is_good": rng.random(cells) < 0.5,
        },
        index=[f"细胞{seed}-{cell}" for cell in range(cells)],
    )
    var = pd.DataFrame({"length": np.arange(genes)}, index=[f"g{gene}" for gene in range(genes)])
    table = pd.DataFrame({"a": rng.random(cells), "b": np.arange(cells)}, index=obs.index)
    obsm = {"pca": rng.normal(size=(cells, 5)).astype("f4"), "few": sparse.csr_matrix(counts[:, :9]), "table": table}
    return anndata.AnnData(layout(counts), obs=obs, var=var, obsm=obsm)


def dense(matrix):
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


class Case(harness.Scratch):
    def setUp(self):
        super().setUp()
        self.enterContext(warnings.catch_warnings(action="ignore"))

    def verify(self, expected, *arguments, rtol=0.0):
        """Every cell once, on all of the genes that `expected` has. Gives the batches."""
        batches = tallow("cells", "batches", *arguments, "--unpaired", "--batch-size", 128)
        names = [name for batch in batches for name in batch["cell_id"]]
        self.assertEqual(sorted(names), sorted(expected.obs_names))
        found = np.float32([row for batch in batches for row in batch["cell_data"]])
        np.testing.assert_allclose(found, np.float32(dense(expected[names].X)), rtol=rtol)
        return batches

    def refused(self, message, *arguments):
        command = [harness.DEBUG / "tallow", "cells", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn(message, done.stderr)

    def prepared(self, *arguments):
        tallow("cells", "prepare", *arguments, "--out", self.dir / "store")
        return self.dir / "store"


class Formats(Case):
    def test_zarr_as_anndata_writes_it(self):
        for version, layout in itertools.product((2, 3), LAYOUTS):
            with self.subTest(version=version, layout=layout.__name__):
                data, path = screen(layout), self.dir / f"{version}{layout.__name__}.zarr"
                settings = {"zarr_write_format": version} if "zarr_write_format" in dir(anndata.settings) else {}
                with anndata.settings.override(auto_shard_zarr_v3=version == 3, **settings):
                    anndata.io.write_elem(zarr.open_group(path, mode="w", zarr_format=version), "/", data)
                self.assertEqual((path / "zarr.json").exists(), version == 3)
                self.verify(data, path)
                self.verify(data, self.prepared(path))

    def test_zarr_s_codecs_chunks_and_shards(self):
        codecs, data = zarr.codecs, screen(np.asarray)
        data.X[64:128] = 0
        shuffles = itertools.product(("blosclz", "lz4", "lz4hc", "zlib", "zstd"), (0, 1, 2))
        of_version_2 = [
            *({"compressors": numcodecs.Blosc(name, shuffle=shuffle)} for name, shuffle in shuffles),
            *({"compressors": codec} for codec in (numcodecs.Zstd(), numcodecs.GZip(), numcodecs.LZ4(), None)),
            {"compressors": numcodecs.Zlib(), "filters": numcodecs.Shuffle(4), "order": "F"},
            {"chunk_key_encoding": {"name": "v2", "separator": "/"}, "dtype": ">f8", "fill_value": 1},
        ]
        of_version_3 = [
            {"compressors": None, "chunks": (32, GENES)},
            {"compressors": [codecs.GzipCodec(), codecs.Crc32cCodec()], "shards": (64, 100)},
            {"compressors": codecs.BloscCodec(), "shards": {"shape": (96, 50), "index_location": "start"}},
            {"serializer": codecs.BytesCodec(endian="big"), "filters": codecs.TransposeCodec(order=(1, 0))},
            {"dtype": "f2", "fill_value": 2, "chunks": (1, 1), "shards": (100, 100), "compressors": None},
        ]
        for version, all_settings in ((2, of_version_2), (3, of_version_3)):
            group = zarr.open_group(self.dir / f"{version}.zarr", mode="w", zarr_format=version)
            for name in ("obs", "var"):
                anndata.io.write_elem(group, name, getattr(data, name))
            for settings in all_settings:
                with self.subTest(version=version, settings=str(settings)):
                    usual = {"shape": data.shape, "dtype": "f4", "chunks": (32, 50), "overwrite": True}
                    group.create_array("X", **usual | settings)[:] = data.X
                    # Zarr writes no chunk for the 64 empty cells.
                    self.verify(data, self.dir / f"{version}.zarr", "--empty-chunks")
            self.verify(data, self.dir / f"{version}.zarr", "--memory", 0, "--threads", 1)

    def test_blosc_at_any_size_of_chunk_block_and_number(self):
        rng, data = np.random.default_rng(0), screen(np.asarray, cells=60, genes=331)
        data.X = np.minimum(data.X, 100)
        group = zarr.open_group(self.dir / "a.zarr", mode="w", zarr_format=2)
        for name in ("obs", "var"):
            anndata.io.write_elem(group, name, getattr(data, name))
        for _ in range(60):
            name, block = rng.choice(["blosclz", "lz4", "zlib", "zstd"]), rng.choice([0, 128, 1000, 4096])
            codec = numcodecs.Blosc(str(name), int(rng.integers(10)), int(rng.integers(3)), int(block))
            chunks, dtype = tuple(rng.integers(9, data.shape).tolist()), rng.choice(["u1", "i2", "f4", "f8"])
            with self.subTest(codec=str(codec), chunks=chunks, dtype=dtype):
                group.create_array("X", data=data.X.astype(dtype), chunks=chunks, compressors=codec, overwrite=True)
                self.verify(data, self.dir / "a.zarr")

    def test_hdf5_s_plugins(self):
        data, path = screen(np.asarray, cells=600, genes=300), self.dir / "a.h5ad"
        data.X[:300] = 0
        kinds = itertools.product(("blosclz", "lz4", "zstd"), (0, 1, 2))
        filters = [
            {**hdf5plugin.Zstd(), "shuffle": True, "fletcher32": True},
            hdf5plugin.LZ4(),
            hdf5plugin.LZ4(nbytes=1000),
            *(hdf5plugin.Blosc(name, shuffle=shuffle) for name, shuffle in (("lz4", 1), ("zstd", 2))),
            *(hdf5plugin.Blosc2(name, filters=shuffle) for name, shuffle in kinds),
        ]
        for settings in filters:
            with self.subTest(settings=str(dict(settings))):
                data.write_h5ad(path)
                with h5py.File(path, "a") as file:
                    del file["X"]
                    file.create_dataset("X", data=data.X, chunks=(300, 290), **settings)
                    anndata.io.write_elem(file["layers"], "rows", sparse.csr_matrix(data.X), dataset_kwargs=settings)
                self.verify(data, path)
                self.verify(data, path, "--layer", "rows", "--memory", 0)

    def test_names_and_labels_behind_a_plugin(self):
        data = screen(cells=5000, genes=10)
        for plugin in (hdf5plugin.Zstd(), hdf5plugin.LZ4()):
            data.write_h5ad(self.dir / "a.h5ad", compression=plugin.filter_id, compression_opts=plugin.filter_options)
            self.verify(data, self.dir / "a.h5ad")

    def test_many_files_are_joined_as_anndata_joins_them(self):
        parts = [screen(layout, seed) for seed, layout in enumerate(LAYOUTS)]
        parts[1] = parts[1][:, ::-1].copy()
        parts[2] = parts[2][:, np.random.default_rng(0).permutation(GENES)[:100]].copy()
        paths = [self.dir / name for name in ("a.h5ad", "b.zarr", "c.h5ad")]
        for part, path in zip(parts, paths, strict=True):
            (part.write_zarr if path.suffix == ".zarr" else part.write_h5ad)(path)
        for part in parts:
            part.X = sparse.csr_matrix(part.X)
        joined = anndata.concat(parts)
        self.verify(joined, *paths)
        self.verify(joined, self.dir)
        self.verify(joined, self.prepared(*paths))

    def test_raw_has_its_own_genes(self):
        data = screen()
        data.raw = data
        data = data[:, 20:30].copy()
        data.write_h5ad(self.dir / "a.h5ad")
        data.write_zarr(self.dir / "a.zarr")
        for path in (self.dir / "a.h5ad", self.dir / "a.zarr", self.prepared(self.dir / "a.h5ad", "--layer", "raw")):
            self.verify(data.raw.to_adata(), path, "--layer", "raw")

    def test_carried_columns_and_embeddings(self):
        data = screen()
        data.write_h5ad(self.dir / "a.h5ad")
        flags = [f"--obs={name}" for name in ("line", "dose")] + [f"--obsm={name}" for name in data.obsm]
        for path, memory in itertools.product((self.dir / "a.h5ad", self.prepared(self.dir / "a.h5ad")), (0, 10**8)):
            for batch in self.verify(data, path, *flags, "--memory", memory):
                cells, carried = data[batch["cell_id"]], batch["annotations"]
                self.assertEqual(carried["obs"]["line"], [None if pd.isna(line) else line for line in cells.obs.line])
                np.testing.assert_array_equal(np.array(carried["obs"]["dose"], "f4"), cells.obs.dose)
                for name, rows in carried["obsm"].items():
                    np.testing.assert_array_equal(np.float32(rows), np.float32(dense(cells.obsm[name])))

    def test_embeddings_as_anndata_0_6_kept_them(self):
        data = screen()
        data.write_h5ad(self.dir / "a.h5ad")
        with h5py.File(self.dir / "a.h5ad", "a") as file:
            del file["obsm"]
            file["obsm"] = np.array([(0, row) for row in data.obsm["pca"]], [("first", "i2"), ("pca", "f4", 5)])
        for source in ((self.dir / "a.h5ad", "--memory", 0), (self.prepared(self.dir / "a.h5ad"),)):
            for batch in self.verify(data, *source, "--obsm", "pca"):
                found = np.float32(batch["annotations"]["obsm"]["pca"])
                np.testing.assert_array_equal(found, data[batch["cell_id"]].obsm["pca"])

    def test_a_lost_chunk_of_a_sparse_matrix_is_named(self):
        screen().write_zarr(self.dir / "a.zarr")
        (self.dir / "a.zarr/X/indices/c/0").unlink()
        self.refused("X/indices: chunk [0] is missing", "info", self.dir / "a.zarr")

    def test_any_lost_chunk_of_a_dense_matrix_the_names_or_the_conditions_is_refused(self):
        data, path = screen(np.asarray), self.dir / "a.zarr"
        for version in (2, 3):
            group = zarr.open_group(path, mode="w", zarr_format=version)
            group.create_array("X", data=data.X, chunks=(100, 90))
            anndata.io.write_elem(group, "var", data.var)
            anndata.io.write_elem(group, "obs", data.obs, dataset_kwargs={"chunks": (100,)})
            self.verify(data, path)
            for array in ("X", "obs/_index", "var/_index", "obs/condition"):
                for chunk in [file for file in (path / array).rglob("[0-9]*") if file.is_file()]:
                    with self.subTest(chunk=str(chunk.relative_to(path))):
                        chunk.rename(self.dir / "aside")
                        self.refused("is missing", "batches", path, "--limit", "1")
                    (self.dir / "aside").rename(chunk)

    def test_anndata_opens_a_store_and_what_it_writes_of_one_is_plain(self):
        data = screen()
        scanpy.pp.log1p(data, base=2)
        data.write_h5ad(self.dir / "a.h5ad")
        store = anndata.read_zarr(self.prepared(self.dir / "a.h5ad", "--match", "plate"))
        source = data[store.obs_names]
        np.testing.assert_array_equal(dense(store.X), dense(source.X))
        for found, expected in ((store.obs, source.obs), (store.var, source.var)):
            self.assertEqual(found.to_csv(), expected.to_csv())
            self.assertEqual(found.dtypes.map(str).to_dict(), expected.dtypes.map(str).to_dict())
        for name in data.obsm:
            np.testing.assert_array_equal(dense(store.obsm[name]), np.float32(dense(source.obsm[name])))
        self.assertEqual(store.uns["log1p"]["base"], 2)
        keys = list(zip(store.obs.condition, store.obs.plate, strict=True))
        self.assertEqual(len(list(itertools.groupby(keys))), len(set(keys)))

        store[::3].copy().write_zarr(self.dir / "part.zarr")
        self.verify(store[::3], self.dir / "part.zarr")


class Preprocessing(Case):
    def each_source(self, data):
        path = self.dir / "a.h5ad"
        for layout in LAYOUTS:
            anndata.AnnData(layout(dense(data.X)), data.obs, data.var, data.uns).write_h5ad(path)
            yield (path,) if layout is sparse.csc_matrix else (path, "--memory", 0)
        yield (self.prepared(path),)

    def test_totals_and_logarithms(self):
        for total, log1p in ((1e4, True), (None, True), (None, False)):
            data = screen()
            expected = data.copy()
            scanpy.pp.normalize_total(expected, target_sum=total)
            if log1p:
                scanpy.pp.log1p(expected)
            for source in self.each_source(data):
                self.verify(expected, *source, "--normalize-total", total or "median", *["--log1p"] * log1p, rtol=1e-6)

    def test_scanpy_s_logarithms_are_not_taken_again_with_or_without_its_note(self):
        for base, keeps_note in itertools.product((None, 2), (True, False)):
            data = screen()
            scanpy.pp.normalize_total(data)
            scanpy.pp.log1p(data, base=base)
            if not keeps_note:
                del data.uns["log1p"]
            data[:, :100].copy().write_h5ad(self.dir / "a.h5ad")
            self.refused("logarithms already", "batches", self.dir / "a.h5ad", "--log1p", "--limit", "1")

    def verify_variable(self, data, logarithms, *flags):
        for count in (None, 1, 150, 10**5):
            found = scanpy.pp.highly_variable_genes(logarithms, n_top_genes=count, inplace=False)
            expected = np.flatnonzero(found.highly_variable).tolist()
            for source in self.each_source(data):
                arguments = (*source, *flags, "--highly-variable", count or "cutoffs", "--limit", 1)
                [batch] = tallow("cells", "batches", *arguments, "--batch-size", 1)
                self.assertEqual(batch["input_gene_ids"], expected, (count, source))

    def test_highly_variable_genes_of_counts(self):
        for seed, total in enumerate((1e4, "median", None)):
            data = screen(seed=seed, genes=900)
            logarithms = data.copy()
            if total:
                scanpy.pp.normalize_total(logarithms, target_sum=None if total == "median" else total)
            scanpy.pp.log1p(logarithms)
            self.verify_variable(data, logarithms, "--log1p", *["--normalize-total", total] * bool(total))

    def test_highly_variable_genes_of_stored_logarithms(self):
        for base in (None, 2):
            data = screen(genes=900)
            scanpy.pp.normalize_total(data)
            scanpy.pp.log1p(data, base=base)
            self.verify_variable(data, data)
