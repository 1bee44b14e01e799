"""What the kit runs, in order."""

import importlib.util
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from machine import Machine, MissingLibraries, StageError
from table import Row, Status

EMULATOR = "Tallow emulator"
MEBIBYTE = 1 << 20


@dataclass
class Stage:
    name: str
    seconds: int
    run: Callable[[Machine], list[Row]]


@dataclass
class Reading:
    """One that `tallow smi` and `nvidia-smi` both give."""

    key: str
    query: str
    # How many of our units make one of theirs. A text has none.
    scale: int | None = None
    must_agree: bool = False

    def ours(self, card: dict[str, Any]) -> str:
        value = card.get(self.key)
        if value is None:
            return "nothing"
        return str(value) if self.scale is None else str(int(value / self.scale))


READINGS = [
    Reading("name", "name", must_agree=True),
    Reading("uuid", "uuid", must_agree=True),
    Reading("memory_total_bytes", "memory.total", MEBIBYTE, must_agree=True),
    Reading("memory_used_bytes", "memory.used", MEBIBYTE),
    Reading("temperature_celsius", "temperature.gpu", 1),
    Reading("power_watts", "power.draw", 1),
]


@dataclass
class Shape:
    name: str
    flags: str
    flags_on_emulator: str

    def arguments(self, machine: Machine) -> list[str]:
        return (self.flags_on_emulator if machine.is_emulated else self.flags).split()


TINY = "--layers 1 --width 64 --heads 2 --seq-len 32 --batch-size 2 --vocab 100 --steps 1"
SMALL = Shape("gpt-small", "--steps 100", TINY)
GPT_2 = Shape(
    "gpt-2",
    "--layers 12 --width 768 --heads 12 --seq-len 1024 --batch-size 32 --vocab 50304 --dtype bf16 --steps 20",
    f"{TINY} --dtype bf16",
)


def smi(machine: Machine) -> list[Row]:
    """It comes first, since it also tells whether the GPU is the emulator."""
    (snapshot,) = machine.run_own("tallow", "smi", "--json").require_success().json_lines()
    card = next((device for device in snapshot["devices"] if device["type"] == "cuda"), None)
    if card is None:
        raise StageError("`tallow smi` shows no NVIDIA card")
    machine.is_emulated = card.get("name") == EMULATOR
    if shutil.which("nvidia-smi") is None:
        return [Row("smi", Status.SKIPPED, f"there is no nvidia-smi to compare {card.get('name')} with")]

    queries = ",".join(reading.query for reading in READINGS)
    answer = machine.run(["nvidia-smi", f"--query-gpu={queries}", "--format=csv,noheader,nounits"]).require_success()
    rows = []
    for reading, theirs in zip(READINGS, answer.stdout.splitlines()[0].split(", "), strict=True):
        ours = reading.ours(card)
        status = Status.MEASURED
        if reading.must_agree:
            status = Status.PASSED if ours == theirs else Status.FAILED
        rows.append(Row(f"smi {reading.query}", status, f"{ours}, and {theirs} by nvidia-smi"))
    return rows


def report_of(machine: Machine, program: str, *arguments: str) -> Any:
    """A check that fails still gives its report."""
    ended = machine.run_own(program, "check", *arguments, "--device", "cuda:0", "--json")
    if not ended.json_lines():
        ended.require_success()
    return ended.json_lines()[0]


def row_of(what: str, check: dict[str, Any]) -> Row:
    return Row(what, Status[check["status"].upper()], "; ".join([check["detail"], *check["warnings"]]))


def whole_check(machine: Machine) -> list[Row]:
    shorter = ["go", "telemetry", "--steps", "1"] if machine.is_emulated else []
    report = report_of(machine, "tallow", *shorter, "--out", str(machine.out / "check"))
    statuses = [check["status"] for check in report["checks"]]
    tally = ", ".join(f"{statuses.count(status)} {status}" for status in ("passed", "failed", "skipped"))
    rows = [Row("check", Status.PASSED if report["passed"] else Status.FAILED, tally)]
    for check in report["checks"]:
        if check["status"] == "failed" or check["warnings"] or check["name"] in ("operations", "speed"):
            rows.append(row_of(f"check {check['suite']} {check['name']}", check))
    return rows


