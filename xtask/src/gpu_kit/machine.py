"""Runs the kit's programs, each stage within its time and into its own log."""

import gzip
import json
import os
import shlex
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import libraries

# A process that is stuck in the driver outlives SIGKILL.
SECONDS_TO_DIE = 1


class StageError(Exception):
    """A stage cannot go on."""


class MissingLibraries(StageError):
    def __init__(self, names: list[str]):
        super().__init__(f"not found: {', '.join(names)}; set CUDA_HOME or LD_LIBRARY_PATH")
        self.names = names


@dataclass
class Ended:
    status: int
    stdout: str
    stderr: str

    def require_success(self) -> "Ended":
        if self.status != 0:
            last_words = self.stderr.strip().splitlines()[-1:]
            raise StageError(": ".join([f"exit status {self.status}", *last_words]))
        return self

    def json_lines(self) -> list[Any]:
        return [json.loads(line) for line in self.stdout.splitlines() if line.startswith("{")]


class Machine:
    def __init__(self, kit: Path, scratch: Path, out: Path):
        self.kit = kit
        self.out = out
        self.is_emulated = False
        # Each shape's tokens a second in Tallow, for PyTorch's stages to compare with.
        self.speeds: dict[str, float] = {}
        self._scratch = scratch
        self._stage = ""
        self._seconds = 0
        self._deadline = 0.0

    def begin(self, stage: str, seconds: int) -> None:
        self._stage = stage
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        (self.out / f"{stage}.log").write_text("")

    def log(self, text: str) -> None:
        with (self.out / f"{self._stage}.log").open("a", encoding="utf-8") as log:
            log.write(text)

    def run_own(self, program: str, *arguments: str) -> Ended:
        """Runs one of the kit's programs, with the libraries that it needs."""
        path = self._unpacked(program)
        return self.run([str(path), *arguments], self._environment_for(path))

    def run(self, command: list[str], environment: dict[str, str] | None = None) -> Ended:
        self.log(f"$ {shlex.join(command)}\n")
        # Files, since a child's own children could hold a pipe open past the limit.
        stdout = self._scratch / f"{self._stage}.stdout"
        stderr = self._scratch / f"{self._stage}.stderr"
        with stdout.open("wb") as out, stderr.open("wb") as errors:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
                cwd=self._scratch,
                env=environment,
                start_new_session=True,
            )
        is_in_time = self._wait_for(process)
        ended = Ended(process.returncode, stdout.read_text("utf-8", "replace"), stderr.read_text("utf-8", "replace"))
        self.log(ended.stderr + ended.stdout)
        if not is_in_time:
            raise StageError(f"it did not end within {self._seconds} s")
        return ended

    def _wait_for(self, process: "subprocess.Popen[bytes]") -> bool:
        try:
            process.wait(self._deadline - time.monotonic())
            return True
        except subprocess.TimeoutExpired:
            return False
        finally:
            # Ctrl-C comes this way too, and does not reach another session by itself.
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(SECONDS_TO_DIE)

    def _unpacked(self, program: str) -> Path:
        path = self._scratch / program
        if not path.exists():
            with gzip.open(self.kit / f"{program}.gz") as packed, path.open("wb") as file:
                shutil.copyfileobj(packed, file)
            path.chmod(0o755)
        return path

    def _environment_for(self, program: Path) -> dict[str, str]:
        folders = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
        missing = []
        for library in libraries.not_found(self.run(["ldd", str(program)]).stdout):
            folder = libraries.folder_of(library)
            if folder is None:
                missing.append(library)
            else:
                self.log(f"{library} is in {folder}\n")
                folders.append(str(folder))
        if missing:
            raise MissingLibraries(missing)
        environment = os.environ | {"LD_LIBRARY_PATH": ":".join(folders), "TALLOW_CACHE": str(self._scratch / "cache")}
        # The check's run stays on this machine.
        environment.pop("MLFLOW_TRACKING_URI", None)
        return environment
