"""Rays, points and scores for batches of scenes.

Each function takes NumPy's arrays or PyTorch's tensors and gives the same kind. Tensors stay on their device.
"""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

# An exact prediction counts as 100 dB, so that a mean stays finite.
LEAST_SQUARED_ERROR = 1e-10
# For each axis of a cross product, the two others in order.
CROSS_PAIRS = [(1, 2), (2, 0), (0, 1)]


def rays(views: Mapping[str, Any]) -> Any:
    """The ray through each pixel's centre of `batch["inputs"]` or `batch["targets"]`: (B, V, 6, H, W).

    They are Plücker coordinates: first the moment, origin × direction, and then the unit direction.
    """
    intrinsics = views["intrinsics"]
    library = library_of(intrinsics)
    height, width = views["images"].shape[-2:]
    fx, fy, cx, cy = (intrinsics[:, :, index, None, None, None] for index in range(4))
    right, down, forward, origin = (views["c2w"][:, :, :3, index, None, None] for index in range(4))
    x = (like(intrinsics, np.arange(width) + 0.5) - cx) / fx
    y = (like(intrinsics, np.arange(height)[:, None] + 0.5) - cy) / fy
    direction = right * x + (down * y + forward)
    direction = direction / (direction**2).sum(2)[:, :, None] ** 0.5
    moment = [origin[:, :, a] * direction[:, :, b] - origin[:, :, b] * direction[:, :, a] for a, b in CROSS_PAIRS]
    return library.concatenate([library.stack(moment, 2), direction], 2)


def to_world(batch: Mapping[str, Any], points: Any) -> Any:
    """Takes points of shape (B, …, 3) from each row's frame back to its scene's world, in `float64`."""
    library = library_of(points)
    points = points.astype(np.float64) if library is np else points.double()
    transform = like(points, batch["transform"])
    if points.ndim < 2 or (points.shape[0], points.shape[-1]) != (len(transform), 3):
        raise ValueError(f"points must have the shape ({len(transform)}, …, 3), not {tuple(points.shape)}")
    unscaled = points.reshape(len(points), -1, 3) / like(points, batch["scale"])[:, None, None]
    # The inverse of a rotation, or of a mirror, is its transpose.
    return ((unscaled - transform[:, None, :3, 3]) @ transform[:, :3, :3]).reshape(points.shape)


def psnr(batch: Mapping[str, Any], predicted: Any) -> Any:
    """The PSNR in dB of each target of each real row, as one axis.

    `predicted` has the shape of the targets' images, and is clamped to 0 to 1. With masks only the kept pixels count,
    and a view that has none is left out.
    """
    targets = batch["targets"]
    if tuple(predicted.shape) != tuple(targets["images"].shape):
        shapes = f"{tuple(targets['images'].shape)}, not {tuple(predicted.shape)}"
        raise ValueError(f"the prediction must have the targets' shape {shapes}")
    library = library_of(predicted)
    predicted = predicted.astype(np.float32) if library is np else predicted.float()
    errors = ((predicted.clip(0, 1) - like(predicted, targets["images"]) / 255) ** 2).mean(2)
    kept = like(errors, targets["masks"]) if "masks" in targets else library.ones_like(errors)
    sums = (errors * kept).sum((2, 3))[: batch["real_rows"]]
    counts = kept.sum((2, 3))[: batch["real_rows"]]
    return -10 * library.log10((sums[counts > 0] / counts[counts > 0]).clip(LEAST_SQUARED_ERROR))


def nearest_inputs(batch: Mapping[str, Any]) -> Any:
    """The prediction that copies, for each target, the input whose camera is nearest: the baseline to beat.

    Of cameras in one place it takes the one that looks most nearly the same way.
    """
    inputs = batch["inputs"]
    library = library_of(inputs["images"])
    differences = batch["targets"]["c2w"][:, :, None, :3] - inputs["c2w"][:, None, :, :3]
    distances = (differences**2).sum(3)
    is_nearest = distances[..., 3] == library.amin(distances[..., 3], 2)[..., None]
    nearest = library.where(is_nearest, distances[..., 2], np.inf).argmin(2)
    copies = library.stack([images[chosen] for images, chosen in zip(inputs["images"], nearest, strict=True)])
    return like(inputs["c2w"], copies) / 255


def library_of(array: Any) -> Any:
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def like(model: Any, values: Any) -> Any:
    """The values with the model's type, on its device."""
    if isinstance(model, np.ndarray):
        return np.asarray(values, model.dtype)
    return sys.modules["torch"].as_tensor(values, dtype=model.dtype, device=model.device)
