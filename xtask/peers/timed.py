"""Runs a command, and prints its seconds and peak memory beside any JSON object that it printed last.

    timed.py [--cold DIR] COMMAND...

`--cold` first drops the files under DIR from the page cache.
"""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path


def main(words: list[str]) -> None:
    if words[0] == "--cold":
        for path in filter(Path.is_file, Path(words[1]).rglob("*")):
            with path.open("rb") as file:
                os.fsync(file)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        words = words[2:]
    start = time.perf_counter()
    last = subprocess.check_output(words, text=True).strip().rpartition("\n")[2]
    seconds, peak_kib = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    own = json.loads(last) if last.startswith("{") else {}
    print(json.dumps({"seconds": seconds, "peak_rss_mb": peak_kib * 1024 / 1e6} | own))


if __name__ == "__main__":
    main(sys.argv[1:])
