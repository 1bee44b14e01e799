"""SGF files: the workload, and sgfmill's speed at parsing their main lines on all cores.

games.py make DIR GAMES
games.py time DIR
"""

import json
import random
import sys
import time
from multiprocessing import Pool
from pathlib import Path

from sgfmill import sgf

POINTS = [column + row for column in "abcdefghijklmnopqrs" for row in "abcdefghijklmnopqrs"]
MOVES = 210


def make(folder: Path, games: int) -> None:
    draw = random.Random(0)
    for game in range(games):
        moves = "".join(f";{'BW'[turn % 2]}[{point}]" for turn, point in enumerate(draw.sample(POINTS, MOVES)))
        (folder / f"{game}.sgf").write_text(f"(;GM[1]FF[4]SZ[19]PB[Black]PW[White]KM[6.5]RE[B+R]\n{moves})\n")


def has_moves(path: Path) -> bool:
    nodes = sgf.Sgf_game.from_bytes(path.read_bytes()).main_sequence_iter()
    return any([node.get_move()[1] for node in nodes])


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        start = time.perf_counter()
        with Pool() as pool:
            games = sum(pool.imap(has_moves, Path(sys.argv[2]).glob("*.sgf"), 64))
        print(json.dumps({"games": games, "seconds": time.perf_counter() - start}))
