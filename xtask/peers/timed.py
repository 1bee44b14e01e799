"""Runs a command, and prints its seconds, peak memory and disk reads beside any JSON object that it printed last.

    timed.py [--cold DIR] [--busy N] COMMAND...

`--cold` first drops the files under DIR from the page cache. `--busy` runs N spinning processes meanwhile.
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
    rivals = []
    if words[0] == "--busy":
        rivals = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(int(words[1]))]
        words = words[2:]
    try:
        start = time.perf_counter()
        last = subprocess.check_output(words, text=True).strip().rpartition("\n")[2]
        seconds = time.perf_counter() - start
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    finally:
        for rival in rivals:
            rival.kill()
    own = json.loads(last) if last.startswith("{") else {}
    measured = {"seconds": seconds, "peak_rss_mb": usage.ru_maxrss * 1024 / 1e6, "disk_bytes": usage.ru_inblock * 512}
    print(json.dumps(measured | own))


if __name__ == "__main__":
    main(sys.argv[1:])
