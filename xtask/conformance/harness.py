"""What the conformance tests share: a scratch folder, and the `tallow` that xtask built."""

import json
import os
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


class Scratch(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.dir = Path(folder.name)
