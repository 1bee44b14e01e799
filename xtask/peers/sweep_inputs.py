"""The sweep's inputs, which no other benchmark uses: `sweep_inputs.py TALLOW DIR SCALE`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse
from PIL import Image

import tallow

rng = np.random.default_rng(1)


def make_games(folder: Path, count: int) -> None:
    folder.mkdir()
    points = [column + row for column in "abcdefghijklmnopqrs" for row in "abcdefghijklmnopqrs"]
    for game in range(count):
        order = rng.permutation(len(points))[: rng.integers(80, 300)]
        moves = "".join(f";{'BW'[turn % 2]}[{points[point]}]BL[{900 - turn}]" for turn, point in enumerate(order))
        (folder / f"{game}.sgf").write_text(f"(;GM[1]FF[4]SZ[19]KM[7.5]RE[W+2.5]{moves})")


def make_records(path: Path, count: int) -> None:
    with tallow.RecordWriter(path) as writer:
        for ids in rng.integers(50_000, size=(count, 100)):
            writer.write({"input_ids": ids, "source": "web", "score": 0.5})


def make_documents(path: Path, count: int) -> None:
    ends = np.cumsum([0, *rng.integers(20, 1000, count)]).astype(np.int32)
    ids = rng.zipf(1.2, ends[-1]).clip(max=49_999).astype(np.int32)
    pq.write_table(pa.table({"input_ids": pa.ListArray.from_arrays(ends, ids)}), path, row_group_size=10_000)


def make_scenes(folder: Path, count: int) -> None:
    for scene in range(count):
        (folder / str(scene)).mkdir(parents=True)
        frames = []
        for view in range(8):
            coarse = Image.fromarray(rng.integers(256, size=(36, 64, 3), dtype=np.uint8))
            coarse.resize((960, 540), Image.Resampling.BICUBIC).save(folder / f"{scene}/{view}.jpg", quality=90)
            pose = np.eye(4)
            pose[0, 3] = view / 10
            frames.append({"file_path": f"{view}.jpg", "transform_matrix": pose.tolist()})
        cameras = {"w": 960, "h": 540, "fl_x": 800, "frames": frames}
        (folder / f"{scene}/transforms.json").write_text(json.dumps(cameras))


def make_screens(folder: Path, cells: int) -> None:
    genes = 8000
    stored = 400
    step = genes // stored
    indices = (np.arange(0, genes, step) + rng.integers(step, size=(cells, stored))).astype(np.int32)
    counts = rng.geometric(0.4, cells * stored).astype(np.float32)
    matrix = scipy.sparse.csr_matrix((counts, indices.ravel(), np.arange(cells + 1) * stored), (cells, genes))
    screen = anndata.AnnData(
        matrix, {"condition": [f"G{n}" if n > 4 else "ctrl" for n in rng.integers(25, size=cells)]}
    )
    screen.write_h5ad(folder / "screen.h5ad")
    screen.write_h5ad(folder / "gzip.h5ad", compression="gzip")
    screen.write_zarr(folder / "screen.zarr")


def make_attention(folder: Path, cells: int) -> None:
    folder.mkdir()
    indices = [rng.random((1000, 1000)).argpartition(100)[:, :100].astype(np.int16) for _ in range(cells)]
    np.save(folder / "indices.npy", np.stack(indices))
    np.save(folder / "values.npy", rng.random((cells, 1000, 100)).astype(np.float16))
    (folder / "cells.txt").write_text("".join(f"cell{cell}\n" for cell in range(cells)))


def make_runs(folder: Path, steps: int) -> None:
    os.environ["TALLOW_RUNS"] = str(folder)
    keys = [f"train/metric{key}" for key in range(10)]
    for name in ("first", "second"):
        with tallow.Run("sweep", name) as log:
            log.params({"name": name})
            for step, values in enumerate(rng.random((steps, len(keys))).tolist()):
                log.write(step, dict(zip(keys, values, strict=True)))


def main(program: str, folder: Path, scale: int) -> None:
    make_games(folder / "games", 200 * scale)
    make_records(folder / "examples.tfrecord", 2000 * scale)
    make_documents(folder / "ids.parquet", 1000 * scale)
    make_scenes(folder / "scenes", scale)
    make_screens(folder, 1000 * scale)
    make_attention(folder / "attention", 2 * scale)
    make_runs(folder / "runs", 1000 * scale)
    for command in (
        "go pack games --out packed --seq-len 320",
        "tokens convert ids.parquet --out tokens/ids",
        "scenes prepare scenes --out scenes.store --size 128x128",
        "cells prepare screen.h5ad --out screen.store",
        "delta import attention --out attention.delta",
    ):
        subprocess.run([program, *command.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
