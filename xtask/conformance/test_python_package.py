"""The package as a newcomer gets it: from a git URL, with its stubs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import harness
from made_data import ROOT
from test_python_loaders import WithData

import tallow
from tallow import _settings


class Package(WithData):
    def run_line(self, *words, **variables):
        line = list(map(str, words))
        done = subprocess.run(line, capture_output=True, text=True, check=False, env=os.environ | variables)
        self.assertEqual(done.returncode, 0, (done.stdout + done.stderr)[-4000:])
        return done.stdout

    def test_it_is_installed_outside_the_checkout_as_one_abi3_wheel(self):
        self.assertNotIn(ROOT, Path(tallow.__file__).parents)
        self.assertTrue(tallow._tallow.__file__.endswith(".abi3.so"))

    def test_pip_builds_it_from_a_git_url_and_it_needs_only_numpy_to_check_and_to_load(self):
        repository = harness.git_copy(self.dir)
        self.run_line(shutil.which("python3"), "-m", "venv", "bare")
        source = f"git+{repository.as_uri()}#subdirectory=crates/tallow-python"
        quickly = {"CARGO_TARGET_DIR": os.environ["TALLOW_WHEEL_TARGET"], "MATURIN_PEP517_ARGS": "--profile dev"}
        self.run_line("bare/bin/pip", "install", source, **quickly)
        installed = set(re.findall(r"^(\S+)==", self.run_line("bare/bin/pip", "list", "--format=freeze"), re.M))
        self.assertEqual(installed - {"pip", "setuptools"}, {"numpy", "tallow"})
        count = "import tallow; print(len(list(tallow.Tokens('train.bin', dtype='u16', seq_len=8).train())))"
        self.assertEqual(self.run_line("bare/bin/python", "-c", count), "3\n")

        self.assertIn(" 0 failed", self.run_line("bare/bin/tallow", "check", "cells", MLFLOW_TRACKING_URI=""))
        program = "import tallow\nwith tallow.Run('cells', 'baseline') as log: log.write(1, {'loss': 0.5})"
        self.run_line("bare/bin/python", "-W", "error", "-c", program, MLFLOW_TRACKING_URI="")
        self.assertIn("baseline", self.run_line("bare/bin/tallow", "runs", "list"))

    def test_the_bundled_command_fails_and_warns_as_the_plain_one_does(self):
        Path("scenes/1/transforms.json").write_text("{")
        for line in ("tokens info nowhere", "tokens --nothing", "scenes info scenes", "--version"):
            programs = [sys.executable, "-m", "tallow"], [harness.TALLOW]
            runs = (subprocess.run(words + line.split(), capture_output=True, check=False) for words in programs)
            self.assertEqual(*((done.returncode, done.stdout, done.stderr) for done in runs))

    def test_the_stubs_name_every_setting(self):
        for call, settings in [
            (lambda **wrong: tallow.Tokens("", **wrong), _settings.TokenSettings),
            (lambda **wrong: tallow.Scenes("", **wrong), _settings.SceneSettings),
            (lambda **wrong: tallow.Cells("", **wrong), _settings.CellSettings),
            (lambda **wrong: tallow.Go.pack("", "", **wrong), _settings.PackSettings),
            (lambda **wrong: tallow.Run("", "", **wrong), _settings.LogSettings),
        ]:
            with self.assertRaises(TypeError) as refusal:
                call(wrong=1)
            known = re.findall(r"`(\w+)`", str(refusal.exception).partition("expected")[2])
            self.assertEqual(set(known), settings.__optional_keys__)

    def test_the_stubs_match_the_module(self):
        self.run_line(sys.executable, "-m", "mypy.stubtest", "tallow._tallow")
