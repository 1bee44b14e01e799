"""A perturbation screen read from disk: the workload, and three peers' speed on it.

    screen.py make DIR [--cells N] [--genes N] [--nonzero N]
    screen.py time DIR --peer annbatch|backed|memory [--batch N] [--subset N] [--seconds N]

`make` writes DIR/screen.h5ad (CSR counts, cells in no order; columns `condition` and
`cell_line`) and annbatch's shuffled copy of it. `time` prints one JSON object, in which a pair
counts as two cells. `backed` (anndata, from disk) and `memory` (scipy) draw one condition and its
controls, dense on a subset of genes. `annbatch` is the one to beat, though it does less: it gives
sparse runs of neighbouring cells, with no pairing and no subset.
"""

import argparse
import json
import resource
import time
from collections.abc import Iterator
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import zarr
from annbatch import DatasetCollection, Loader
from scipy import sparse

CONDITIONS = 200
zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})


def make(args: argparse.Namespace) -> None:
    args.dir.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    level = rng.lognormal(0, 1.8, args.genes)
    level *= 2.2 * args.nonzero / level.sum()
    starts = range(0, args.cells, 1000)
    parts = [
        sparse.csr_matrix(rng.poisson(level, (min(1000, args.cells - at), args.genes)).astype(np.float32))
        for at in starts
    ]
    labels = np.where(
        rng.random(args.cells) < 0.1, "control", np.char.add("G", rng.integers(CONDITIONS, size=args.cells).astype(str))
    )
    lines = np.char.add("line", rng.integers(4, size=args.cells).astype(str))
    obs = pd.DataFrame(
        {"condition": pd.Categorical(labels), "cell_line": pd.Categorical(lines)},
        index=[f"cell{i}" for i in range(args.cells)],
    )
    var = pd.DataFrame(index=[f"gene{i}" for i in range(args.genes)])
    anndata.AnnData(sparse.vstack(parts, format="csr"), obs=obs, var=var).write_h5ad(args.dir / "screen.h5ad")
    DatasetCollection(args.dir / "annbatch.zarr").add_adatas(adata_paths=[args.dir / "screen.h5ad"], shuffle=True)


def paired(args: argparse.Namespace) -> Iterator[int]:
    data = anndata.read_h5ad(args.dir / "screen.h5ad", backed="r" if args.peer == "backed" else None)
    pools = data.obs.groupby("condition", observed=True).indices
    controls, targets, rng = pools.pop("control"), list(pools.values()), np.random.default_rng(0)
    while True:
        cells = np.concatenate(
            [rng.choice(pool, args.batch) for pool in (controls, targets[rng.integers(len(targets))])]
        )
        distinct, back = np.unique(cells, return_inverse=True)
        yield len(data.X[distinct][:, rng.permutation(data.n_vars)[: args.subset]].toarray()[back])


def runs_of_cells(args: argparse.Namespace) -> Iterator[int]:
    loader = Loader(batch_size=4096, chunk_size=32, preload_nchunks=256, shuffle=True, preload_to_gpu=False, to=None)
    loader = loader.use_collection(DatasetCollection(args.dir / "annbatch.zarr"))
    while True:
        yield from (batch["X"].shape[0] for batch in loader)


def measure(args: argparse.Namespace) -> None:
    batches = runs_of_cells(args) if args.peer == "annbatch" else paired(args)
    next(batches), next(batches)
    start, cells = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < args.seconds:
        cells += next(batches)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps({"cells_per_s": cells / seconds, "peak_rss_bytes": peak}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verb", choices=["make", "time"])
    parser.add_argument("dir", type=Path)
    parser.add_argument("--peer", choices=["annbatch", "backed", "memory"], default="annbatch")
    for flag, default in [
        ("cells", 100_000),
        ("genes", 18_000),
        ("nonzero", 2000),
        ("batch", 96),
        ("subset", 1000),
        ("seconds", 5),
    ]:
        parser.add_argument(f"--{flag}", type=int, default=default)
    args = parser.parse_args()
    {"make": make, "time": measure}[args.verb](args)
