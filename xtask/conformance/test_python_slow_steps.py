"""`pack`, `convert` and `prepare` from Python, against the command's."""

import os
import sys
from pathlib import Path

import harness
import numpy as np
import pyarrow
import pyarrow.parquet
import tokenizers
from test_python_loaders import WithData

import tallow

# The harness's own command is built without Parquet and tokenizers.
BUNDLED = Path(sys.executable).with_name("tallow")


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def write_games(path, count):
    points = np.random.default_rng(0).choice(list("abcdefghijklmnopqrs"), (count, 4))
    Path(path).write_text("".join(f"(;B[{a}{b}];W[{c}{d}])" for a, b, c, d in points))


class SlowSteps(WithData):
    def test_each_writes_what_the_command_does_and_reports_its_progress(self):
        write_games("games.sgf", 50)
        pyarrow.parquet.write_table(pyarrow.table({"ids": [[1, 2, 3], [4]]}), "ids.parquet")
        words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1, "end": 2}, "end"))
        words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        words.save("tokenizer.json")
        Path("text.txt").write_text("a b\nb b a\n")
        for number, (line, call, settings) in enumerate(
            [
                ("go pack games.sgf --seq-len 16", tallow.Go.pack, {"seq_len": 16}),
                ("tokens convert ids.parquet --column ids", tallow.Tokens.convert, {"column": "ids"}),
                (
                    "tokens convert text.txt --tokenizer tokenizer.json --eos 2 --document file",
                    tallow.Tokens.convert,
                    {"tokenizer": "tokenizer.json", "eos": 2, "document": "file"},
                ),
                ("scenes prepare scenes --size 8x8", tallow.Scenes.prepare, {"size": "8x8"}),
                ("cells prepare screen.h5ad", tallow.Cells.prepare, {}),
            ]
        ):
            with self.subTest(line):
                for folder in ("command", "python"):
                    Path(f"{folder}-{number}").mkdir()
                (printed,) = harness.tallow(*line.split(), "--out", f"command-{number}/out", program=BUNDLED)
                reports = []

                def report(done, total, reports=reports):
                    reports.append((done, total))

                summary = call(line.split()[2], f"python-{number}/out", progress=report, **settings)
                self.assertEqual(summary, {key: value for key, value in printed.items() if key != "padding"})
                self.assertEqual(files_in(f"python-{number}"), files_in(f"command-{number}"))
                self.assertTrue(reports[-1][0] == reports[-1][1] > 0, reports)

    def test_an_interruption_stops_the_work_and_keeps_the_earlier_output(self):
        write_games("few.sgf", 20)
        tallow.Go.pack("few.sgf", "out/go")
        earlier = files_in("out")
        os.mkdir("many")
        write_games("many/0.sgf", 2000)
        for number in range(1, 2000):
            os.link("many/0.sgf", f"many/{number}.sgf")

        def interrupt(done, total):
            raise KeyboardInterrupt

        self.assertRaises(KeyboardInterrupt, tallow.Go.pack, "many", "out/go", progress=interrupt)
        self.assertEqual(files_in("out"), earlier)
        self.assertEqual(tallow.Go.pack("few.sgf", "out/go", seq_len=8)["games"], 20)
