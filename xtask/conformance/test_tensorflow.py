"""TensorFlow reads our shards, we read its, and val batches equal tf.data's."""

import base64
import json
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
import numpy as np
import tensorflow as tf
from harness import Scratch, tallow

KINDS = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}


def write(path, kind, messages):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), KINDS[kind]) as writer:
        for message in messages:
            writer.write(message.SerializeToString())


def example_of(ids):
    example = tf.train.Example()
    example.features.feature["input_ids"].int64_list.value.extend(ids)
    example.features.feature["source"].bytes_list.value.append(b"\xff\x00")
    return example


def parse(records, length):
    schema = {"input_ids": tf.io.FixedLenFeature([length], tf.int64)}
    return records.map(lambda record: tf.io.parse_single_example(record, schema)["input_ids"])


class TensorFlow(Scratch):
    def test_it_reads_our_packed_games_in_every_compression(self):
        rng = np.random.default_rng(0)
        games = [rng.integers(0, 19, (rng.integers(20, 60), 2)).tolist() for _ in range(200)]
        nodes = [[f";{'BW'[i % 2]}[{chr(97 + x)}{chr(97 + y)}]" for i, (x, y) in enumerate(game)] for game in games]
        (self.dir / "games.sgf").write_text("".join(f"({''.join(game)})" for game in nodes))
        tallow("go", "pack", self.dir / "games.sgf", "--out", self.dir / "go", "--seq-len", 255, "--split", "1/0/0")
        names = json.loads((self.dir / "go/vocabulary.json").read_text())["tokens"]
        (shard,) = (self.dir / "go/train").iterdir()
        for kind, option in KINDS.items():
            path = self.dir / kind
            tallow("records", "convert", shard, "--out", path, "--compression", kind)
            ids = np.concatenate(list(parse(tf.data.TFRecordDataset(str(path), option), 256)))
            text = "".join(names[i] for i in ids).replace("<pad>", "").replace("<game>", "")
            expected = ["".join(node[3:5] for node in game) for game in nodes]
            self.assertCountEqual(text.split("<end>")[:-1], expected)
        self.assertEqual((self.dir / "none").read_bytes(), shard.read_bytes())

    def test_we_read_its_examples_and_sequence_examples(self):
        example = example_of([0, -1, 2**63 - 1, -(2**63)])
        example.features.feature["floats"].float_list.value.extend([0.25, float("-inf")])
        sequence = tf.train.SequenceExample(context=example.features)
        for step in ([1, 2], []):
            sequence.feature_lists.feature_list["steps"].feature.add().int64_list.value.extend(step)
        features = {
            "input_ids": [0, -1, 2**63 - 1, -(2**63)],
            "source": [base64.b64encode(b"\xff\x00").decode()],
            "floats": [0.25, "-Infinity"],
        }
        for kind in KINDS:
            path = self.dir / "part.tfrecord"
            write(path, kind, [example, sequence])
            expected = [features, {"context": features, "feature_lists": {"steps": [[1, 2], []]}}]
            self.assertEqual(tallow("records", "cat", path), expected)
            (info,) = tallow("records", "info", path)
            self.assertEqual((info["compression"], info["records"]), (kind, 2))

    def test_val_batches_equal_tf_data_for_40_unequal_shards(self):
        for kind, option in KINDS.items():
            rng = np.random.default_rng(1)
            paths = [self.dir / kind / f"val/part.tfrecord-{shard:05}-of-00040" for shard in range(40)]
            counts = [0, 1, 0, *rng.integers(0, 300, 36), 0]
            for path, count in zip(paths, counts, strict=True):
                rows = rng.integers(0, 2 ** rng.integers(1, 33), (count, 65))
                write(path, kind, (example_of(row) for row in rows.tolist()))
            files = tf.data.Dataset.from_tensor_slices([str(path) for path in paths])
            records = files.interleave(
                lambda path, option=option: tf.data.TFRecordDataset(path, option),
                cycle_length=16,
                num_parallel_calls=tf.data.AUTOTUNE,
                deterministic=True,
            )
            theirs = list(parse(records, 65).batch(32).as_numpy_iterator())
            self.assertGreater(len(theirs), 130)
            # Held-out data keep their remainder, with the flag or without.
            for flags in ([], ["--keep-remainder"]):
                ours = tallow("go", "batches", self.dir / kind, "--split", "val", *flags)
                for batch, ids in zip(ours, theirs, strict=True):
                    np.testing.assert_array_equal(batch["inputs"], ids[:, :-1])
                    np.testing.assert_array_equal(batch["labels"], ids[:, 1:])

    def test_we_read_its_serialised_tensors_and_feature_lists(self):
        ids = [7, 100, 0, 127]
        messages = []
        for dtype in ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"):
            for shape in ([4], [2, 2]):
                example = tf.train.Example()
                tensor = tf.io.serialize_tensor(tf.constant(ids, dtype, shape))
                example.features.feature["input_ids"].bytes_list.value.append(tensor.numpy())
                messages.append(example)
        sequence = tf.train.SequenceExample()
        for token in ids:
            sequence.feature_lists.feature_list["input_ids"].feature.add().int64_list.value.append(token)
        write(self.dir / "train/train-00000-of-00001", "none", [*messages, sequence])
        (batch,) = tallow("go", "batches", self.dir, "--batch-size", 17)
        self.assertEqual((batch["inputs"], batch["labels"]), ([ids[:-1]] * 17, [ids[1:]] * 17))
