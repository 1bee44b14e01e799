"""Several ranks under Open MPI and torchrun, against one rank with the same global batch."""

import contextlib
import json
import os
import random
import re
import signal
import socket
import subprocess
import sys
import time

import numpy as np
from harness import DEBUG, TALLOW, Scratch, free_port, tallow
from safetensors.numpy import load_file

EPOCHS = 4
# At its own rate, on random games, the model would grow a rounding error tenfold in every ten steps.
SETTINGS = [str(EPOCHS), "--lr", "1e-4"]
# More ranks than cores, in a container that runs as root, and no traffic but through shared memory.
MPIRUN = "mpirun --oversubscribe --allow-run-as-root --bind-to none --mca btl self,vader --mca pml ob1".split()
# Makes a rank tell its process id.
TELLING = ["sh", "-c", 'echo "pid $$" >&2; exec "$@"', "sh"]


def torchrun(ranks):
    meeting = f"--master-addr=127.0.0.1 --master-port={free_port()} --nproc-per-node={ranks} --no-python".split()
    return ["env", f"TALLOW_MASTER_PORT={free_port()}", sys.executable, "-m", "torch.distributed.run", *meeting]


def check_of(report, name):
    return next(check for check in report["checks"] if check["name"] == name)


class Ranks(Scratch):
    def setUp(self):
        super().setUp()
        draw = random.Random(0)
        games = ("".join(f";{colour}[{''.join(draw.choices('abcde', k=2))}]" for colour in "BWBWB") for _ in range(400))
        (self.dir / "games.sgf").write_text("".join(f"(;SZ[5]{game})" for game in games))
        flags = "--out", self.dir / "data", "--board-size", 5, "--seq-len", 8
        self.records = tallow("go", "pack", self.dir / "games.sgf", *flags)[0]["records"]["train"]
        clean = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW", "GITHUB"))}
        own = {"RUST_LOG": "go_gpt=debug", "CANDLE_NUM_THREADS": "1"}
        self.options = {"cwd": self.dir, "text": True, "env": clean | own}

    def run_line(self, *words):
        return subprocess.run(list(map(str, words)), capture_output=True, check=False, timeout=600, **self.options)

    def train(self, ranks, name):
        done = self.run_line(*MPIRUN, "-n", ranks, DEBUG / "go_gpt", "data", name, *SETTINGS)
        self.assertEqual(done.returncode, 0, done.stderr[-2000:])
        return done.stderr

    def steps(self, log):
        """Each step's records, over all ranks."""
        steps = {}
        for step, records in re.findall(r"step (\d+): rows (\[.*?\])", log):
            steps[int(step)] = sorted(steps.get(int(step), []) + json.loads(records))
        return steps

    def assert_same_weights(self, name, expected):
        found, expected = (load_file(max(self.dir.glob(f"{n}/*/weights.safetensors"))) for n in (name, expected))
        self.assertEqual(sorted(found), sorted(expected))
        self.assertIn("tokens.weight", found)
        for key in found:
            np.testing.assert_allclose(found[key], expected[key], atol=1e-4, rtol=0)

    def test_two_and_three_ranks_match_one(self):
        self.assertNotEqual(self.records % 6, 0, "the last step of an epoch should hold filler")
        alone = self.steps(self.train(1, "1"))
        for ranks in (2, 3):
            self.assertEqual(self.steps(self.train(ranks, ranks)), alone)
            self.assert_same_weights(ranks, 1)
        self.assertEqual(len(list(self.dir.glob("tallow-runs/*"))), 3, "only rank 0 logs")
        self.assertIn("head.weight.exp_avg_sq", load_file(max(self.dir.glob("3/*/optimizer-0.safetensors"))))

    def test_a_signal_to_one_of_two_ranks_stops_both_and_three_go_on(self):
        line = [*MPIRUN, "-n", "2", *TELLING, DEBUG / "go_gpt", "data", "job", *SETTINGS]
        with subprocess.Popen(line, stderr=subprocess.PIPE, **self.options) as job:
            log = ""
            while "step 2:" not in log and job.poll() is None:
                log += job.stderr.readline()
            os.kill(int(re.findall(r"pid (\d+)", log)[-1]), signal.SIGTERM)
            log += job.stderr.read()
        self.assertEqual(job.returncode, 0, log[-2000:])

        before, after, alone = map(self.steps, (log, self.train(3, "job"), self.train(1, "1")))
        self.assertEqual((min(after), before | after), (max(before) + 1, alone))
        seen = sorted(record for step in (before | after).values() for record in step)
        self.assertEqual(seen, sorted(list(range(self.records)) * EPOCHS))
        self.assert_same_weights("job", 1)

    def test_the_gpt_on_two_ranks_matches_one(self):
        # Few steps, since on random games this model grows a rounding error tenfold in every ten.
        tallow("go", "pack", self.dir / "games.sgf", "--out", self.dir / "long", "--board-size", 5, "--seq-len", 64)
        losses = []
        for ranks in (1, 2):
            done = self.run_line(*MPIRUN, "-n", ranks, "env", "RUST_LOG=info", DEBUG / "go_gpt", "long", ranks, 2)
            self.assertEqual((done.returncode, done.stdout.count("after")), (0, 1), done.stderr[-2000:])
            losses.append([float(loss) for loss in re.findall(r"validation loss .* is (\S+)", done.stderr)])
        self.assertEqual(len(losses[0]), 2)
        np.testing.assert_allclose(losses[1], losses[0], rtol=1e-5)

    def test_the_check_trains_together_and_only_rank_0_writes(self):
        done = self.run_line(*MPIRUN, "-n", 2, DEBUG / "tallow", "check", "--json", "--out", "out")
        self.assertEqual(done.returncode, 0, done.stderr)
        report = json.loads(done.stdout)
        trained = [check["detail"] for check in report["checks"] if check["name"] == "training"]
        self.assertEqual(sum("on 2 ranks, which end with the same weights" in detail for detail in trained), 3)
        self.assertEqual(len(list(self.dir.glob("tallow-runs/*"))), 1)

    def test_a_rank_that_fails_ends_the_job(self):
        def pair(program, *arguments):
            sound, broken = (["-n", 1, DEBUG / program, *arguments, data] for data in ("data", "nowhere"))
            end = ["job"] * (program == "go_gpt")
            return self.run_line(*MPIRUN, *sound, *end, ":", *broken, *end)

        for done in (pair("go_gpt"), check := pair("tallow", "check", "go", "cells", "--json", "--go")):
            self.assertTrue(done.returncode != 0 and "nowhere" in done.stderr, done.stderr)
        statuses = {(each["suite"], each["name"]): each["status"] for each in json.loads(check.stdout)["checks"]}
        self.assertEqual((statuses["go", "shards"], statuses["cells", "learning"]), ("failed", "passed"))

    def test_ranks_of_torchrun_match_one_even_inside_mpirun(self):
        alone = self.steps(self.train(1, "1"))
        for name, launcher in [("plain", torchrun(3)), ("inside", [*MPIRUN, "-n", 1, *torchrun(2)])]:
            done = self.run_line(*launcher, DEBUG / "go_gpt", "data", name, *SETTINGS)
            self.assertEqual(done.returncode, 0, done.stderr[-2000:])
            self.assertEqual(self.steps(done.stderr), alone)
            self.assert_same_weights(name, 1)

    def test_a_build_without_mpi_checks_the_ranks_of_torchrun(self):
        done = self.run_line(*torchrun(2), TALLOW, "check", "go", "--json")
        self.assertEqual(done.returncode, 0, done.stderr[-2000:])
        report = json.loads(done.stdout)
        self.assertIn("over 2 ranks is exact", check_of(report, "collective")["detail"])
        self.assertIn("on 2 ranks, which end with the same weights", check_of(report, "training")["detail"])

    def start_pair(self, *arguments):
        """Two ranks of the check, and the process id of rank 1 once both have opened their device."""
        check = [DEBUG / "tallow", "check", *arguments, "--json"]
        line = [*MPIRUN, "-n", "1", *check, ":", "-n", "1", *TELLING, *check]
        job = self.enterContext(subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **self.options))
        log = ""
        while not ("pid " in log and " open " in log) and job.poll() is None:
            log += job.stderr.readline()
        return job, int(re.findall(r"pid (\d+)", log)[0])

    def test_a_slowed_rank_is_named_with_its_host_and_card(self):
        job, pid = self.start_pair("device")
        with contextlib.suppress(ProcessLookupError):
            while job.poll() is None:
                os.kill(pid, signal.SIGSTOP)
                time.sleep(0.045)
                os.kill(pid, signal.SIGCONT)
                time.sleep(0.005)
        collective = check_of(json.loads(job.communicate()[0]), "collective")
        self.assertIn("over 2 ranks is exact", collective["detail"])
        (warning,) = collective["warnings"]
        self.assertIn(f"rank 1 (cpu on {socket.gethostname()}) multiplies f32 at", warning)

    def test_a_rank_that_is_killed_ends_the_job_and_the_report_says_where(self):
        job, pid = self.start_pair("go", "--out", "out")
        os.kill(pid, signal.SIGKILL)
        job.communicate(timeout=120)
        report = json.loads((self.dir / "out/report.json").read_text())
        self.assertTrue(job.returncode != 0 and not report["passed"])
        self.assertEqual(check_of(report, "resume")["status"], "skipped")

    def test_a_rank_on_one_core_is_warned_of(self):
        cpus = os.sched_getaffinity(0)
        if len(cpus) == 1:
            self.skipTest("this machine has one core")
        for binding, count in [([], 0), (["taskset", "-c", min(cpus)], 1)]:
            done = self.run_line(*MPIRUN, "-n", 2, *binding, DEBUG / "tallow", "check", "device", "--json")
            warnings = check_of(json.loads(done.stdout), "speed")["warnings"]
            self.assertEqual(sum("only one core" in each and "--bind-to none" in each for each in warnings), count)

    def test_ranks_are_never_silently_separate(self):
        for line, message in [
            ([*MPIRUN, "-n", 2, TALLOW], "lacks the feature `mpi`"),
            (
                [*MPIRUN, "-n", 2, "env", "WORLD_SIZE=1", "RANK=0", DEBUG / "tallow"],
                "say 1 rank(s), but MPI has joined 2",
            ),
            (
                [*MPIRUN, "-n", 1, "env", "WORLD_SIZE=2", "RANK=0", DEBUG / "tallow"],
                "say 2 rank(s), but MPI has joined 1",
            ),
        ]:
            done = self.run_line(*line, "check")
            self.assertTrue(done.returncode != 0 and message in done.stderr, done.stderr)
