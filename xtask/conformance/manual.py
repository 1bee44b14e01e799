"""Follows a page of the manual as a reader does, in an empty folder.

    manual.py docs/guides/go.md

prints what each of that page's commands gives today, and says where the page differs. It needs the Python and the
variables that `cargo xtask conformance python` sets up.

A block whose first line is a comment with a file's name is saved as that file. Each command of a `console` block is
run. It must print what the page shows, and must fail exactly if the page shows an error.
"""

import contextlib
import functools
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harness import DEBUG, TALLOW, free_port
from made_data import ROOT

# The first check's build is the faster one, but it lacks what these commands need.
NEEDS_ALL_FEATURES = re.compile(r"tokens convert|s3://")
# The ports of MLflow, SeaweedFS and the exporter. Free ones take their places.
PORTS = ("5000", "8333", "9747")
# What may differ from the page: a run's id, a time, a speed, a memory size, and any number that has a decimal point.
VARYING = [
    r"\d{8}-\d{6}-[0-9a-f]{12}",
    r"\d{4}-\d\d-\d\dT[\d:]+Z",
    r"[\d.]+ (?:[kM] )?(?:GFLOP/s|tokens/s|views/s|pairs/s|MB|threads?|cores)",
    r"-?\d+\.\d+(?:e-?\d+)?",
]
DRAWING = re.compile("[│┤└█░]")
# Where `cargo run --release` leaves the reader's program.
PROGRAM = "target/release/playground"


class Block(NamedTuple):
    language: str
    text: str

    def file_name(self) -> str | None:
        named = re.match(r"(?:#|//) (\S+\.(?:py|rs|toml))\n", self.text)
        return named[1] if named else None


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page: Path) -> list[Block]:
    return [Block(*found) for found in re.findall(r"^```(\S*)\n(.*?)^```$", page.read_text(), re.S | re.M)]


def commands(console: str) -> Iterator[tuple[str, str]]:
    """Each command, and the output that is shown below it."""
    for part in re.split(r"^\$ ", console, flags=re.M)[1:]:
        command, _, shown = part.replace("\\\n", "").partition("\n")
        yield command, shown


def stable_lines(output: str) -> list[str]:
    """The lines without what varies, without drawings, and with single spaces."""
    lines = [" ".join(line.split()) for line in output.splitlines() if line.strip() and not DRAWING.search(line)]
    return [re.sub("|".join(VARYING), "#", line) for line in lines]


def matches(shown: str, printed: str) -> bool:
    """In what is shown, `…` stands for any lines, or for any text within a line."""
    pattern = ""
    for line in stable_lines(shown):
        if line == "…":
            pattern += r"(?:.*\n)*"
        else:
            pattern += ".*".join(re.escape(part.strip()) for part in line.split("…")) + r"\n"
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in stable_lines(printed))) is not None


@functools.cache
def compiled_libraries() -> dict[str, str]:
    """Each package's library in the workspace's debug build, which xtask has made."""
    build = "cargo build --workspace --bins --examples --locked --message-format=json"
    printed = subprocess.run(build.split(), cwd=ROOT, check=True, capture_output=True, text=True).stdout
    messages = [json.loads(line) for line in printed.splitlines()]
    files = [(message["target"]["name"], file) for message in messages for file in message.get("filenames", [])]
    return {name: file for name, file in files if file.endswith(".rlib")}


