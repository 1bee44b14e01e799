"""Hugging Face's `Trainer` on Tallow's loaders, and a callback that logs to a run."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
import transformers
from transformers.trainer_callback import ExportableState

from tallow._tallow import Loader
from tallow._trainer_run import TrainerRun

__all__ = ["RunCallback", "Trainer"]

IGNORED_LABEL = -100


class ModelInputs:
    """A loader whose batches are a model's keyword arguments. It takes the place of the Trainer's `DataLoader`."""

    def __init__(self, loader: Loader[Any], takes_shift_labels: bool) -> None:
        self.loader = loader.tensors()
        self.takes_shift_labels = takes_shift_labels
        # For each batch of the last loop, how many of its labels count.
        self.label_counts: list[int] = []

    def __len__(self) -> int:
        return len(self.loader)

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self.label_counts = []
        for batch in self.loader:
            yield self.for_language_model(batch) if "labels" in batch else batch

    def for_language_model(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Tallow's labels are already the next tokens, while a model shifts its `labels` itself."""
        next_tokens = batch["labels"]
        if "mask" in batch:
            next_tokens = next_tokens.masked_fill(batch["mask"] == 0, IGNORED_LABEL)
        labels = torch.nn.functional.pad(next_tokens[:, :-1], (1, 0), value=IGNORED_LABEL)
        inputs = {"input_ids": batch["inputs"], "labels": labels}
        if self.takes_shift_labels:
            # Only so does a row's last label count.
            inputs["shift_labels"] = next_tokens
        if "positions" in batch:
            # A model with no cache keeps attention within a document by where the positions restart.
            inputs["position_ids"] = batch["positions"]
            inputs["use_cache"] = False
        self.label_counts.append(int((inputs.get("shift_labels", labels) != IGNORED_LABEL).sum()))
        return inputs


