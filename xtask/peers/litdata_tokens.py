"""The tokens of a flat file, streamed from S3 by litData. The variables AWS_* name the server.

    litdata_tokens.py make DIR --out DIR    writes DIR/train.bin as litData's chunks
    litdata_tokens.py time URL CACHE        one shuffled epoch in batches of 32 x 2,048, from an empty cache

`time` prints one JSON object.
"""

import argparse
import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
from litdata import StreamingDataLoader, StreamingDataset, TokensLoader
from litdata.streaming import Cache

SEQ_LEN, BATCH_SIZE = 2048, 32
DOCUMENT_TOKENS = 1 << 20


def make(args: argparse.Namespace) -> None:
    tokens = np.memmap(args.dir / "train.bin", np.uint16, "r")
    chunks = Cache(str(args.out), chunk_bytes="64MB", item_loader=TokensLoader())
    for number, start in enumerate(range(0, len(tokens), DOCUMENT_TOKENS)):
        chunks[number] = np.array(tokens[start : start + DOCUMENT_TOKENS])
    chunks.done()
    chunks.merge()


def measure(args: argparse.Namespace) -> None:
    shutil.rmtree(args.cache, ignore_errors=True)
    args.cache.mkdir()
    start = time.perf_counter()
    options = {"endpoint_url": os.environ["AWS_ENDPOINT_URL"]}
    rows = TokensLoader(block_size=SEQ_LEN + 1)
    # By default its cache shrinks with the free disk, and then drops chunks that it still needs.
    settings = {"item_loader": rows, "shuffle": True, "storage_options": options, "max_cache_size": "30GB"}
    dataset = StreamingDataset(args.url, str(args.cache), **settings)
    loader = StreamingDataLoader(dataset, batch_size=BATCH_SIZE, num_workers=len(os.sched_getaffinity(0)))
    tokens = sum(len(batch) * SEQ_LEN for batch in loader)
    print(json.dumps({"tokens_per_s": tokens / (time.perf_counter() - start), "tokens": tokens}))
    shutil.rmtree(args.cache)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    made, timed = verbs.add_parser("make"), verbs.add_parser("time")
    made.add_argument("dir", type=Path)
    made.add_argument("--out", type=Path, required=True)
    timed.add_argument("url")
    timed.add_argument("cache", type=Path)
    args = parser.parse_args()
    {"make": make, "time": measure}[args.verb](args)
