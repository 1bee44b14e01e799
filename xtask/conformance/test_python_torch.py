"""The package under the real torchrun, DataLoader, torchdata and Lightning."""

import itertools
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path
from unittest import mock

import harness
import lightning
import made_data
import torch
from test_python_loaders import TOKENS, WithData, rows
from torch.utils.data import DataLoader, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

import tallow


class Wrapping(IterableDataset):
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        return iter(self.batches)


class Opening(IterableDataset):
    def __iter__(self):
        return iter(tallow.Tokens("train.bin", **TOKENS).train())


class Recording(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.trained, self.validated = [], []

    def training_step(self, batch):
        self.trained += rows([batch])
        return (self.weight - 1) ** 2

    def validation_step(self, batch):
        self.validated += rows([batch])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def open_then_join(rank, folder):
    dataset = tallow.Tokens("train.bin", **TOKENS)
    loader = dataset.train()
    batches = loader.epoch(0)
    whole = tallow.Tokens("train.bin", world_size=1, **TOKENS).train()
    next(iter(loader))
    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    seen = [len(loader), rows(loader), rows(batches), rows(dataset.train()), len(whole)]
    Path(f"rank-{rank}.json").write_text(json.dumps(seen))
    torch.distributed.barrier()
    # PyTorch's process group can abort an interpreter that shuts down.
    os._exit(0)


class Torchrun(WithData):
    def train(self, ranks, folder, steps):
        Path(folder).mkdir(exist_ok=True)
        meeting = "--master-addr=127.0.0.1", f"--master-port={harness.free_port()}", f"--nproc-per-node={ranks}"
        job = made_data.ROOT / "xtask/conformance/torch_job.py", folder, str(steps)
        line = [sys.executable, "-m", "torch.distributed.run", *meeting, *job]
        variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        done = subprocess.run(line, capture_output=True, text=True, check=False, timeout=600, env=variables)
        self.assertEqual(done.returncode, 0, done.stderr[-3000:])
        logs = [path.read_text().splitlines() for path in sorted(Path(folder).glob("rank-*"))]
        return [[json.loads(line) for line in step] for step in zip(*logs, strict=True)]

    def test_two_ranks_are_stopped_and_resumed_with_no_sample_repeated(self):
        self.assertEqual(len(self.train(2, "job", 5)), 5)
        steps = self.train(2, "job", 1000)
        seen = [[row for rank in step for row in rank["rows"]] for step in steps]
        for epoch in (seen[:12], seen[12:]):
            self.assertEqual(sorted(itertools.chain(*epoch)), list(range(96)))
        self.assertLess(steps[-1][0]["loss"], steps[0][0]["loss"] - 1)

        self.assertEqual(seen, [alone["rows"] for (alone,) in self.train(1, "unbroken", 1000)])
        resumed, unbroken = (torch.load(f"{name}/checkpoint.pt")["model"] for name in ("job", "unbroken"))
        torch.testing.assert_close(resumed, unbroken, atol=1e-4, rtol=1e-4)

    def test_data_that_are_opened_before_the_process_group_follow_it(self):
        with mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo"):
            torch.multiprocessing.spawn(open_then_join, (str(self.dir),), nprocs=2)
        for rank in range(2):
            own = rows(self.loader(rank=rank, world_size=2))
            self.assertEqual(json.loads(Path(f"rank-{rank}.json").read_text()), [12, own, own, own, 24])


class Loaders(WithData):
    def setUp(self):
        super().setUp()
        self.enterContext(warnings.catch_warnings(action="ignore"))

    def test_workers_are_refused_with_the_reason_however_they_are_used(self):
        started = self.loader().epoch(0)
        next(started)
        for name, dataset, start in [
            ("a loader", self.loader(), "fork"),
            ("batches", self.loader().epoch(0), "fork"),
            ("a wrapped loader", Wrapping(self.loader()), "fork"),
            ("started batches", Wrapping(started), "fork"),
            ("opened in the worker", Opening(), "fork"),
            ("pickled", Wrapping(self.loader()), "spawn"),
        ]:
            options = {"batch_size": None, "num_workers": 2, "multiprocessing_context": start, "timeout": 120}
            with self.subTest(name), self.assertRaisesRegex((RuntimeError, TypeError), "need no DataLoader"):
                next(iter(DataLoader(dataset, **options)))
        self.assertEqual(len(list(started)), 23)

    def test_torchdata_resumes_in_a_later_epoch_without_a_replay(self):
        unbroken, resumed = (StatefulDataLoader(Wrapping(self.loader()), batch_size=None) for _ in range(2))
        list(unbroken)
        batches = iter(unbroken)
        next(batches)
        resumed.load_state_dict(unbroken.state_dict())
        expected = rows(self.loader().epochs(1, 3))[1:]
        self.assertEqual(rows(resumed) + rows(resumed), expected)

    def test_tensors_have_the_arrays_values_and_ids_that_pytorch_takes(self):
        scenes = tallow.Scenes("scenes", buckets=["16x16:2+1:2"]).train()
        arrays, tensors = (next(loader.epoch(0))["inputs"] for loader in (scenes, scenes.tensors()))
        self.assertEqual((tensors["images"].dtype, tensors["frames"].dtype), (torch.uint8, torch.int64))
        for key in ("images", "c2w", "frames"):
            self.assertEqual(tensors[key].tolist(), arrays[key].tolist())
        self.assertEqual(tensors["paths"], arrays["paths"])

    def test_lightning_resumes_in_mid_epoch_and_validates_whole(self):
        def fit(checkpoint=None, **limit):
            quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
            saving = lightning.pytorch.callbacks.ModelCheckpoint(".", "{step}", every_n_train_steps=30)
            model = Recording()
            trainer = lightning.Trainer(accelerator="cpu", callbacks=[saving], **quiet, **limit)
            trainer.fit(model, self.loader(), self.loader(shuffle=False), ckpt_path=checkpoint)
            return model

        first = fit(max_steps=30)
        second = fit("step=30.ckpt", max_epochs=3)
        self.assertEqual(first.trained + second.trained, rows(self.loader().epochs(0, 3)))
        whole = rows(self.loader(shuffle=False))
        self.assertEqual(first.validated[:26], whole[:2] + whole, "its sanity check takes two batches first")
