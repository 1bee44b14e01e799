"""Predicts new views of a scene from two others, with a small transformer over patches and their rays, as LVSM does.

    python novel_views.py out [--scenes data/scenes]

It needs `torch`, and for its synthetic scenes `pillow` and `sample_data.py`. It prints the PSNR of the held-out views
beside that of copying the nearest input, and logs pictures of its predictions.
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sample_data import write_scenes
from torch import Tensor, nn
from torch.nn import functional

import tallow

PATCH = 8
WIDTH = 128
HEADS = 4
LAYERS = 3
VALIDATE_EVERY = 500
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def patches(views: Tensor) -> Tensor:
    """From (B, V, C, H, W) to (B, V × patches, C × PATCH²)."""
    return functional.pixel_unshuffle(views, PATCH).permute(0, 1, 3, 4, 2).flatten(1, 3)


class Model(nn.Module):
    """A token is an input's patch with its rays, or the rays of a target's patch. All attend to each other."""

    def __init__(self) -> None:
        super().__init__()
        self.of_input = nn.Linear(9 * PATCH**2, WIDTH)
        self.of_target = nn.Linear(6 * PATCH**2, WIDTH)
        options = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
        self.blocks = nn.Sequential(
            *(nn.TransformerEncoderLayer(WIDTH, HEADS, 2 * WIDTH, **options) for _ in range(LAYERS))
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * PATCH**2))

    def forward(self, batch: dict[str, Any]) -> Tensor:
        """The targets' images, from their cameras alone."""
        inputs = on_device(batch["inputs"])
        targets = on_device(batch["targets"])
        seen = self.of_input(patches(torch.cat([inputs["images"] / 127.5 - 1, tallow.rays(inputs)], 2)))
        asked = self.of_target(patches(tallow.rays(targets)))
        tokens = self.blocks(torch.cat([seen, asked], 1))[:, seen.shape[1] :]
        rows, views, _, height, width = targets["images"].shape
        grid = self.head(tokens).reshape(rows, views, height // PATCH, width // PATCH, -1)
        return 0.5 + functional.pixel_shuffle(grid.permute(0, 1, 4, 2, 3), PATCH) / 2


def on_device(views: dict[str, Any]) -> dict[str, Tensor]:
    return {key: views[key].to(DEVICE) for key in ("images", "intrinsics", "c2w")}


@torch.no_grad()
def validate(model: Model, scenes: tallow.Scenes, step: int, log: tallow.Run) -> tuple[float, float]:
    """The mean PSNR of the held-out views, and that of copying the nearest input."""
    scores = []
    baselines = []
    for number, batch in enumerate(scenes.validation().tensors()):
        predicted = model(batch).cpu()
        copied = tallow.nearest_inputs(batch)
        scores += tallow.psnr(batch, predicted).tolist()
        baselines += tallow.psnr(batch, copied).tolist()
        if number == 0:
            side_by_side = [copied[0, 0], predicted[0, 0].clamp(0, 1), batch["targets"]["images"][0, 0] / 255]
            log.image("val/copied_predicted_true", step, torch.cat(side_by_side, 2))
    psnr = float(np.mean(scores))
    baseline = float(np.mean(baselines))
    log.write(step, {"val/psnr": psnr, "val/baseline": baseline})
    return psnr, baseline


def main(arguments: argparse.Namespace) -> None:
    torch.manual_seed(arguments.seed)
    path = arguments.scenes
    if path is None:
        path = arguments.out / "scenes"
        write_scenes(path)
    # Decoding each photo once is far faster than doing so at every step.
    arguments.out.mkdir(parents=True, exist_ok=True)
    store = arguments.out / "scenes.store"
    tallow.Scenes.prepare(path, store, size=f"{arguments.side}x{arguments.side}")
    size: Any = {"height": arguments.side, "width": arguments.side}
    scenes = tallow.Scenes(
        store,
        buckets=[{"size": size, "inputs": 2, "targets": 1, "batch_size": 16, "window": [3, 4]}],
        samples_per_scene=64,
        validation_views=0.1,
        targets_between_inputs=True,
        seed=arguments.seed,
    )

    model = Model().to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), arguments.lr, (0.9, 0.95), weight_decay=0.05, fused=True)
    warm_up = 0.05 if arguments.steps > 20 else 0.0  # PyTorch divides by zero on a warm-up of one step.
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, arguments.lr, arguments.steps, pct_start=warm_up)
    batches = scenes.train().tensors().epochs(0, None)
    with tallow.Run("scenes", arguments.out.name) as log:
        log.params({"steps": arguments.steps, "lr": arguments.lr, "seed": arguments.seed})
        for step, batch in enumerate(itertools.islice(batches, arguments.steps), 1):
            loss = functional.mse_loss(model(batch), batch["targets"]["images"].to(DEVICE) / 255)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            log.add("train/loss", loss)
            log.commit(step)
            if step % VALIDATE_EVERY == 0 or step == arguments.steps:
                psnr, baseline = validate(model, scenes, step, log)
                print(f"step {step}: held-out PSNR {psnr:.2f} dB; copying the nearest input: {baseline:.2f} dB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="the folder for the prepared scenes")
    parser.add_argument("--scenes", type=Path, help="one scene or a folder of them [default: synthetic ones]")
    parser.add_argument("--side", type=int, default=32, help=f"of the views, in pixels; a multiple of {PATCH}")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--lr", type=float, default=2e-3)
    parser.add_argument("--seed", type=int, default=0)
    main(parser.parse_args())
