"""`tallow bench flat`, `scenes` and `cells` through the Python package, with the same flags and keys.

With `--rival` it gives `kept_percent`: how much of its speed a workload keeps beside a second Python thread that spins.
The workload `plain` is a Python generator, to compare that with.
"""

import argparse
import functools
import itertools
import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy  # noqa: F401 (imports are not timed)

import tallow

SEQ_LEN = 2048
VIEWS = 8
SECONDS = 5


def real_rows(batches: Iterable[Mapping[str, Any]], step_ns: int) -> Iterator[int]:
    """After each batch it spins in Python, and so holds the GIL."""
    clock = time.perf_counter_ns
    for batch in batches:
        if step_ns:
            end = clock() + step_ns
            while clock() < end:
                pass
        yield batch["real_rows"]


def flat(args: argparse.Namespace) -> dict[str, float]:
    start = time.perf_counter()
    train = tallow.Tokens(args.dir / "train.bin", dtype="u16", batch_size=32, seq_len=SEQ_LEN).train()
    rows = sum(real_rows(train.epoch(0), args.step_ns))
    return {"tokens_per_s": rows * SEQ_LEN / (time.perf_counter() - start)}


def scenes(args: argparse.Namespace) -> dict[str, float]:
    start = time.perf_counter()
    batches = tallow.Scenes(args.dir, buckets=["256x256:6+2:4"], keep_remainder=True).train().epochs(0, None)
    rows = sum(real_rows(itertools.islice(batches, args.batches), args.step_ns))
    return {"views_per_s": rows * VIEWS / (time.perf_counter() - start)}


def cells(args: argparse.Namespace) -> dict[str, float]:
    train = tallow.Cells(args.dir / "screen.store", batch_size=96, genes=1000, match=[], memory=0).train()
    start = time.perf_counter()
    pairs = 0
    for rows in real_rows(train.epochs(0, None), args.step_ns):
        pairs += rows
        if (seconds := time.perf_counter() - start) >= SECONDS:
            break
    return {"cells_per_s": 2 * pairs / seconds}


def plain(args: argparse.Namespace) -> dict[str, float]:
    start = time.perf_counter()
    rows = sum(real_rows(({"real_rows": 1} for _ in range(5_000_000)), args.step_ns))
    return {"rows_per_s": rows / (time.perf_counter() - start)}


def beside_a_rival(workload: Callable[[], dict[str, float]]) -> dict[str, float]:
    def spin() -> None:
        while True:
            pass

    workload()
    (alone,) = workload().values()
    threading.Thread(target=spin, daemon=True).start()
    (beside,) = workload().values()
    return {"kept_percent": 100 * beside / alone}


if __name__ == "__main__":
    workloads = {"flat": flat, "scenes": scenes, "cells": cells, "plain": plain}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=workloads)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--batches", type=int, default=64)
    parser.add_argument("--step-ns", type=int, default=0)
    parser.add_argument("--rival", action="store_true")
    arguments = parser.parse_args()
    chosen = functools.partial(workloads[arguments.workload], arguments)
    print(json.dumps(beside_a_rival(chosen) if arguments.rival else chosen()))
