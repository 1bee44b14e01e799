"""Writes synthetic data for the guides, in the formats that real data come in.

    python sample_data.py games games.sgf

The kinds are games, tokens, chats, scenes and screen. Scenes need `numpy` and `pillow`, and a screen needs `anndata`.
"""

import argparse
import datetime
import json
import random
import struct
from collections.abc import Callable
from pathlib import Path


def write_games(path: Path) -> None:
    """400 games of SGF on 19 × 19. Black wanders from a star point, and White mirrors each move."""
    rng = random.Random(0)
    letters = "abcdefghijklmnopqrs"
    with path.open("w") as file:
        for _ in range(400):
            column = rng.choice([3, 15])
            row = 3
            moves = ""
            for _ in range(rng.randrange(10, 30)):
                moves += f";B[{letters[column]}{letters[row]}];W[{letters[18 - column]}{letters[18 - row]}]"
                column = (column + rng.choice([-1, 1])) % 19
                row = (row + rng.choice([0, 1])) % 19
            print(f"(;GM[1]SZ[19]{moves})", file=file)


def write_tokens(path: Path) -> None:
    """20,000 ids below 100, as nanoGPT stores them: 16 bits each, with no header. Each is 1 to 3 above the last."""
    rng = random.Random(0)
    ids = [0]
    while len(ids) < 20_000:
        ids.append((ids[-1] + rng.randint(1, 3)) % 100)
    path.write_bytes(struct.pack(f"<{len(ids)}H", *ids))


def write_chats(path: Path) -> None:
    """300 chats as JSON Lines. The question is a date in words, and the answer is that date in ISO 8601."""
    rng = random.Random(0)
    with path.open("w") as file:
        for _ in range(300):
            day = datetime.date(1950, 1, 1) + datetime.timedelta(days=rng.randrange(30_000))
            question = {"role": "user", "content": f"{day:%B} {day.day}, {day.year}"}
            answer = {"role": "assistant", "content": day.isoformat()}
            print(json.dumps({"messages": [question, answer]}), file=file)


def write_scenes(folder: Path, scenes: int = 200, views: int = 10, side: int = 32) -> None:
    """Each is a ball before a wall of coloured waves, which a camera passes from left to right."""
    import numpy as np
    from PIL import Image

    random = np.random.default_rng(0)
    pixels = (np.arange(side) + 0.5) / side - 0.5
    directions = np.stack([*np.meshgrid(pixels, pixels), np.ones((side, side))], -1)
    for scene in range(scenes):
        waves = random.uniform(-3, 3, (2, 3))
        phases = random.uniform(0, 2 * np.pi, 3)
        ball = np.array([*random.uniform(-0.5, 0.5, 2), 2])
        paint = random.uniform(size=3)
        frames = []
        (folder / str(scene)).mkdir(parents=True, exist_ok=True)
        for view, x in enumerate(np.linspace(-1, 1, views)):
            origin = np.array([x, 0, 0])
            wall = 0.5 + 0.5 * np.sin((origin + 3 * directions)[..., :2] @ waves + phases)
            miss = np.linalg.norm(np.cross(ball - origin, directions), axis=-1) / np.linalg.norm(directions, axis=-1)
            image = np.where(miss[..., None] < 0.3, paint, wall)
            Image.fromarray((255 * image).astype(np.uint8)).save(folder / f"{scene}/{view}.png")
            w2c = [[1, 0, 0, -x], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
            camera = {"w": side, "h": side, "fx": side, "fy": side, "cx": side / 2, "cy": side / 2, "w2c": w2c}
            frames.append({"file_path": f"{view}.png", **camera})
        (folder / f"{scene}/opencv_cameras.json").write_text(json.dumps({"frames": frames}))


def write_screen(path: Path) -> None:
    """Counts of 50 genes in two cell lines. Four perturbations come alone and in pairs, and their effects add up."""
    import anndata
    import numpy as np
    import pandas

    rng = np.random.default_rng(0)
    genes = 50
    effects = {part: rng.normal(0, 0.7, genes) for part in "ABCD"} | {"ctrl": np.zeros(genes)}
    levels = {line: rng.normal(2, 0.5, genes) for line in ("K562", "RPE1")}
    conditions = ["ctrl", "A", "B", "C", "D", "A+B", "A+C", "B+D", "C+D"]
    cells = [(condition, line) for condition in conditions for line in levels] * 60
    log_means = [levels[line] + sum(effects[part] for part in condition.split("+")) for condition, line in cells]
    counts = rng.poisson(np.exp(log_means)).astype(np.float32)
    obs = pandas.DataFrame(cells, columns=["condition", "cell_line"], index=[f"cell{i}" for i in range(len(cells))])
    var = pandas.DataFrame(index=[f"gene{i}" for i in range(genes)])
    anndata.AnnData(counts, obs, var).write_h5ad(path)


WRITERS: dict[str, Callable[[Path], None]] = {
    "games": write_games,
    "tokens": write_tokens,
    "chats": write_chats,
    "scenes": write_scenes,
    "screen": write_screen,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write synthetic data for the guides")
    parser.add_argument("kind", choices=WRITERS)
    parser.add_argument("path", type=Path, help="the file to write, or for scenes the folder")
    arguments = parser.parse_args()
    WRITERS[arguments.kind](arguments.path)
