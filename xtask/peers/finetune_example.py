"""Runs the example `finetune` on the workload of `finetune.py`, and prints the same figures.

    finetune_example.py PROGRAM DIR [FLAG...]

The speed is that of steps 11 to 20, as the example prints it. The peak includes its checkpoint and export.
"""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

SETTINGS = "--id-type u16 --seq-len 128 --batch-size 2 --steps 20 --validation 0"


def main(program: str, folder: Path, flags: list[str]) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        command = [program, f"{folder}/model", f"{folder}/ids.bin", f"{scratch}/out", *SETTINGS.split(), *flags]
        variables = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
        variables |= {"TALLOW_RUNS": f"{scratch}/runs", "RUST_LOG": "info"}
        printed = subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stderr
    _, trained, decoded = map(float, re.findall(r"([\d.]+) tokens/s", printed))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(json.dumps({"tokens_per_s": trained, "decoded_per_s": decoded, "peak_rss_bytes": peak}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