class Reader:
    """One reader's folder, variables, added crates and servers."""

    def __init__(self, folder: Path, cleanup: contextlib.ExitStack) -> None:
        self.folder = folder
        self.cleanup = cleanup
        self.crates: set[str] = set()
        self.ports = {port: str(free_port()) for port in PORTS}
        programs = [Path(TALLOW).parent, DEBUG, Path(sys.executable).parent, os.environ["PATH"]]
        self.variables = {
            "PATH": os.pathsep.join(map(str, programs)),
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "PYTHONUNBUFFERED": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "HF_HUB_OFFLINE": "1",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            # torchrun's flags, and the port at which Tallow's ranks meet.
            "PET_MASTER_ADDR": "127.0.0.1",
            "PET_MASTER_PORT": str(free_port()),
            "TALLOW_MASTER_PORT": str(free_port()),
        }
        shutil.copytree(ROOT / "examples/python", folder, dirs_exist_ok=True)

    def follow(self, page: Path) -> Iterator[tuple[str, str, str | None]]:
        """Gives each command, its output, and what is wrong with that, if anything is."""
        for block in blocks(page):
            if name := block.file_name():
                (self.folder / name).parent.mkdir(exist_ok=True)
                (self.folder / name).write_text(block.text)
            for added in re.findall(r"^cargo add (?:--git URL )?(.*?)(?: --features.*)?$", block.text, re.M):
                self.crates.update(re.sub(r"@\S+", "", added).replace("-", "_").split())
            if block.language == "console":
                for command, shown in commands(block.text):
                    status, printed = self.run(command)
                    problem = None
                    if (status != 0) != bool(re.search(r"^\w*[Ee]rror: ", shown, re.M)):
                        problem = f"it ended with the status {status}"
                    elif not matches(shown, printed):
                        problem = f"the page shows instead:\n{shown}"
                    yield command, printed, problem

    def run(self, command: str) -> tuple[int, str]:
        for port, free in self.ports.items():
            command = re.sub(rf"(?<=[: =]){port}\b", free, command)
        command = self.stand_in(command)
        if command.startswith("export "):
            for assignment in shlex.split(command)[1:]:
                name, _, value = assignment.partition("=")
                self.variables[name] = value
        elif command.endswith(" &"):
            self.start_server(command.removesuffix(" &"))
        elif command == "kill %1":
            self.cleanup.close()
        else:
            done = subprocess.run(
                ["bash", "-c", command],
                cwd=self.folder,
                env=self.variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=600,
            )
            for port, free in self.ports.items():
                done.stdout = done.stdout.replace(f":{free}", f":{port}")
            return done.returncode, done.stdout
        return 0, ""

    def stand_in(self, command: str) -> str:
        """Every way in which a command is changed, so that it uses the builds and downloads that are there."""
        if command == "cargo xtask check":
            return "tallow check"
        if command == "cargo run --release -q":
            self.compile_program()
            return PROGRAM
        if command.startswith("hf download "):
            from finetune import model_folder  # It imports PyTorch, which no other page needs here.

            return f"ln -s {model_folder()} {command.partition('--local-dir ')[2].split()[0]}"
        if command.startswith("weed server "):
            services = [f"{name}.port{kind}" for name in ("master", "volume", "filer") for kind in ("", ".grpc")]
            flags = " ".join(f"-{service}={free_port()}" for service in [*services, "s3.port.grpc"])
            return command.replace("weed server", f"{os.environ['WEED']} server {flags}")
        if command.startswith("mlflow server "):
            return f"{os.environ['MLFLOW_PYTHON']} -m {command}"
        if command.startswith("torchrun "):
            return command.replace("torchrun", "python -m torch.distributed.run")
        if command.startswith("tallow ") and NEEDS_ALL_FEATURES.search(command):
            return f"{DEBUG}/{command}"
        return command

    def compile_program(self) -> None:
        """With only the crates that the page has added."""
        libraries = [f"--extern={name}={compiled_libraries()[name]}" for name in sorted(self.crates)]
        flags = ["--edition=2024", "-Dwarnings", "-Cstrip=debuginfo", f"-Ldependency={DEBUG}/deps", *libraries]
        program = self.folder / PROGRAM
        program.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["rustc", *flags, self.folder / "src/main.rs", "-o", program], cwd=ROOT, check=True)

    def start_server(self, command: str) -> None:
        line = ["bash", "-c", command]
        server = subprocess.Popen(line, cwd=self.folder, env=self.variables, start_new_session=True)
        self.cleanup.callback(server.wait)
        self.cleanup.callback(os.killpg, server.pid, signal.SIGKILL)


def follow(page: Path) -> Iterator[tuple[str, str, str | None]]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
        yield from Reader(Path(folder), cleanup).follow(page)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        started = time.monotonic()
        for command, printed, problem in follow(ROOT / name):
            print(f"$ {command}  # {time.monotonic() - started:.0f} s\n{printed}", end="", flush=True)
            if problem:
                print(f"^^^ {problem}")