def operations(machine: Machine) -> list[Row]:
    fewer = ["norms"] if machine.is_emulated else []
    ended = machine.run_own("operations-tests", *fewer)
    tally = re.search(r"test result: \w+\. (\d+) passed; (\d+) failed", ended.stdout)
    if tally is None:
        raise StageError(f"the tests did not finish: exit status {ended.status}")
    has_passed = ended.status == 0 and int(tally[1]) > 0
    rows = [Row("operations", Status.PASSED if has_passed else Status.FAILED, f"{tally[1]} passed, {tally[2]} failed")]
    for name in re.findall(r"^test (\S+) \.\.\. FAILED$", ended.stdout, re.MULTILINE):
        rows.append(Row(f"operations {name}", Status.FAILED, "see operations.log"))
    return rows


def nccl(machine: Machine) -> list[Row]:
    try:
        report = report_of(machine, "tallow-nccl", "device")
    except MissingLibraries as error:
        if all(name.startswith("libnccl") for name in error.names):
            return [Row("nccl", Status.SKIPPED, str(error))]
        raise
    return [row_of("nccl", next(check for check in report["checks"] if check["name"] == "collective"))]


def kernels(machine: Machine) -> list[Row]:
    smaller = ["--small"] if machine.is_emulated else []
    ended = machine.run_own("tallow", "bench", "kernels", "--cuda", *smaller, "--json").require_success()
    rows = []
    for line in ended.json_lines():
        result = f"{line['bytes_per_s'] / 1e9:,.0f} GB/s, {line['share_of_copy']:.0%} of a copy's"
        rows.append(Row(f"kernels {line['kernel']} {line['dtype']}", Status.MEASURED, result))
    if not rows:
        raise StageError("no kernel was measured")
    return rows


def describe_step(figures: dict[str, float]) -> str:
    speed = f"{figures['tokens_per_s']:,.0f} tokens/s"
    return f"{speed} in {figures['peak_device_bytes'] / 1e9:.2f} GB" if "peak_device_bytes" in figures else speed


def gpt(shape: Shape, machine: Machine) -> list[Row]:
    ended = machine.run_own("tallow", "bench", "gpt", "--cuda", *shape.arguments(machine), "--json")
    (figures,) = ended.require_success().json_lines()
    machine.speeds[shape.name] = figures["tokens_per_s"]
    return [Row(shape.name, Status.MEASURED, describe_step(figures))]


def pytorch(shape: Shape, mode: str, machine: Machine) -> list[Row]:
    what = f"{shape.name}-{mode}"
    if importlib.util.find_spec("torch") is None:
        return [Row(what, Status.SKIPPED, f"{sys.executable} has no PyTorch")]
    command = [sys.executable, str(machine.kit / "gpt.py"), *shape.arguments(machine)]
    # PyTorch needs far more of a driver than the emulator has.
    if not machine.is_emulated:
        command.append("--cuda")
    if mode == "compiled":
        command.append("--compile")
    (figures,) = machine.run(command).require_success().json_lines()
    result = f"PyTorch: {describe_step(figures)}"
    if shape.name in machine.speeds:
        result += f"; Tallow is {machine.speeds[shape.name] / figures['tokens_per_s']:.2f} times as fast"
    return [Row(what, Status.MEASURED, result)]


# The limits add up to 515 s.
STAGES = [
    Stage("smi", 10, smi),
    Stage("check", 100, whole_check),
    Stage("operations", 80, operations),
    Stage("nccl", 40, nccl),
    Stage("kernels", 30, kernels),
    Stage("gpt-small", 20, partial(gpt, SMALL)),
    Stage("gpt-small-eager", 25, partial(pytorch, SMALL, "eager")),
    Stage("gpt-small-compiled", 55, partial(pytorch, SMALL, "compiled")),
    Stage("gpt-2", 35, partial(gpt, GPT_2)),
    Stage("gpt-2-eager", 25, partial(pytorch, GPT_2, "eager")),
    Stage("gpt-2-compiled", 95, partial(pytorch, GPT_2, "compiled")),
]
