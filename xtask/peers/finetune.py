"""Fine-tuning SmolLM2-135M with transformers and PEFT, as the example `finetune` does it.

    finetune.py make DIR
    finetune.py time DIR [--lora RANK]
    finetune.py decode DIR

`make` writes DIR/model and DIR/ids.bin. `time` prints one JSON object: the speed of ten steps on
2 rows of 128 after three others, that of greedy decoding after 16 tokens, and the peak memory.
`decode` times the decoding alone.
"""

import argparse
import json
import resource
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import peft
import torch
from huggingface_hub import snapshot_download
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS = 2
SEQ_LEN = 128
WARM_UP_STEPS = 3
TIMED_STEPS = 10
PROMPT_TOKENS = 16
DECODED_TOKENS = 63


def model_folder() -> Path:
    """The model's weights, settings and tokenizer, downloaded once into Hugging Face's cache."""
    return Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.jinja", "merges.txt", "model.safetensors"]))


def load(folder: Path) -> nn.Module:
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def stepper(model: nn.Module, lr: float, steps: int) -> Callable[[Tensor], None]:
    """What turns a loss into a step, with the defaults of transformers' `Trainer`."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr, weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / steps)

    def step(loss: Tensor) -> None:
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()

    return step


def make(folder: Path) -> None:
    shutil.copytree(model_folder(), folder / "model")
    ids = AutoTokenizer.from_pretrained(folder / "model")(Path(argparse.__file__).read_text()).input_ids
    np.array(ids, np.uint16).tofile(folder / "ids.bin")


def training_speed(model: nn.Module, ids: Tensor) -> float:
    steps = WARM_UP_STEPS + TIMED_STEPS
    step = stepper(model, 2e-5, steps)
    model.train()
    ends = []
    for rows in ids[: steps * ROWS * SEQ_LEN].view(steps, ROWS, SEQ_LEN):
        step(model(rows, labels=rows, use_cache=False).loss)
        ends.append(time.perf_counter())
    return TIMED_STEPS * ROWS * SEQ_LEN / (ends[-1] - ends[WARM_UP_STEPS - 1])


def decoding_speed(model: nn.Module, ids: Tensor) -> float:
    """By a plain loop, which leaves out the work that `generate` adds."""
    model.eval()
    cache = DynamicCache()
    with torch.inference_mode():
        last = model(ids[None, :PROMPT_TOKENS], past_key_values=cache).logits[:, -1:].argmax(-1)
        start = time.perf_counter()
        for _ in range(DECODED_TOKENS):
            last = model(last, past_key_values=cache).logits.argmax(-1)
    return DECODED_TOKENS / (time.perf_counter() - start)


def read_ids(folder: Path) -> Tensor:
    return torch.from_numpy(np.fromfile(folder / "ids.bin", np.uint16).astype(np.int64))


def measure(folder: Path, rank: int | None) -> None:
    model = load(folder / "model")
    if rank:
        model = peft.get_peft_model(model, peft.LoraConfig(r=rank, lora_alpha=rank, target_modules="all-linear"))
    ids = read_ids(folder)
    figures = {
        "tokens_per_s": training_speed(model, ids),
        "decoded_per_s": decoding_speed(model, ids),
        "peak_rss_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verb", choices=["make", "time", "decode"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--lora", type=int)
    args = parser.parse_args()
    if args.verb == "make":
        make(args.folder)
    elif args.verb == "decode":
        print(json.dumps({"decoded_per_s": decoding_speed(load(args.folder / "model"), read_ids(args.folder))}))
    else:
        measure(args.folder, args.lora)
