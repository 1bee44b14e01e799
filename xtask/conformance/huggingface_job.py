"""A tiny Llama in Hugging Face's Trainer, on `train.bin`. As a script it takes a JSON list of `train`'s arguments."""

import json
import os
import sys
from typing import Any

import torch
import transformers

import tallow
import tallow.huggingface

TOKENS = 96 * 8 + 1
# Six steps an epoch.
GLOBAL_BATCH = 16


def new_model() -> Any:
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=TOKENS, attention_dropout=0.1, initializer_range=0.5, **sizes)
    return transformers.LlamaForCausalLM(config)


def new_trainer(name: str, settings: dict[str, Any] | None = None, **options: Any) -> Any:
    """The data are opened before the Trainer's arguments make the process group."""
    batch_size = GLOBAL_BATCH // int(os.environ.get("WORLD_SIZE", "1")) // options.get("gradient_accumulation_steps", 1)
    settings = {"dtype": "u16", "seq_len": 8, "batch_size": batch_size} | (settings or {})
    training = tallow.Tokens("train.bin", **settings).train()
    # 19 rows, so the last step has filler.
    validation = tallow.Tokens("train.bin", validation=0.2, **settings).validation()
    quiet = {"disable_tqdm": True, "report_to": "none", "logging_steps": 1}
    arguments = transformers.TrainingArguments(
        name, use_cpu=True, learning_rate=0.01, num_train_epochs=3, **quiet, **options
    )
    trainer = tallow.huggingface.Trainer(
        new_model(),
        arguments,
        train_dataset=training,
        eval_dataset=validation,
        callbacks=[tallow.huggingface.RunCallback("tokens", name)],
    )
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def train(name: str, resume: str | None = None, **options: Any) -> Any:
    trainer = new_trainer(name, **options)
    trainer.train(resume_from_checkpoint=resume)
    trainer.evaluate()
    return trainer


if __name__ == "__main__":
    for arguments in json.loads(sys.argv[1]):
        train(**arguments)
    torch.distributed.barrier()
    # PyTorch's process group can abort an interpreter that shuts down, with or without Tallow.
    os._exit(0)
