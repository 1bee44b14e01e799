"""Learns a flow from control cells to perturbed ones, and predicts the conditions that are held out.

    python cell_flow.py screen.h5ad out --hold-out KLF1+MAP2K6,MAPK1+TGFBR2

It needs `torch` and `anndata`. It fills a cache of attention from an encoder, trains with the cache's `z_stats` as a
second target, prints its score beside the baseline's, and writes `predictions.h5ad`.
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas
import torch
from torch import Tensor, nn
from torch.nn import functional

import tallow

WIDTH = 128
ENCODER_WIDTH = 16
TOP_K = 16
FLOW_STEPS = 8
PATH_NOISE = 0.1
ATTENTION_WEIGHT = 0.1
# A condition's effect is faint beside the cells' noise. This lets its vectors outgrow the weight decay.
CONDITION_GAIN = 4
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Encoder(nn.Module):
    """In place of a trained model such as scGPT: one head of attention over a cell's genes."""

    def __init__(self, genes: int) -> None:
        super().__init__()
        self.genes = nn.Embedding(genes, ENCODER_WIDTH)
        self.level = nn.Linear(1, ENCODER_WIDTH)
        self.query = nn.Linear(ENCODER_WIDTH, ENCODER_WIDTH)

    def forward(self, cell: Tensor) -> Tensor:
        tokens = self.genes.weight + self.level(cell.asinh()[:, None])
        return (self.query(tokens) @ tokens.T / ENCODER_WIDTH**0.5).softmax(-1)


@torch.no_grad()
def fill_cache(screen: tallow.Cells, path: Path) -> None:
    encoder = Encoder(len(screen.selected_genes)).to(DEVICE)
    with tallow.DeltaWriter(path, screen.selected_genes) as cache:
        for batch in screen.all().tensors():
            for row in range(batch["real_rows"]):
                attention = encoder(batch["cell_data"][row].to(DEVICE))
                cache.add_top_k(batch["cell_id"][row], *attention.topk(TOP_K))


class Flow(nn.Module):
    """The velocity of a cell on its way from a control to a perturbed cell."""

    def __init__(self, screen: tallow.Cells) -> None:
        super().__init__()
        genes = len(screen.selected_genes)
        self.parts = nn.Embedding(len(screen.conditions), WIDTH)
        self.columns = screen.matched_columns
        # One more label stands for none.
        self.labels = nn.ModuleList(nn.Embedding(len(screen.labels(name)) + 1, WIDTH) for name in self.columns)
        self.state = nn.Linear(genes + 1, WIDTH)
        self.hidden = nn.Linear(WIDTH, WIDTH)
        self.velocity = nn.Linear(WIDTH, genes)
        self.attention = nn.Linear(WIDTH, 4 * genes)
        for table in (self.parts, *self.labels):
            nn.init.normal_(table.weight, std=0.02)

    def context(self, condition_id: Tensor, annotations: dict[str, Any]) -> Tensor:
        """A condition is the sum of its parts, so a pair that was never seen can be predicted."""
        context = CONDITION_GAIN * self.parts(condition_id.to(DEVICE)).sum(-2)
        for name, table in zip(self.columns, self.labels, strict=True):
            context = context + table(annotations["codes"][name].to(DEVICE))
        return context

    def features(self, cells: Tensor, times: Tensor, context: Tensor) -> Tensor:
        x = context + self.state(torch.cat([cells, times], 1))
        return x + self.hidden(functional.gelu(x))

    def loss(self, batch: dict[str, Any]) -> Tensor:
        source = batch["src_cell_data"].to(DEVICE)
        target = batch["tgt_cell_data"].to(DEVICE)
        times = torch.rand(len(source), 1, device=DEVICE)
        between = source.lerp(target, times) + PATH_NOISE * torch.randn_like(source)
        features = self.features(between, times, self.context(batch["condition_id"], batch["src_annotations"]))
        flow_loss = functional.mse_loss(self.velocity(features), target - source)
        # `z_stats` are computed from the target, so they may be a target but never an input.
        attention_loss = functional.mse_loss(self.attention(features), batch["z_stats"].to(DEVICE).flatten(1))
        return flow_loss + ATTENTION_WEIGHT * attention_loss

    @torch.no_grad()
    def predict(self, controls: dict[str, Any], condition_id: list[int]) -> Tensor:
        cells = controls["cell_data"].to(DEVICE)
        context = self.context(torch.tensor(condition_id), controls["annotations"])
        for step in range(FLOW_STEPS):
            times = torch.full((len(cells), 1), step / FLOW_STEPS, device=DEVICE)
            cells = cells + self.velocity(self.features(cells, times, context)) / FLOW_STEPS
        return cells


