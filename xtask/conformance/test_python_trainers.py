"""Lightning and Hugging Face's Trainer, stopped and resumed, against runs that were not."""

import itertools
import json
import logging
import os
import pickle
import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from unittest import mock

import harness
import huggingface_job
import lightning
import lightning_job
import numpy as np
import safetensors.torch
import torch
import transformers
from test_python_loaders import WithData, rows

import tallow


class Trainers(WithData):
    def setUp(self):
        super().setUp()
        self.enterContext(warnings.catch_warnings(action="ignore"))
        self.enterContext(mock.patch.dict(os.environ, MLFLOW_TRACKING_URI="", TALLOW_RUNS="runs"))
        logging.disable(logging.INFO)
        self.addCleanup(logging.disable, logging.NOTSET)

    def launch(self, *words):
        variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
        line = [sys.executable, *words]
        done = subprocess.run(line, capture_output=True, text=True, check=False, timeout=600, env=variables)
        self.assertEqual(done.returncode, 0, done.stderr[-3000:])

    def assert_equal_weights(self, found, expected):
        torch.testing.assert_close(found, expected, atol=0, rtol=0)

    def assert_same_losses(self, name, expected_name):
        """`find` fails if the resume has started a second run."""
        found, expected = (tallow.Runs().find(run) for run in (name, expected_name))
        self.assertEqual(found.status, "finished")
        for column in ("step", "value"):
            np.testing.assert_array_equal(*(run.metrics()["train/loss"][column] for run in (found, expected)))


class Lightning(Trainers):
    def test_each_kind_of_checkpoint_gives_the_weights_of_an_unbroken_run(self):
        for number, (validates, limit, end) in enumerate(
            itertools.product([False, True], [6, 4], [{"max_epochs": 3}, {"max_steps": 15}])
        ):
            common = {"validates": validates, "limit_train_batches": limit}
            unbroken = lightning_job.fit(f"unbroken-{number}", **common, **end).lightning_module
            loader = self.loader(batch_size=16)
            epochs = [row for epoch in range(4) for row in rows(loader.epoch(epoch))[:limit]]
            self.assertEqual(unbroken.trained, epochs[: end.get("max_steps", 3 * limit)])
            stops = {
                "default": {"max_epochs": 1},
                "default-after-max-steps": {"max_steps": 3},
                "default-after-an-epoch-of-steps": {"max_steps": limit},
                "mid-epoch": {"max_steps": limit + 1, "saving": {"every_n_train_steps": limit + 1}},
                "last-step": {"max_epochs": 1, "saving": {"every_n_train_steps": limit}},
                "by-hand": {"max_epochs": 2},
                "by-hand-after-max-steps": {"max_steps": limit + 2},
            }
            if validates:
                stops["after-validation"] = {"max_epochs": 1, "saving": {"save_on_train_epoch_end": False}}
            for kind, stop in stops.items():
                with self.subTest(kind, **common, **end):
                    name = f"{kind}-{number}"
                    first = lightning_job.fit(name, **common, **stop)
                    if kind.startswith("by-hand"):
                        first.save_checkpoint(f"{name}/newest.ckpt")
                    resumed = lightning_job.fit(name, f"{name}/newest.ckpt", **common, **end).lightning_module
                    self.assertEqual(first.lightning_module.trained + resumed.trained, unbroken.trained)
                    self.assert_equal_weights(resumed.state_dict(), unbroken.state_dict())
                    self.assert_same_losses(name, f"unbroken-{number}")

    def test_two_ranks_of_its_own_launcher_resume_exactly(self):
        def fit(name, **options):
            with mock.patch.dict(os.environ, MASTER_PORT=str(harness.free_port())):
                options |= {"name": name, "devices": 2, "strategy": "ddp", "validates": True}
                self.launch(lightning_job.__file__, json.dumps(options))
            return torch.load(f"{name}/newest.ckpt")["state_dict"]

        fit("job", max_epochs=1)
        fit("job", resume="job/newest.ckpt", max_steps=8)
        resumed = fit("job", resume="job/newest.ckpt", max_epochs=3)
        self.assert_equal_weights(resumed, fit("unbroken", max_epochs=3))
        ranks = [map(json.loads, Path(f"job/rank-{rank}.jsonl").read_text().splitlines()) for rank in range(2)]
        steps = [first + second for first, second in zip(*ranks, strict=True)]
        self.assertEqual(steps, rows(self.loader(batch_size=16).epochs(0, 3)))
        self.assert_same_losses("job", "unbroken")
        beside = [run for run in tallow.Runs().list() if run.name == "beside"]
        self.assertEqual([run.metrics()["local_rank"]["value"].tolist() for run in beside], [[0]] * 4)

    def test_the_logger_keeps_each_epochs_value_and_a_branch_is_a_run_of_its_own(self):
        trainer = lightning_job.fit("job", validates=True, max_epochs=3)
        run = tallow.Runs().find("job")
        self.assertEqual(run.metrics()["val/loss"]["step"].tolist(), [5, 11, 17])
        self.assertEqual(run.metrics()["val/loss"]["value"][-1], trainer.callback_metrics["val/loss"])
        self.assertEqual(run.params(), {"lr": "0.1"})
        lightning_job.fit("branch", "job/newest.ckpt", max_epochs=4)
        self.assertEqual([run.name for run in tallow.Runs().list("tokens")], ["job", "branch"])
        self.assertEqual(len(run.metrics()["train/loss"]["step"]), 18)

    def test_the_callback_leaves_other_loaders_checkpoints_alone_and_can_be_pickled(self):
        batches = [{"inputs": torch.ones(1, 8).long(), "labels": torch.ones(1, 8).long(), "rows": torch.ones(1)}] * 6
        trainer = lightning.Trainer(accelerator="cpu", max_steps=3, logger=False, enable_progress_bar=False)
        pickle.loads(pickle.dumps(trainer.callbacks))
        trainer.fit(lightning_job.Model(lr=0.1), torch.utils.data.DataLoader(batches, batch_size=None))
        trainer.save_checkpoint("other.ckpt")
        self.assertEqual(torch.load("other.ckpt")["loops"]["fit_loop"], trainer.fit_loop.state_dict())


