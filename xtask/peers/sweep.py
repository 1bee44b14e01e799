"""Times commands and Python calls on a small input and a large one, beside a copy of the same bytes.

    sweep.py TALLOW SMALL LARGE [WORD]

The folders are from `sweep_inputs.py`. It prints a table with the widest gap first, of the cases whose name has WORD.
The copy is `cp -r` of what a case reads or of what it writes and prints, whichever takes longer.
"""

import functools
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

import tallow

ROUNDS = 3
OUT = Path("out")

# A row's name, what it reads, and the command's arguments. Whatever it writes goes under `out`.
COMMANDS = [
    ("records info", "examples.tfrecord", "records info examples.tfrecord"),
    ("records verify", "examples.tfrecord", "records verify examples.tfrecord"),
    ("records cat", "examples.tfrecord", "records cat examples.tfrecord --json"),
    ("records convert", "examples.tfrecord", "records convert examples.tfrecord --out out/copy"),
    ("records index", "packed", "records index packed"),
    ("tokens info", "tokens", "tokens info tokens"),
    ("tokens index", "tokens", "tokens index tokens --pack fit --seq-len 1024"),
    ("tokens batches", "tokens", "tokens batches tokens --seq-len 1024"),
    ("tokens convert", "ids.parquet", "tokens convert ids.parquet --out out/ids"),
    ("go info", "games", "go info games"),
    ("go pack", "games", "go pack games --out out/packed"),
    ("go batches", "packed", "go batches packed --json"),
    ("list-files", "scenes", "list-files scenes"),
    ("scenes info", "scenes", "scenes info scenes"),
    ("scenes batches", "scenes", "scenes batches scenes --bucket 128x128:6+2:1"),
    ("scenes prepare", "scenes", "scenes prepare scenes --out out/store --size 128x128"),
    ("cells info", "screen.h5ad", "cells info screen.h5ad"),
    ("cells batches", "screen.h5ad", "cells batches screen.h5ad --genes 1000"),
    ("cells batches, 100 from gzip", "gzip.h5ad", "cells batches gzip.h5ad --genes 1000 --limit 100"),
    ("cells batches, 100 from Zarr", "screen.zarr", "cells batches screen.zarr --genes 1000 --limit 100"),
    ("cells batches, gzip on disk", "gzip.h5ad", "cells batches gzip.h5ad --genes 1000 --limit 100 --memory 0"),
    ("cells batches, Zarr on disk", "screen.zarr", "cells batches screen.zarr --genes 1000 --limit 100 --memory 0"),
    ("cells prepare", "screen.h5ad", "cells prepare screen.h5ad --out out/store"),
    ("delta import", "attention", "delta import attention --out out/cache"),
    ("delta info", "attention.delta", "delta info attention.delta"),
    ("delta verify", "attention.delta", "delta verify attention.delta"),
    ("delta stats", "attention.delta", "delta stats attention.delta --source cell0 --target cell1"),
    ("runs list", "runs", "runs list --dir runs --sort train/metric0"),
    ("runs show", "runs", "runs show first --dir runs"),
    ("runs compare", "runs", "runs compare first second --dir runs --html out/page.html"),
    ("runs export, CSV", "runs", "runs export first second --dir runs --format csv"),
    ("runs export, TensorBoard", "runs", "runs export first second --dir runs --format tensorboard --out out/events"),
]


def count(items: Iterable[object]) -> int:
    return sum(1 for _ in items)


@functools.cache
def examples_in(path: Path) -> list[dict[str, object]]:
    return [dict(example) for example in tallow.ExampleReader(path)]


def write_examples() -> None:
    with tallow.RecordWriter(OUT / "examples.tfrecord") as writer:
        for example in examples_in(Path("examples.tfrecord").resolve()):
            writer.write(example)


def write_attention() -> None:
    values = np.load("attention/values.npy", mmap_mode="r")
    indices = np.load("attention/indices.npy", mmap_mode="r")
    with tallow.DeltaWriter(OUT / "cache", values.shape[1]) as writer:
        for cell in range(len(values)):
            writer.add_top_k(str(cell), values[cell], indices[cell])


def compare_cells(method: str, genes: int) -> None:
    cache = tallow.DeltaCache("attention.delta")
    getattr(cache, method)(cache.cell_names[::2], cache.cell_names[1::2], np.arange(genes))


CALLS: list[tuple[str, str, Callable[[], object]]] = [
    ("RecordReader", "examples.tfrecord", lambda: count(tallow.RecordReader("examples.tfrecord"))),
    ("ExampleReader", "examples.tfrecord", lambda: count(tallow.ExampleReader("examples.tfrecord"))),
    ("RecordWriter", "examples.tfrecord", write_examples),
    ("Tokens", "tokens", lambda: count(tallow.Tokens("tokens", seq_len=1024).train())),
    ("Tokens, fitted", "tokens", lambda: count(tallow.Tokens("tokens", seq_len=1024, pack="fit").train())),
    ("Go", "packed", lambda: count(tallow.Go("packed", symmetries=True).train())),
    ("Scenes", "scenes.store", lambda: count(tallow.Scenes("scenes.store", buckets=["128x128:6+2:1"]).train())),
    ("Cells", "screen.store", lambda: count(tallow.Cells("screen.store", genes=1000).train())),
    ("DeltaWriter", "attention", write_attention),
    ("DeltaCache.row_stats", "attention.delta", lambda: compare_cells("row_stats", 1000)),
    ("DeltaCache.lookup_delta", "attention.delta", lambda: compare_cells("lookup_delta", 500)),
    ("SavedRun.metrics", "runs", lambda: [run.metrics() for run in tallow.Runs("runs").list()]),
]


def run_command(program: str, arguments: str) -> None:
    with (OUT / "printed").open("wb") as printed:
        subprocess.run([program, *arguments.split()], stdout=printed, check=True)


def seconds_of(work: Callable[[], object], written: Path) -> float:
    """The median of a few rounds. Each begins with the folder `written` empty."""
    rounds = []
    for _ in range(ROUNDS):
        shutil.rmtree(written, ignore_errors=True)
        written.mkdir()
        start = time.perf_counter()
        work()
        rounds.append(time.perf_counter() - start)
    return statistics.median(rounds)


def seconds_to_copy(path: Path) -> float:
    copy = functools.partial(subprocess.run, ["cp", "-r", "--reflink=never", str(path), "copy"], check=True)
    return seconds_of(copy, Path("copy"))


def main(program: str, small: Path, large: Path, word: str) -> None:
    # No round finds an earlier round's indexes.
    os.environ["TALLOW_CACHE"] = str(OUT / "indexes")
    cases: list[tuple[str, str, Callable[[], object]]] = []
    cases += [(name, read, functools.partial(run_command, program, arguments)) for name, read, arguments in COMMANDS]
    cases += [(f"tallow.{name}", read, call) for name, read, call in CALLS]
    rows = []
    for name, read, work in cases:
        if word not in name:
            continue
        os.chdir(small)
        on_small = seconds_of(work, OUT)
        os.chdir(large)
        on_large = seconds_of(work, OUT)
        copy = max(seconds_to_copy(Path(read)), seconds_to_copy(OUT))
        rows.append((on_large / copy, f"| {name} | {1000 * on_small:.1f} | {1000 * on_large:.0f} |"))
    print("| Command or call | Small, ms | Large, ms | Times a copy's time |\n| --- | --- | --- | --- |")
    for gap, row in sorted(rows, reverse=True):
        print(f"{row} {gap:.1f} |")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), "".join(sys.argv[4:]))
