"""A Lightning job on `train.bin`. As a script it takes `fit`'s arguments as JSON, and launches its own ranks."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import tallow
import tallow.lightning

TOKENS = 96 * 8 + 1
# Six steps an epoch.
GLOBAL_BATCH = 16


class Model(lightning.LightningModule):
    def __init__(self, lr: float) -> None:
        super().__init__()
        self.save_hyperparameters()
        torch.manual_seed(0)
        self.layers = torch.nn.Sequential(torch.nn.Embedding(TOKENS, 4), torch.nn.Linear(4, TOKENS))
        self.trained: list[list[int]] = []

    def loss(self, batch: dict[str, Any]) -> Any:
        return torch.nn.functional.cross_entropy(self.layers(batch["inputs"]).flatten(0, 1), batch["labels"].flatten())

    def training_step(self, batch: dict[str, Any]) -> Any:
        self.trained.append(batch["rows"].tolist())
        loss = self.loss(batch)
        self.log("train/loss", loss)
        return loss

    def validation_step(self, batch: dict[str, Any]) -> None:
        self.log("val/loss", self.loss(batch), batch_size=batch["real_rows"])

    def configure_optimizers(self) -> Any:
        """The rate halves after each epoch, so an epoch that is counted wrongly changes the weights."""
        optimizer = torch.optim.Adam(self.parameters(), lr=self.hparams["lr"])
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]


def fit(
    name: str,
    resume: str | None = None,
    saving: dict[str, Any] | None = None,
    validates: bool = False,
    devices: int = 1,
    **options: Any,
) -> Any:
    """Gives the Trainer. Its last checkpoint is `NAME/newest.ckpt`."""
    settings: Any = {"dtype": "u16", "seq_len": 8, "batch_size": GLOBAL_BATCH // devices}
    train = tallow.Tokens("train.bin", **settings).train().tensors()
    validation = tallow.Tokens("train.bin", validation=0.5, **settings).validation().tensors()
    checkpoints = ModelCheckpoint(name, "newest", enable_version_counter=False, **saving or {})
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "log_every_n_steps": 1}
    logger = tallow.lightning.Logger("tokens", name)
    trainer = lightning.Trainer(
        accelerator="cpu", devices=devices, logger=logger, callbacks=[checkpoints], **quiet, **options
    )
    if os.environ.get("LOCAL_RANK", "0") == "0":
        next(iter(train))
    trainer.fit(Model(lr=0.1), train, validation if validates else None, ckpt_path=resume)
    return trainer


if __name__ == "__main__":
    arguments = json.loads(sys.argv[1])
    with tallow.Run("tokens", "beside") as beside:
        beside.write(0, {"local_rank": int(os.environ.get("LOCAL_RANK", "0"))})
    finished = fit(**arguments)
    with Path(arguments["name"], f"rank-{finished.global_rank}.jsonl").open("a") as seen:
        seen.writelines(f"{json.dumps(rows)}\n" for rows in finished.lightning_module.trained)
    finished.strategy.barrier()
    # PyTorch's process group can abort an interpreter that shuts down, with or without Tallow.
    os._exit(0)
