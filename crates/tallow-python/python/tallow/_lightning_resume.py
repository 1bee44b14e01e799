"""What makes Lightning resume exactly. It adds this callback to every Trainer, through the wheel's entry points.

The callback does nothing unless a loader or a logger of the Trainer is Tallow's.
"""

from typing import Any

from tallow._trainer_run import TrainerRun

CURSOR_KEYS = {"version", "epoch", "place", "fingerprint"}
RUNS_KEY = "tallow_runs"


class ResumeHooks:
    resumes_a_loader = False

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if runs := runs_of(trainer):
            checkpoint[RUNS_KEY] = [run.state_for_checkpoint() for run in runs]
        fit_loop = checkpoint["loops"]["fit_loop"]
        if has_cursor(fit_loop):
            correct_progress(fit_loop, trainer.num_training_batches)

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if trainer.state.fn != "fit":
            return
        self.resumes_a_loader = has_cursor(checkpoint.get("loops", {}).get("fit_loop", {}))
        for run in runs_of(trainer):
            for state in checkpoint.get(RUNS_KEY, []):
                run.go_on_from(state, checkpoint["global_step"])

    def on_train_start(self, trainer: Any, module: Any) -> None:
        """With `max_steps`, Lightning would count an idle step before a resumed epoch's first batch."""
        epoch_loop = trainer.fit_loop.epoch_loop
        if self.resumes_a_loader and epoch_loop.batch_progress.current.ready == 0:
            epoch_loop.restarting = False


def has_cursor(fit_loop: dict[str, Any]) -> bool:
    states = fit_loop.get("state_dict", {}).get("combined_loader", [])
    return any(isinstance(state, dict) and state.keys() == CURSOR_KEYS for state in states)


def runs_of(trainer: Any) -> list[TrainerRun]:
    runs = [getattr(logger, "trainer_run", None) for logger in trainer.loggers]
    return [run for run in runs if isinstance(run, TrainerRun)]


def correct_progress(fit_loop: dict[str, Any], batches_per_epoch: float) -> None:
    """Mends the counters of a checkpoint that is saved after the loop over an epoch's batches.

    Lightning counts an epoch as done even if `max_steps` or `max_time` has cut it short, so a resume would skip
    its rest. And it keeps a whole epoch's count of batches, so a resume with `max_steps` would end the next epoch
    after one batch.
    """
    epochs = fit_loop["epoch_progress"]
    batches = fit_loop["epoch_loop.batch_progress"]
    taken = batches["current"]["ready"]
    if epochs["total"]["processed"] < epochs["total"]["started"] or taken == 0:
        return
    if batches["is_last_batch"] or taken >= batches_per_epoch:
        batches["current"] = dict.fromkeys(batches["current"], 0)
        batches["is_last_batch"] = False
    else:
        for counts in epochs.values():
            counts["processed"] -= 1
    for counts in epochs.values():
        counts["completed"] = counts["processed"]


def for_lightning() -> object:
    from lightning.pytorch import Callback

    return as_callback(Callback)


def for_pytorch_lightning() -> object:
    from pytorch_lightning import Callback

    return as_callback(Callback)


def as_callback(base: type) -> object:
    """Each of Lightning's two packages wants a subclass of its own `Callback`."""

    class TallowResume(ResumeHooks, base):
        def __reduce__(self) -> tuple[Any, ...]:
            """Strategies that spawn pickle the Trainer."""
            return as_callback, (base,)

    return TallowResume()
