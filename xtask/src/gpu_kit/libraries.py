"""Finds NVIDIA's libraries where the loader does not: in a toolkit, or among PyTorch's packages."""

import os
import sys
from pathlib import Path


def not_found(ldd_output: str) -> list[str]:
    return [line.split()[0] for line in ldd_output.splitlines() if line.endswith("=> not found")]


def folder_of(library: str) -> Path | None:
    return next((folder for folder in candidates() if (folder / library).exists()), None)


def candidates() -> list[Path]:
    toolkits = [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    toolkits += sorted(Path("/usr/local").glob("cuda*"))
    folders: list[Path] = []
    for toolkit in toolkits:
        folders += [toolkit / "lib64", toolkit / "lib", *toolkit.glob("targets/*/lib")]
    for packages in sys.path:
        folders += sorted(Path(packages).glob("nvidia/*/lib"))
    return folders
