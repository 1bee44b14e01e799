"""A logger for Lightning. Loaders need nothing from here: pass them to `fit` as they are."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from lightning.pytorch import loggers
from lightning.pytorch.utilities import rank_zero_only

from tallow._tallow import Run
from tallow._trainer_run import TrainerRun


class Logger(loggers.Logger):
    """Keeps what a module logs in a run's journal, which is mirrored to `MLFLOW_TRACKING_URI` if that is set.

    Resumed from a checkpoint under the same experiment and name, it goes on with the same run.
    """

    def __init__(self, experiment: str, name: str) -> None:
        super().__init__()
        self.trainer_run = TrainerRun(experiment, name)

    @property
    def name(self) -> str:
        return self.trainer_run.experiment

    @property
    def version(self) -> str:
        """Lightning's default checkpoints go to `name/version/checkpoints`."""
        return self.trainer_run.name

    @property
    def run(self) -> Run:
        """The run itself, for tags and artifacts. On other ranks than 0 it keeps nothing.

        It is not called `experiment`, which Lightning would open before it has read the checkpoint.
        """
        return self.trainer_run.open(rank_zero_only.rank == 0)

    @rank_zero_only
    def log_hyperparams(self, params: dict[str, Any] | Namespace, *args: Any, **kwargs: Any) -> None:
        self.run.params(vars(params) if isinstance(params, Namespace) else params)

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.trainer_run.write(step or 0, metrics)

    def finalize(self, status: str) -> None:
        self.trainer_run.end("failed" if status == "failed" else "finished")
