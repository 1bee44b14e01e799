"""The check in the build for NCCL, on the emulator. TALLOW is that build."""

import json
import os
import subprocess

from harness import TALLOW, Scratch, free_port


def named(report, suite, name):
    return next(check for check in report["checks"] if (check["suite"], check["name"]) == (suite, name))


class Check(Scratch):
    def start(self, *arguments, **variables):
        line = [TALLOW, "check", *arguments, "--device", "cuda"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(line, cwd=self.dir, env=os.environ | variables, text=True, **pipes)

    def on_two_ranks(self, *arguments, **variables):
        """Rank 0's report, and what each rank wrote to standard error."""
        variables |= {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "TALLOW_MASTER_PORT": str(free_port())}
        variables |= {"TALLOW_EMULATOR_DEVICES": "2", "CANDLE_NUM_THREADS": "1"}
        ranks = [self.start(*arguments, "--json", RANK=rank, LOCAL_RANK=rank, **variables) for rank in "01"]
        outputs = [rank.communicate(timeout=500) for rank in ranks]
        return json.loads(outputs[0][0]), [stderr for _, stderr in outputs]

    def test_one_rank_says_first_that_it_is_emulated_and_runs_nccl(self):
        stdout, _ = self.start("device", "--out", "out").communicate()
        self.assertTrue(stdout.startswith("This check runs on an emulator, not on a GPU."), stdout)
        report = json.loads((self.dir / "out/report.json").read_text())
        self.assertTrue(report["passed"] and report["emulated"], stdout)
        for name in ("speed", "health"):
            self.assertEqual(named(report, "device", name)["status"], "skipped")
            self.assertIn("the device is an emulator", named(report, "device", name)["detail"])
        self.assertIn("over 1 rank is exact, through NCCL", named(report, "device", "collective")["detail"])
        self.assertIn("the flash kernels in bf16 and f16", named(report, "device", "operations")["detail"])

    def test_a_card_before_ampere_takes_the_plain_attention_and_no_bf16(self):
        stdout, _ = self.start("cells", "--steps", "1", "--json", TALLOW_EMULATOR_CAPABILITY="75").communicate()
        report = json.loads(stdout)
        self.assertTrue(report["passed"], stdout)
        self.assertIn("the plain path in every type", named(report, "device", "operations")["detail"])
        self.assertEqual(named(report, "cells", "bf16")["status"], "skipped")

    def test_two_ranks_end_with_the_same_weights(self):
        report, stderrs = self.on_two_ranks("cells", "--steps", "3")
        self.assertTrue(report["passed"], stderrs)
        self.assertIn("over 2 ranks is exact", named(report, "device", "collective")["detail"])
        self.assertIn("on 2 ranks, which end with the same weights", named(report, "cells", "training")["detail"])
        self.assertEqual(named(report, "cells", "bf16")["status"], "passed")
        self.assertNotIn("host memory", "".join(stderrs))

    def test_a_sum_that_never_ends_fails_the_check_and_names_the_rank(self):
        report, stderrs = self.on_two_ranks("device", TALLOW_EMULATOR_NCCL_STALL="1", TALLOW_SUM_SECONDS="3")
        collective = named(report, "device", "collective")
        self.assertEqual(collective["status"], "failed")
        self.assertIn("rank 0: NCCL's sum 2 did not end within 3 s", collective["detail"])
        self.assertIn("rank 1: NCCL's sum 2 did not end within 3 s", stderrs[1])
