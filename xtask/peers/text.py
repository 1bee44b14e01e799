"""Texts and chats in JSON Lines: the workload, and the speed of `datasets.map` at tokenising them.

    text.py make DIR
    text.py time FILE TOKENIZER [--processes N]

`make` writes DIR/tokenizer, and cuts the files from the Python sources of this environment, so that
no passage repeats. `time` prints one JSON object for the map and its write. Loading the tokenizer and
turning the file into Arrow are not timed, and chats get no masks.
"""

import argparse
import json
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import pyarrow.compute as pc
from transformers import AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def passages(letters: int) -> Iterator[str]:
    for path in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
        text = path.read_text(errors="replace")
        for start in range(0, min(len(text), 100_000) - letters, letters):
            if "<|" not in (passage := text[start : start + letters]):
                yield passage


def make(folder: Path) -> None:
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder / "tokenizer")
    for name, count in [("texts", 16_000), ("few-texts", 1000)]:
        texts = passages(4000)
        rows = (json.dumps({"text": next(texts)}) + "\n" for _ in range(count))
        (folder / f"{name}.jsonl").write_text("".join(rows))
    turns = passages(400)
    with (folder / "chats.jsonl").open("w") as file:
        for _ in range(20_000):
            messages = [{"role": role, "content": next(turns)} for role in ("user", "assistant") * 2]
            print(json.dumps({"messages": messages}), file=file)


def measure(file: Path, folder: Path, processes: int | None) -> None:
    datasets.disable_progress_bars()
    tokenizer = AutoTokenizer.from_pretrained(folder)
    eos = tokenizer.eos_token_id

    def tokenise(batch: dict[str, list[Any]]) -> dict[str, Any]:
        if "messages" in batch:
            return {"input_ids": tokenizer.apply_chat_template(batch["messages"], return_dict=False)}
        return {"input_ids": [ids + [eos] for ids in tokenizer(batch["text"], return_attention_mask=False).input_ids]}

    with tempfile.TemporaryDirectory(dir=file.parent) as cache:
        rows = datasets.Dataset.from_json(str(file), cache_dir=cache)
        start = time.perf_counter()
        mapped = rows.map(tokenise, batched=True, num_proc=processes, remove_columns=rows.column_names)
        seconds = time.perf_counter() - start
        tokens = pc.sum(pc.list_value_length(mapped.data.table["input_ids"])).as_py()
    print(json.dumps({"tokens": tokens, "tokens_per_s": tokens / seconds}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verb", choices=["make", "time"])
    parser.add_argument("path", type=Path)
    parser.add_argument("tokenizer", type=Path, nargs="?")
    parser.add_argument("--processes", type=int, help="without it, the tokenizer's own threads use all cores")
    args = parser.parse_args()
    if args.verb == "make":
        make(args.path)
    else:
        measure(args.path, args.tokenizer, args.processes)
