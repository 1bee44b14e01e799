#!/usr/bin/env python3
"""Checks and times this machine's first GPU, in under 9 minutes and with no network.

It prints one table, and leaves it in OUT beside each stage's log. The exit status is 1 if a stage failed.
"""

import argparse
import sys
import tempfile
import traceback
from pathlib import Path

from machine import Machine, StageError
from stages import STAGES, Stage
from table import Row, Status, render


def rows_of(stage: Stage, machine: Machine) -> list[Row]:
    """No failure gets past this, so that the later stages run."""
    machine.begin(stage.name, stage.seconds)
    try:
        return stage.run(machine)
    except StageError as error:
        return [Row(stage.name, Status.FAILED, f"{error}; see {stage.name}.log")]
    except Exception as error:
        machine.log(traceback.format_exc())
        return [Row(stage.name, Status.FAILED, f"{error!r}; see {stage.name}.log")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", metavar="OUT", type=Path, help="the folder for the table and the logs")
    out = parser.parse_args().out.resolve()
    out.mkdir(parents=True, exist_ok=True)

    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as scratch:
        machine = Machine(Path(__file__).resolve().parent, Path(scratch), out)
        for stage in STAGES:
            print(f"{stage.name}, for at most {stage.seconds} s", file=sys.stderr, flush=True)
            rows += rows_of(stage, machine)
            # After every stage, so that a run that is cut short leaves what it had.
            (out / "table.md").write_text(render(rows, machine.is_emulated), encoding="utf-8")
    print(render(rows, machine.is_emulated), end="")
    return int(any(row.status == Status.FAILED for row in rows))


if __name__ == "__main__":
    sys.exit(main())
