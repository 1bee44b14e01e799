"""Runs the example `finetune` on the workload of `finetune.py`, and prints the same figures.

    finetune_example.py PROGRAM DIR STEPS [FLAG...]

The speed is that of the last ten steps, as the example prints it. The peak includes its checkpoint and export.
"""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

SETTINGS = "--id-type u16 --seq-len 128 --batch-size 2 --validation 0"


def main(program: str, folder: Path, flags: list[str]) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        command = [program, f"{folder}/model", f"{folder}/ids.bin", f"{scratch}/out", *SETTINGS.split(), *flags]
        variables = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
        variables |= {"TALLOW_RUNS": f"{scratch}/runs", "RUST_LOG": "info"}
        printed = subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stderr
    *trained, decoded = map(float, re.findall(r"([\d.]+) tokens/s", printed))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    figures = {"decoded_per_s": decoded, "peak_rss_bytes": peak}
    if trained:
        figures["tokens_per_s"] = trained[-1]
    print(json.dumps(figures))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), ["--steps", *sys.argv[3:]])
