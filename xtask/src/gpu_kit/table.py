"""The kit's one table, in Markdown."""

from dataclasses import dataclass
from enum import Enum

EMULATED = "This ran on an emulator, not on a GPU. The shapes are small, and the times mean nothing."


class Status(Enum):
    PASSED = "passed"
    FAILED = "FAILED"
    SKIPPED = "skipped"
    MEASURED = "measured"


@dataclass
class Row:
    what: str
    status: Status
    result: str


def render(rows: list[Row], is_emulated: bool) -> str:
    lines = [EMULATED, ""] if is_emulated else []
    lines += ["| What | Status | Result |", "| --- | --- | --- |"]
    for row in rows:
        result = " ".join(row.result.split()).replace("|", "\\|")
        lines.append(f"| {row.what} | {row.status.value} | {result} |")
    return "\n".join(lines) + "\n"
