"""The CUDA build on the emulator: its kernels against PyTorch, and whole jobs."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import gpt
import made_data
import test_operations
import torch
from harness import DEBUG, Scratch, tallow
from safetensors.torch import load_file, save_file

PROGRAMS = Path(os.environ["TALLOW_CUDA"])


class Operations(test_operations.Operations):
    programs = PROGRAMS


class Training(test_operations.Training):
    programs = PROGRAMS


class Jobs(Scratch):
    def test_a_gpt_s_loss_in_bf16_follows_the_cpu_s_for_20_steps(self):
        sizes = {"layers": 2, "width": 64, "heads": 2, "seq-len": 45, "batch-size": 3, "vocab": 37, "steps": 18}
        flags = [word for name, size in sizes.items() for word in (f"--{name}", str(size))]
        flags += ["--start", str(self.dir / "start")]
        subprocess.run([sys.executable, gpt.__file__, *flags], check=True, stdout=subprocess.DEVNULL)
        # One batch over and over, so that there is something to learn.
        start = load_file(self.dir / "start")
        save_file(start | {"ids": start["ids"][:1].repeat(20, 1, 1)}, self.dir / "repeated")
        flags[-1] = str(self.dir / "repeated")

        [on_gpu] = tallow("bench", "gpt", "--cuda", "--dtype", "bf16", *flags, program=PROGRAMS / "tallow")
        found = torch.tensor(on_gpu["losses"])
        self.assertEqual(len(found), 20)
        self.assertGreater(found[0] - found[-1], 1)
        for dtype in ("f32", "bf16"):
            [on_cpu] = tallow("bench", "gpt", "--dtype", dtype, *flags)
            torch.testing.assert_close(found, torch.tensor(on_cpu["losses"]), rtol=2e-3, atol=0)

    def test_the_jobs_on_cells_and_on_scenes_follow_the_cpu(self):
        screen = made_data.RELEASED / "screen.h5ad"
        for line in (f"cell_flow {screen} OUT --hold-out A+B", "novel_views OUT --side 8 --batch-size 100"):
            program, *flags = f"{line} --steps 3".split()
            scores = []
            for name, folder in [("cpu", DEBUG), ("cuda", PROGRAMS)]:
                words = [folder / program, *(f"{program}-{name}" if flag == "OUT" else flag for flag in flags)]
                printed = subprocess.run(words, cwd=self.dir, check=True, stdout=subprocess.PIPE, text=True).stdout
                scores.append(torch.tensor([float(number) for number in re.findall(r"-?\d+\.\d+", printed)]))
            self.assertGreater(len(scores[0]), 1)
            torch.testing.assert_close(*scores, rtol=0, atol=0.02)

    def test_a_step_of_gpt_2_keeps_its_budget(self):
        flags = "--cuda --dtype bf16 --layers 12 --width 768 --heads 12 --seq-len 1024 --batch-size 8 --vocab 50304"
        command = [PROGRAMS / "tallow", "bench", "gpt", "--steps", "2", *flags.split()]
        variables = os.environ | {"TALLOW_EMULATOR_COUNT": str(self.dir / "counts")}
        subprocess.run(command, env=variables, check=True, stdout=subprocess.DEVNULL)
        counts = json.loads((self.dir / "counts").read_text())
        budget = {"launches": 450, "driver_calls": 4000, "allocated_bytes": 8e9, "peak_bytes": 5.5e9}
        for name, most in budget.items():
            self.assertTrue(most / 2 < counts[name] <= most, counts)
        self.assertEqual(counts["waits"], 0)

    def go_gpt(self, name, dtype):
        flags = f"train.bin {name} 3 --dtype u16 --dtype {dtype} --eos 0 --seq-len 13".split()
        variables = os.environ | {"TALLOW_RUNS": "runs", "TALLOW_CACHE": "cache"}
        command = [PROGRAMS / "go_gpt", *flags]
        return subprocess.Popen(command, cwd=self.dir, env=variables, stderr=subprocess.PIPE, text=True)

    def finish(self, name, dtype):
        """The validation losses that it printed, and its last weights."""
        job = self.go_gpt(name, dtype)
        printed = job.communicate()[1]
        self.assertEqual(job.returncode, 0, printed)
        losses = [float(line.split()[-1]) for line in printed.splitlines() if "validation loss" in line]
        return losses, max((self.dir / name).glob("*/weights.safetensors")).read_bytes()

    def test_go_gpt_stopped_and_resumed_ends_with_the_same_weights(self):
        (self.dir / "train.bin").write_bytes(b"".join((place * 7 % 20).to_bytes(2, "little") for place in range(330)))
        for dtype in ("bf16", "f32"):
            losses, unbroken = self.finish(f"unbroken-{dtype}", dtype)
            self.assertLess(losses[-1], losses[0])
            with self.go_gpt(f"stopped-{dtype}", dtype) as job:
                next(line for line in job.stderr if "validation loss" in line)
                job.send_signal(signal.SIGTERM)
                job.stderr.read()
            later_losses, resumed = self.finish(f"stopped-{dtype}", dtype)
            self.assertIn(len(later_losses), (1, 2))
            self.assertEqual(resumed, unbroken)
