"""A flat token file read with np.memmap: the workload, and the peer's speed on it.

    flat_tokens.py make DIR [--tokens N]
    flat_tokens.py time DIR [--batch-size N] [--seq-len N] [--threads N] [--checksum]

`make` writes DIR/train.bin, bare 16-bit ids as nanoGPT has them. `time` prints one JSON object
for a shuffled epoch of inputs and labels as 32-bit arrays. It gathers a whole batch in one call,
on all cores, into reused arrays, which is far faster than the loop that most trainers use.
"""

import argparse
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np


def make(args: argparse.Namespace) -> None:
    args.dir.mkdir(parents=True, exist_ok=True)
    np.random.default_rng(0).integers(50_257, size=args.tokens, dtype=np.uint16).tofile(args.dir / "train.bin")


def measure(args: argparse.Namespace) -> None:
    start = time.perf_counter()
    tokens = np.memmap(args.dir / "train.bin", np.uint16, "r")
    rows = np.lib.stride_tricks.sliding_window_view(tokens, args.seq_len + 1)[:: args.seq_len]
    if args.checksum:
        parts = np.array_split(rows, len(rows) // 1024 + 1)
        sums = (np.sum(ids[:, :-1] * (ids[:, 1:].astype(np.int64) + 1)) for ids in parts)
        print(json.dumps({"checksum": sum(map(int, sums)) % 2**64}))
        return
    order = np.random.default_rng(0).permutation(len(rows))
    steps = order[: len(order) - len(order) % args.batch_size].reshape(-1, args.batch_size)

    def load(part: np.ndarray) -> int:
        inputs, labels = np.empty((2, args.batch_size, args.seq_len), np.int32)
        for step in part:
            ids = rows[step]
            inputs[:] = ids[:, :-1]
            labels[:] = ids[:, 1:]
        return int(len(part) * inputs.size)

    with ThreadPoolExecutor(args.threads) as pool:
        count = sum(pool.map(load, np.array_split(steps, args.threads)))
    print(json.dumps({"tokens_per_s": count / (time.perf_counter() - start)}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verb", choices=["make", "time"])
    parser.add_argument("dir", type=Path)
    parser.add_argument("--checksum", action="store_true")
    cores = len(os.sched_getaffinity(0))
    for flag, default in [("tokens", 1 << 29), ("batch-size", 32), ("seq-len", 2048), ("threads", cores)]:
        parser.add_argument(f"--{flag}", type=int, default=default)
    args = parser.parse_args()
    {"make": make, "time": measure}[args.verb](args)