def train(model: Flow, screen: tallow.Cells, arguments: argparse.Namespace, log: tallow.Run) -> None:
    # A screen has few cells of each condition, and without a strong decay the model learns their noise.
    optimizer = torch.optim.AdamW(model.parameters(), arguments.lr, weight_decay=1.0, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, arguments.steps)
    batches = screen.train().tensors().epochs(0, None)
    for step, batch in enumerate(itertools.islice(batches, arguments.steps), 1):
        loss = model.loss(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        log.add("train/loss", loss)
        log.commit(step)


def predict(model: Flow, screen: tallow.Cells, scorer: tallow.ChangeScorer) -> anndata.AnnData:
    """Every control under every held-out condition."""
    cells = []
    obs = []
    for controls in screen.controls().tensors():
        real = controls["real_rows"]
        labels = {"control": controls["cell_id"][:real]}
        for name, codes in controls["annotations"]["codes"].items():
            labels[name] = [screen.labels(name)[code] for code in codes[:real]]
        for condition in scorer.conditions:
            predicted = model.predict(controls, screen.condition_id(condition))[:real]
            scorer.add(condition, controls["cells"][:real], predicted)
            cells.append(predicted.cpu().numpy())
            obs.append(pandas.DataFrame({"condition": condition, **labels}))
    table = pandas.concat(obs, ignore_index=True).rename(index=str)
    return anndata.AnnData(np.concatenate(cells), table, pandas.DataFrame(index=screen.selected_genes))


def main(arguments: argparse.Namespace) -> None:
    torch.manual_seed(arguments.seed)
    arguments.out.mkdir(parents=True, exist_ok=True)
    settings: dict[str, Any] = {"config": arguments.config, "seed": arguments.seed, "genes": "all"}
    if arguments.hold_out:
        settings["hold_out"] = arguments.hold_out.split(",")
    screen = tallow.Cells(arguments.screen, **settings)
    scorer = screen.scorer()
    cache = arguments.out / "attention.delta"
    fill_cache(screen, cache)
    screen = tallow.Cells(arguments.screen, delta=cache, obs=screen.matched_columns, **settings)

    model = Flow(screen).to(DEVICE)
    with tallow.Run("cells", arguments.out.name) as log:
        log.params({"steps": arguments.steps, "lr": arguments.lr, "seed": arguments.seed})
        train(model, screen, arguments, log)
        predict(model, screen, scorer).write_h5ad(arguments.out / "predictions.h5ad")
        score = scorer.score()
        log.write(arguments.steps, {"val/pearson": score["pearson"], "val/baseline": score["baseline"]})
    for condition, pearson in score["conditions"].items():
        print(f"{condition:24} {pearson:.3f}")
    print(f"Pearson of the mean change: {score['pearson']:.3f}; the training conditions' mean: {score['baseline']:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("screen", type=Path, help="an .h5ad file, a Zarr folder or a store")
    parser.add_argument("out", type=Path, help="the folder for the cache and the predictions")
    parser.add_argument("--hold-out", help="the conditions to predict, joined by commas")
    parser.add_argument("--config", type=Path, help="TOML with a table [cells]")
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--lr", type=float, default=3e-3)
    parser.add_argument("--seed", type=int, default=0)
    main(parser.parse_args())
