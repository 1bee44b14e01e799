"""The GPU kit's `run`, on the emulator. GPU_KIT is the kit, and LD_LIBRARY_PATH has the emulator and a toolkit."""

import gzip
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

KIT = Path(os.environ["GPU_KIT"])
FOLDERS = [Path(folder) for folder in os.environ["LD_LIBRARY_PATH"].split(":")]
CARD = "Tallow emulator, GPU-11111111-1111-1111-1111-111111111111, 81920, 0, [N/A], [N/A]"


def library(name):
    return next(folder / name for folder in FOLDERS if (folder / name).exists())


class Kit(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.dir = Path(folder.name)
        shutil.copytree(KIT, self.dir / "kit")
        # As on a machine with PyTorch and no toolkit: the loader finds only the driver.
        self.link("driver", "libcuda.so.1", "libnvidia-ml.so.1")
        self.link("packages/nvidia/cu13/lib", "libcublas.so.13", "libcurand.so.10", "libnvrtc.so.13")
        self.link("packages/nvidia/nccl/lib", "libnccl.so.2")
        self.link("packages/nvidia/cu13/lib", "libnvrtc-builtins.so.13.0")

    def link(self, folder, *names):
        (self.dir / folder).mkdir(parents=True, exist_ok=True)
        for name in names:
            (self.dir / folder / name).symlink_to(library(name))

    def plant_nvidia_smi(self, answer):
        path = self.dir / "driver/nvidia-smi"
        path.write_text(f"#!/bin/sh\necho '{answer}'\n")
        path.chmod(0o755)

    def plant_program(self, name, script):
        (self.dir / f"kit/{name}.gz").write_bytes(gzip.compress(f"#!/bin/sh\n{script}\n".encode()))

    def run_kit(self, *python_flags):
        """The exit status, and each row's status and result."""
        variables = {
            "PATH": f"{self.dir / 'driver'}:/usr/bin:/bin",
            "LD_LIBRARY_PATH": str(self.dir / "driver"),
            "PYTHONPATH": str(self.dir / "packages"),
            "CUDA_CACHE_DISABLE": "1",
            # Compiling for the CPU would take a minute.
            "TORCHDYNAMO_DISABLE": "1",
        }
        line = [sys.executable, *python_flags, "kit/run", "out"]
        done = subprocess.run(line, cwd=self.dir, env=variables, capture_output=True, text=True, check=False)
        self.assertEqual((self.dir / "out/table.md").read_text(), done.stdout, done.stderr)
        self.table = done.stdout
        rows = [line[2:-2].split(" | ") for line in done.stdout.splitlines() if line.startswith("| ")]
        return done.returncode, {what: (status, result) for what, status, result in rows[2:]}

    def test_every_stage_runs(self):
        self.plant_nvidia_smi(CARD)
        status, rows = self.run_kit()
        self.assertEqual(status, 0, self.table)
        self.assertTrue(self.table.startswith("This ran on an emulator, not on a GPU."))
        self.assertNotIn("| skipped |", self.table.replace("| check device speed | skipped |", ""))
        for what in ("smi memory.total", "check", "operations", "nccl"):
            self.assertEqual(rows[what][0], "passed")
        self.assertIn("1 rank is exact, through NCCL", rows["nccl"][1])
        self.assertRegex(self.table, r"\| kernels .* bf16 \| measured \| .* of a copy's")
        for shape in ("gpt-small", "gpt-2"):
            self.assertRegex(rows[shape][1], r"tokens/s in .* GB")
            for mode in ("eager", "compiled"):
                self.assertRegex(rows[f"{shape}-{mode}"][1], "^PyTorch: .* times as fast")
        self.assertIn("packages/nvidia/cu13/lib", (self.dir / "out/check.log").read_text())
        self.assertTrue((self.dir / "out/check/report.html").exists())

    def test_it_goes_on_after_a_failure_a_hang_and_what_is_missing(self):
        self.plant_nvidia_smi(CARD.replace("81920", "40960"))
        self.plant_program("operations-tests", "echo planted; sleep 600")
        stages = self.dir / "kit/stages.py"
        stages.write_text(stages.read_text() + "\nSTAGES[2].seconds = 2\n")
        shutil.rmtree(self.dir / "packages/nvidia/nccl")
        # A real kit's `tallow` needs no NCCL, but CI has only the build that does.
        tallow = self.dir / "tallow"
        tallow.write_bytes(gzip.decompress((KIT / "tallow.gz").read_bytes()))
        tallow.chmod(0o755)
        self.plant_program("tallow", f'LD_LIBRARY_PATH={os.environ["LD_LIBRARY_PATH"]} exec {tallow} "$@"')

        # With -S it has no site-packages, and so no PyTorch.
        status, rows = self.run_kit("-S")
        self.assertEqual(status, 1)
        self.assertEqual(rows["smi memory.total"], ("FAILED", "81920, and 40960 by nvidia-smi"))
        self.assertEqual(rows["operations"], ("FAILED", "it did not end within 2 s; see operations.log"))
        self.assertIn("planted", (self.dir / "out/operations.log").read_text())
        self.assertEqual(rows["gpt-2"][0], "measured")
        self.assertEqual(rows["gpt-2-eager"][0], "skipped")
        if "libnccl.so.2" not in subprocess.check_output(["/sbin/ldconfig", "-p"], text=True):
            self.assertEqual(rows["nccl"][0], "skipped", self.table)

    def test_programs_that_crash_leave_a_row_for_every_stage(self):
        for name in ("tallow", "tallow-nccl", "operations-tests"):
            self.plant_program(name, "echo 'no | luck' >&2; exit 3")
        status, rows = self.run_kit("-S")
        self.assertEqual((status, len(rows)), (1, 11))
        for what in ("smi", "check", "nccl", "kernels", "gpt-small", "gpt-2"):
            self.assertEqual(rows[what], ("FAILED", f"exit status 3: no \\| luck; see {what}.log"))
        self.assertEqual(rows["operations"][0], "FAILED")

    def test_the_limits_add_up_to_under_nine_minutes(self):
        total = "import machine, stages; print(sum(s.seconds + machine.SECONDS_TO_DIE for s in stages.STAGES))"
        self.assertLess(int(subprocess.check_output([sys.executable, "-c", total], cwd=self.dir / "kit")), 9 * 60)
