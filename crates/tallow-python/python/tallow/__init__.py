"""Fast, exact and resumable loaders for tokens, posed photos and perturbation screens."""

from tallow._batches import Annotations, CellBatch, PairBatch, SceneBatch, TokenBatch, Views
from tallow._tallow import (
    Batches,
    Cells,
    DeltaCache,
    DeltaWriter,
    ExampleReader,
    Go,
    Loader,
    RecordReader,
    RecordWriter,
    Run,
    Runs,
    SavedRun,
    Scenes,
    Tokens,
    __version__,
)

__all__ = [
    "Annotations",
    "Batches",
    "CellBatch",
    "Cells",
    "DeltaCache",
    "DeltaWriter",
    "ExampleReader",
    "Go",
    "Loader",
    "PairBatch",
    "RecordReader",
    "RecordWriter",
    "Run",
    "Runs",
    "SavedRun",
    "SceneBatch",
    "Scenes",
    "TokenBatch",
    "Tokens",
    "Views",
    "__version__",
]