class CursorCallback(transformers.TrainerCallback, ExportableState):
    """Keeps the training loader's state in each checkpoint's `trainer_state.json`."""

    def __init__(self) -> None:
        self.loader: Loader[Any] | None = None
        self.steps_per_epoch = 0

    def on_train_begin(self, args: Any, state: Any, control: Any, train_dataloader: Any, **kwargs: Any) -> None:
        saved = state.stateful_callbacks.setdefault(type(self).__name__, {})
        if not isinstance(train_dataloader, ModelInputs):
            return
        self.loader = train_dataloader.loader
        self.steps_per_epoch = -(-len(self.loader) // args.gradient_accumulation_steps)
        if state.global_step == 0 or args.ignore_data_skip:
            return
        if "cursor" not in saved:
            raise ValueError("this checkpoint was not trained on a Tallow loader; `ignore_data_skip=True` goes on")
        if saved["steps_per_epoch"] != self.steps_per_epoch:
            raise ValueError(
                f"an epoch had {saved['steps_per_epoch']} steps at this checkpoint, and now has "
                f"{self.steps_per_epoch}; the Trainer counts in steps, so keep the data and the product of ranks, "
                "batch size and `gradient_accumulation_steps`, or set `ignore_data_skip=True`"
            )
        self.loader.load_state_dict(saved["cursor"])

    def state(self) -> dict[str, Any]:
        if self.loader is None:
            return {}
        return {"cursor": self.loader.state_dict(), "steps_per_epoch": self.steps_per_epoch}


class Trainer(transformers.Trainer):
    """The Trainer, in which `train_dataset` and `eval_dataset` may be Tallow's loaders.

    A loader's batches are used as they are, so its `batch_size` holds and `data_collator` is not called. To extend
    another subclass, put this first: `class Mine(tallow.huggingface.Trainer, Theirs)`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.add_callback(CursorCallback())
        self._evaluation_losses: list[torch.Tensor] = []

    def get_train_dataloader(self) -> Any:
        if not isinstance(self.train_dataset, Loader):
            return super().get_train_dataloader()
        inputs = self._inputs_of(self.train_dataset, "per_device_train_batch_size")
        self._train_batch_size = self.args.per_device_train_batch_size
        return inputs

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, ModelInputs):
            # `CursorCallback` has moved it there, with no batch replayed.
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        loader = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(loader, str):
            loader = self.eval_dataset[loader]
        if not isinstance(loader, Loader):
            return super().get_eval_dataloader(eval_dataset)
        return self._inputs_of(loader, "per_device_eval_batch_size")

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Loader):
            return super().get_test_dataloader(test_dataset)
        return self._inputs_of(test_dataset, "per_device_eval_batch_size")

    def _inputs_of(self, loader: Loader[Any], batch_size_argument: str) -> ModelInputs:
        if loader.batch_size is not None:
            given = getattr(self.args, batch_size_argument)
            default = getattr(transformers.TrainingArguments, batch_size_argument)
            if given not in (default, loader.batch_size):
                raise ValueError(
                    f"`{batch_size_argument}` is {given}, but the loader's batches have {loader.batch_size} rows; "
                    "set `batch_size` on the dataset"
                )
            setattr(self.args, batch_size_argument, loader.batch_size)
        has_own_loss = self.label_smoother is not None or self.compute_loss_func is not None
        return ModelInputs(loader, takes_shift_labels=self.model_accepts_loss_kwargs and not has_own_loss)

    def prediction_step(self, *args: Any, **kwargs: Any) -> Any:
        outputs = super().prediction_step(*args, **kwargs)
        if outputs[0] is not None:
            self._evaluation_losses.append(outputs[0])
        return outputs

    def evaluation_loop(self, dataloader: Any, *args: Any, metric_key_prefix: str = "eval", **kwargs: Any) -> Any:
        """The loss is the mean over all labels. The Trainer's mean over batches would count filler rows."""
        self._evaluation_losses = []
        output = super().evaluation_loop(dataloader, *args, metric_key_prefix=metric_key_prefix, **kwargs)
        if isinstance(dataloader, ModelInputs) and dataloader.label_counts and self._evaluation_losses:
            losses = self.accelerator.gather(torch.stack(self._evaluation_losses)[None]).cpu().double()
            counts = torch.tensor([dataloader.label_counts], device=self.args.device)
            weights = self.accelerator.gather(counts).cpu().double()
            if self.args.average_tokens_across_devices and (self.model_accepts_loss_kwargs or self.compute_loss_func):
                # Each rank's loss is then its sum over the mean count of all ranks.
                weights = weights.mean(0).expand_as(losses)
            total = (losses * weights)[weights > 0].sum()
            output.metrics[f"{metric_key_prefix}_loss"] = (total / weights.sum()).item()
        return output


class RunCallback(transformers.TrainerCallback, ExportableState):
    """Keeps what the Trainer logs in a run's journal, which is mirrored to `MLFLOW_TRACKING_URI` if that is set.

    Resumed from a checkpoint under the same experiment and name, it goes on with the same run.
    """

    def __init__(self, experiment: str, name: str) -> None:
        self.trainer_run = TrainerRun(experiment, name)
        self.is_training = False

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        saved = state.stateful_callbacks.setdefault(type(self).__name__, {})
        self.is_training = True
        if not state.is_world_process_zero:
            return
        if state.global_step > 0 and "run" in saved:
            self.trainer_run.go_on_from(saved["run"], state.global_step)
        self.trainer_run.open().params(args.to_dict())

    def on_log(self, args: Any, state: Any, control: Any, logs: Mapping[str, Any], **kwargs: Any) -> None:
        if not state.is_world_process_zero:
            return
        self.trainer_run.write(state.global_step, {scoped(key): value for key, value in logs.items()})
        if not self.is_training:
            self.trainer_run.end("finished")

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.is_training = False
        self.trainer_run.end("finished")

    def state(self) -> dict[str, Any]:
        run = self.trainer_run
        return {"args": {"experiment": run.experiment, "name": run.name}, "run": run.state_for_checkpoint()}


def scoped(key: str) -> str:
    """`loss` becomes `train/loss`, and `eval_loss` becomes `eval/loss`, as in the Trainer's other integrations."""
    scope, _, name = key.partition("_")
    return f"{scope}/{name}" if scope in ("eval", "test") and name else f"train/{key}"
