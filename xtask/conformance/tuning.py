"""What the tests of the example `finetune` share: running it, and the same training in transformers."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import finetune
import peft
import torch
import transformers
from harness import DEBUG, Scratch, tallow
from torch import Tensor, nn
from torch.nn import functional

STEPS = 10
ROW_FLAGS = ["--seq-len", "64", "--batch-size", "2"]
TINY = {
    "vocab_size": 300,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "eos_token_id": 1,
}


def write_tiny_model(folder: Path, family: str, **settings: object) -> Path:
    """In several shards. Its norms and biases are random too, so that each has an effect."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **TINY | settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder, max_shard_size="200KB")
    return folder


def loss_of(model: nn.Module, batch: dict[str, Any]) -> Tensor:
    """transformers tells a row's documents apart by where the positions restart."""
    inputs = torch.tensor(batch["inputs"])
    positions = torch.tensor(batch["positions"]) if "positions" in batch else None
    logits = model(inputs, position_ids=positions, use_cache=False).logits
    labels = torch.tensor(batch["labels"])
    if "mask" in batch:
        labels[torch.tensor(batch["mask"]) == 0] = -100
    return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


class Tuning(Scratch):
    """A test sets `model`, and `data` with the flags that `finetune` and `tokens batches` need for it."""

    programs = DEBUG
    model: Path
    data: Path
    data_flags: list[str]
    batch_flags: list[str]

    def use_tiny_model(self, family: str, **settings: object) -> None:
        self.model = write_tiny_model(self.dir / "model", family, **settings)
        self.data = self.dir / "ids.bin"
        torch.randint(40, (2000,)).to(torch.uint16).numpy().tofile(self.data)
        self.data_flags = ["--id-type", "u16"]
        self.batch_flags = ["--dtype", "u16"]

    def start(self, out: str, *flags: object) -> subprocess.Popen[str]:
        paths = [self.programs / "finetune", self.model, self.data, out]
        words = [*paths, *self.data_flags, *ROW_FLAGS, "--validation", 0, "--sample-tokens", 8, *flags]
        variables = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
        variables |= {"TALLOW_RUNS": "runs", "TALLOW_CACHE": "cache"}
        pipe = subprocess.PIPE
        command = list(map(str, words))
        return subprocess.Popen(command, cwd=self.dir, env=variables, stdout=pipe, stderr=pipe, text=True)

    def tune(self, out: str, *flags: object) -> str:
        """Runs the example to its end, and gives its sample."""
        job = self.start(out, *flags)
        sample, printed = job.communicate()
        self.assertEqual(job.returncode, 0, printed)
        return sample

    def losses(self, out: str) -> Tensor:
        command = [str(self.programs / "tallow"), "runs", "export", out, "--format", "json"]
        lines = subprocess.check_output(command, env=os.environ | {"TALLOW_RUNS": str(self.dir / "runs")})
        points = map(json.loads, lines.splitlines())
        return torch.tensor([point["value"] for point in points if point["key"] == "train/loss"])

    def with_first_adapter(self, rank: int) -> nn.Module:
        """The model in PEFT, with the random matrices that the example starts from."""
        self.tune("untrained", "--lora", rank, "--steps", 0)
        adapter = self.dir / "untrained/adapter"
        return peft.PeftModel.from_pretrained(finetune.load(self.model), adapter, is_trainable=True)

    def train_in_pytorch(self, model: nn.Module, lr: float, steps: int = STEPS) -> Tensor:
        """On the example's batches. Gives each step's loss."""
        flags = [*self.batch_flags, *ROW_FLAGS, "--keep-remainder", "--limit", steps]
        step = finetune.stepper(model, lr, steps)
        losses = []
        for batch in tallow("tokens", "batches", self.data, *flags):
            loss = loss_of(model, batch)
            losses.append(loss.item())
            step(loss)
        self.assertEqual(len(losses), steps)
        return torch.tensor(losses)
