"""The keyword arguments of each call. They are the keys of its config table, which the manual explains."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Literal, NotRequired, TypeAlias, TypedDict

from numpy.typing import DTypeLike

Path: TypeAlias = str | PathLike[str]
# A count of bytes, or text such as "2 GiB".
Bytes: TypeAlias = int | str
# A share from 0 to 1, a list of names, or a list of positions.
Selection: TypeAlias = float | Sequence[str] | Sequence[int]


class LoaderSettings(TypedDict, total=False):
    batch_size: int
    seed: int
    shuffle: bool
    order: Literal["auto", "full", "blocks"]
    streams: int
    window_bytes: Bytes
    keep_remainder: bool
    threads: int
    prefetch: int


class TokenSettings(LoaderSettings, total=False):
    seq_len: int | None
    pack: Literal["concat", "fit", "records"] | None
    dtype: DTypeLike | None
    trust_dtype: bool
    loss_masks: bool
    eos: int | None
    bos: int | None
    segments: bool
    pad_id: int | None
    vocab_size: int | None
    validation: float
    map_bytes: Bytes
    index_dir: Path | None
    feature: str
    max_record_bytes: Bytes
    pad: bool
    cut: bool
    sequential: bool
    shuffle_buffer: int
    recursive: bool
    shards_by_name: bool
    symmetries: bool


class PackSettings(TypedDict, total=False):
    seq_len: int
    board_size: int
    shares: Sequence[float]
    continue_games: bool
    list_skipped: bool


class Size(TypedDict):
    height: int
    width: int


class Bucket(TypedDict):
    size: Size
    inputs: int
    targets: int
    batch_size: int
    weight: NotRequired[float]
    window: NotRequired[Sequence[int]]


class Augment(TypedDict, total=False):
    zoom: float
    shift: float
    oversample: float
    flip: float
    brightness: float
    contrast: float
    saturation: float
    hue: float


class SceneSettings(LoaderSettings, total=False):
    buckets: Sequence[str | Bucket]
    samples_per_scene: int
    validation: float
    test: float
    split_seed: int
    validation_views: float
    augment: Augment
    poses: Literal["world", "first", "mean"]
    input_spacing: Literal["random", "even"]
    input_order: Literal["forward", "reversible", "shuffled"]
    targets_between_inputs: bool
    overlap: bool
    replacements: int
    strict: bool
    allow_unusable_scenes: bool
    retries: int
    frames: Path | None
    frame_list: Literal["train", "val", "test", "all"] | None
    colmap_model: str | None
    depth: bool
    depth_scale: float | None
    ray_depth: bool
    depth_path: Path | None
    masks: bool
    mask_path: Path | None
    stretch_maps: bool
    undistort: bool
    background: Sequence[int]
    image_folder: str | None
    max_image_pixels: int


class HoldOut(TypedDict):
    labels: Mapping[str, Sequence[str]]
    conditions: NotRequired[Selection]


class CellSettings(LoaderSettings, total=False):
    layer: str | None
    condition: str
    control: str | None
    separator: str
    match: str | Sequence[str] | None
    obs: Sequence[str]
    obsm: Sequence[str]
    normalize_total: float | Literal["median"] | None
    log1p: bool
    logarithms: bool | None
    highly_variable: int | Literal["cutoffs"] | None
    mix_conditions: bool
    memory: Bytes | None
    map_bytes: Bytes
    empty_chunks: bool
    min_shared_genes: float
    delta: Path | None
    genes: int | Literal["all"]
    batches_per_condition: int
    select_cells: Selection | None
    select_labels: Mapping[str, Sequence[str]]
    select_genes: Selection | None
    hold_out: Selection | None
    hold_out_within: Sequence[HoldOut]
    test: Selection | None
    hold_out_parts: int
    evaluation_genes: Selection | None
    redraw_controls: bool
    selection_seed: int
    vocabulary: Path | Mapping[str, int] | None
    unknown_gene_id: int | None


class LogSettings(TypedDict, total=False):
    every: int
    window: Literal["since_last_report", "last_step"]
    max_keys: int
