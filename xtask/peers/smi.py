"""Scrapes of `tallow smi serve` or of node_exporter, by one client, on one made tree of eight cards.

    smi.py make DIR
    smi.py time DIR (--tallow PROGRAM | --node-exporter PROGRAM) [--scrapes N] [--idle SECONDS]

`time` prints one JSON object. node_exporter runs only the collectors that read what Tallow reads.
"""

import argparse
import json
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CARDS = 8
SENSORS = {
    "name": "amdgpu",
    "temp1_label": "edge",
    "temp1_input": "54000",
    "power1_average": "212000000",
    "power1_cap": "300000000",
    "pwm1": "102",
    "freq1_input": "2100000000",
    "freq2_input": "1000000000",
}
REQUEST = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"


def write(folder: Path, files: dict[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text + "\n", encoding="utf-8")


def make(root: Path, name: str = "") -> None:
    """Card N is 10 + N percent busy, and uses N + 1 GiB."""
    for card in range(CARDS):
        slot = f"0000:{card + 1:02x}:00.0"
        device = root / "sys/devices/pci0000:00" / slot
        identity = {"vendor": "0x1002", "device": "0x73bf", "product_name": name}
        memory = {"mem_info_vram_used": str(card + 1 << 30), "mem_info_vram_total": str(16 << 30)}
        event = {"uevent": f"DRIVER=amdgpu\nPCI_SLOT_NAME={slot}", "gpu_busy_percent": str(10 + card)}
        write(device, identity | memory | event)
        write(device / f"hwmon/hwmon{card}", SENSORS)
        for link, target in [
            (root / f"sys/class/drm/card{card}/device", f"../../../devices/pci0000:00/{slot}"),
            (root / f"sys/class/hwmon/hwmon{card}", f"../../devices/pci0000:00/{slot}/hwmon/hwmon{card}"),
            (device / f"hwmon/hwmon{card}/device", "../.."),
        ]:
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)
    write(root / "sys/devices/system/cpu", {"present": "0-63"})
    memory_lines = "MemTotal: 1048576 kB\nMemAvailable: 524288 kB"
    write(root / "proc", {"meminfo": memory_lines, "loadavg": "1.5 1.0 0.5 1/9 7", "uptime": "100.5 7"})


@contextmanager
def serving(command: list[str]) -> Iterator[tuple[int, int]]:
    """Runs a server that prints the loopback port that it got. Gives its process id and that port."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            ports = (re.search(r"[Ll]istening on.*127\.0\.0\.1:([1-9]\d*)", line) for line in server.stdout or [])
            yield server.pid, int(next(filter(None, ports))[1])
        finally:
            server.terminate()


def scrape(connection: socket.socket) -> bytes:
    connection.sendall(REQUEST)
    answer = connection.recv(1 << 20)
    length = re.search(rb"Content-Length: (\d+)", answer[:500])
    end = answer.index(b"\r\n\r\n") + 4 + int(length[1]) if length else None
    while len(answer) < end if end else not answer.endswith(b"\r\n0\r\n\r\n"):
        more = connection.recv(1 << 20)
        if not more:
            raise ConnectionError("the server closed the connection")
        answer += more
    return answer


def cpu_seconds(pid: int) -> float:
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def measure(command: list[str], scrapes: int, idle: float) -> dict[str, float]:
    with serving(command) as (pid, port), socket.create_connection(("127.0.0.1", port)) as connection:
        busy = re.findall(rb"(?m)^(?:zml_device_utilization|node_drm_gpu_busy)_percent{.*} (\d+)$", scrape(connection))
        if [int(percent) for percent in busy] != [10 + card for card in range(CARDS)]:
            raise ValueError(f"{command[0]} does not show the eight cards: {busy}")
        start = time.perf_counter()
        for _ in range(scrapes):
            scrape(connection)
        seconds, before = time.perf_counter() - start, cpu_seconds(pid)
        time.sleep(idle)
        peak_kib = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
        return {
            "scrapes_per_s": scrapes / seconds,
            "peak_rss_mb": int(peak_kib) * 1024 / 1e6,
            "idle_core_percent": 100 * (cpu_seconds(pid) - before) / idle,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verb", choices=["make", "time"])
    parser.add_argument("root", type=Path)
    parser.add_argument("--tallow")
    parser.add_argument("--node-exporter")
    parser.add_argument("--scrapes", type=int, default=1000)
    parser.add_argument("--idle", type=float, default=3)
    flags = parser.parse_args()
    if flags.verb == "make":
        return make(flags.root)
    ours = [flags.tallow, "smi", "serve", "--listen=127.0.0.1:0", f"--root={flags.root}"]
    theirs = [
        flags.node_exporter,
        *["--web.listen-address=127.0.0.1:0", "--web.disable-exporter-metrics", "--collector.disable-defaults"],
        *[f"--collector.{name}" for name in ["drm", "hwmon", "meminfo", "loadavg"]],
        *[f"--path.sysfs={flags.root}/sys", f"--path.procfs={flags.root}/proc"],
    ]
    print(json.dumps(measure(ours if flags.tallow else theirs, flags.scrapes, flags.idle)))


if __name__ == "__main__":
    main()