class HuggingFace(Trainers):
    def weights(self, name):
        return safetensors.torch.load_file(f"{name}/checkpoint-18/model.safetensors")

    def test_a_resume_from_each_kind_of_checkpoint_gives_the_same_weights(self):
        for accumulation in (1, 2):
            options = {"save_steps": 2, "gradient_accumulation_steps": accumulation}
            unbroken = f"unbroken-{accumulation}"
            huggingface_job.train(unbroken, **options)
            for step, restores in [(6, False), (8, True)]:
                with self.subTest(step=step, accumulation=accumulation):
                    name = f"resumed-{accumulation}-{step}"
                    huggingface_job.train(name, **options)
                    shutil.rmtree(f"{name}/checkpoint-18")
                    restoring = {"restore_callback_states_from_checkpoint": restores}
                    huggingface_job.train(name, f"{name}/checkpoint-{step}", **options, **restoring)
                    self.assert_equal_weights(self.weights(name), self.weights(unbroken))
                    self.assert_same_losses(name, unbroken)

    def test_two_ranks_resume_exactly_and_evaluate_as_one_does(self):
        jobs = [{"name": "unbroken", "save_steps": 2}]
        jobs += [{"name": f"from-{step}", "resume": f"unbroken/checkpoint-{step}"} for step in (6, 8)]
        meeting = "--master-addr=127.0.0.1", f"--master-port={harness.free_port()}", "--nproc-per-node=2"
        self.launch("-m", "torch.distributed.run", *meeting, huggingface_job.__file__, json.dumps(jobs))
        for name in ("from-6", "from-8"):
            self.assert_equal_weights(self.weights(name), self.weights("unbroken"))
        state = json.loads(Path("unbroken/checkpoint-8/trainer_state.json").read_text())
        cursor = state["stateful_callbacks"]["CursorCallback"]["cursor"]
        self.assertEqual((cursor["epoch"], cursor["place"]), (1, 32))

        model = transformers.LlamaForCausalLM.from_pretrained("unbroken/checkpoint-18")
        logged = tallow.Runs().find("unbroken").metrics()["eval/loss"]["value"]
        np.testing.assert_allclose(logged, [self.held_out_loss(model)], rtol=1e-5)

    def held_out_loss(self, model, **settings):
        """The mean over the held-out labels, with each document given to the model alone."""
        losses = []
        held_out = tallow.Tokens("train.bin", dtype="u16", seq_len=8, batch_size=1, validation=0.2, **settings)
        for batch in held_out.validation().tensors():
            segments = batch.get("segments", batch["mask"])[0]
            for segment in segments.unique():
                inputs, labels = (batch[key][:, segments == segment] for key in ("inputs", "labels"))
                logits = model.eval()(inputs).logits
                losses += torch.nn.functional.cross_entropy(logits[0], labels[0], reduction="none").tolist()
        return np.mean(losses)

    def test_the_loss_counts_every_label_once_and_keeps_documents_apart(self):
        (np.arange(96 * 8 + 1, dtype="<u2") % 5).tofile("train.bin")
        trainer = huggingface_job.new_trainer("job", {"eos": 4})
        loss = trainer.evaluate()["eval_loss"]
        self.assertAlmostEqual(loss, self.held_out_loss(trainer.model, eos=4), places=4)
        self.assertNotAlmostEqual(loss, self.held_out_loss(trainer.model), places=2)

    def test_what_would_train_on_other_data_is_refused(self):
        huggingface_job.train("job", save_steps=4, max_steps=4)
        for words, options in [
            ("another seed", {"resume": "job/checkpoint-4", "settings": {"seed": 1}}),
            ("had 6 steps at this checkpoint", {"resume": "job/checkpoint-4", "settings": {"batch_size": 4}}),
            ("is 2, but the loader's batches have 16", {"per_device_train_batch_size": 2}),
        ]:
            self.assertRaisesRegex(ValueError, words, huggingface_job.train, "other", **options)
        arguments = transformers.TrainingArguments("plain", use_cpu=True, report_to="none", disable_tqdm=True)
        plain = transformers.Trainer(huggingface_job.new_model(), arguments, train_dataset=self.loader())
        self.assertRaisesRegex(TypeError, "tallow.huggingface.Trainer", plain.train)
