"""What the conformance tests share: a scratch folder, and the `tallow` that xtask built."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

TALLOW = os.environ["TALLOW"]
DEBUG = Path(os.environ["TALLOW_DEBUG"])


def tallow(*arguments: object, program: Path | str = TALLOW) -> list[Any]:
    """Runs a command that must succeed, and gives its JSON lines."""
    done = subprocess.run([program, *map(str, arguments), "--json"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def git_copy(folder: Path) -> Path:
    """The checkout as it stands, committed to a repository of its own."""
    repository = folder / "repository"
    ignored = shutil.ignore_patterns("target", ".git")
    shutil.copytree(Path(__file__).resolve().parents[2], repository, symlinks=True, ignore=ignored)
    for words in ("init -q", "add .", "-c user.name=test -c user.email=test@localhost commit -qm."):
        subprocess.check_call(["git", *words.split()], cwd=repository)
    return repository


class Scratch(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.dir = Path(folder.name)


def train_gpt(folder: Path, name: str, lr: float, **variables: str) -> None:
    """Two epochs of the example on made tokens, journalled in `runs`. It goes on from any checkpoint in `name`."""
    (folder / "train.bin").write_bytes(b"".join((place * 7 % 20).to_bytes(2, "little") for place in range(6000)))
    flags = f"train.bin {name} 2 --dtype u16 --seq-len 16 --name {name} --lr {lr}".split()
    variables |= {"TALLOW_RUNS": "runs", "TALLOW_CACHE": "cache"}
    done = subprocess.run([DEBUG / "go_gpt", *flags], cwd=folder, env=variables, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr


def image_line(step: int, key: str, height: int, width: int, pixels: bytes) -> str:
    """An image as the example `from_stdin` takes it."""
    return f"{step} {key} {height} {width} {' '.join(map(str, pixels))}\n"


def log_lines(runs: Path, lines: list[str]) -> None:
    """Journals one run, called `from stdin`, with no server."""
    example = DEBUG / "examples/from_stdin"
    subprocess.run([example], input="".join(lines), text=True, env={"TALLOW_RUNS": str(runs)}, check=True)
