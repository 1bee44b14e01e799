"""A run as a trainer uses it: opened late, named in checkpoints, and written to again after its end."""

from collections.abc import Mapping
from typing import Any, Literal

from tallow._tallow import Run


class TrainerRun:
    def __init__(self, experiment: str, name: str) -> None:
        self.experiment = experiment
        self.name = name
        self.id: str | None = None
        self._last_step = 0
        self._open: Run | None = None

    def open(self, is_rank_zero: bool = True) -> Run:
        """After an end, as for a test that follows training, this goes on with the same run."""
        if self._open is None:
            self._open = Run(self.experiment, self.name, resume=self.id, step=self._last_step, enabled=is_rank_zero)
            self.id = self._open.id
        return self._open

    def write(self, step: int, values: Mapping[str, Any]) -> None:
        self.open().write(step, values)
        self._last_step = max(self._last_step, step)

    def end(self, status: Literal["finished", "failed"]) -> None:
        run = self._open
        self._open = None
        if run is not None:
            run.end(status)

    def state_for_checkpoint(self) -> dict[str, str | None]:
        """It first waits for the journal, so that a checkpoint is never ahead of it."""
        if self._open is not None:
            self._open.flush()
        return {"experiment": self.experiment, "name": self.name, "id": self.id}

    def go_on_from(self, state: Mapping[str, str | None], step: int) -> None:
        """A job under another name is a branch from the checkpoint, and leaves the earlier run as it is."""
        is_same_job = state["experiment"] == self.experiment and state["name"] == self.name
        if is_same_job and state["id"] is not None:
            self.end("finished")
            self.id = state["id"]
            self._last_step = step
