"""The example `finetune` computes, trains and exports as transformers and PEFT do."""

import json
import signal
import subprocess

import finetune
import peft
import torch
from harness import DEBUG, tallow
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer
from tuning import STEPS, Tuning

PROMPT = 8


def assert_within(found, expected, most):
    torch.testing.assert_close(found, expected, rtol=0, atol=most)


@torch.no_grad()
def logits_of(model, ids):
    return model(ids).logits[:, PROMPT - 1 :]


class Compared(Tuning):
    def assert_same_logits(self, folder, model):
        """Of the example's model from `folder`, with a cache of keys, by the kernels and by their plain twins."""
        save_file({"ids": self.ids}, self.dir / "in")
        case = json.dumps({"logits": {"model": str(folder), "prompt": PROMPT}})
        command = [DEBUG / "conformance-driver", self.dir / "in", self.dir / "out"]
        subprocess.run(command, input=case, text=True, check=True, stdout=subprocess.DEVNULL)
        found = load_file(self.dir / "out")
        for path in ("fused", "plain"):
            assert_within(found[f"{path}.logits"], logits_of(model, self.ids), 1e-3)

    def assert_trains_alike(self, model, lr, *flags):
        """Gives the example's sample. Its export must load as the model that PyTorch has trained."""
        before = logits_of(model, self.ids)
        sample = self.tune("tuned", "--steps", STEPS, "--lr", lr, *flags)
        assert_within(self.losses("tuned"), self.train_in_pytorch(model, lr), 1e-4)

        exported, report = AutoModelForCausalLM.from_pretrained(self.dir / "tuned", output_loading_info=True)
        self.assertFalse(any(report.values()), report)
        self.assertEqual(exported.dtype, torch.float32)
        self.assert_same_logits(self.dir / "tuned", exported)
        after = logits_of(model, self.ids)
        assert_within(logits_of(exported, self.ids), after, (after - before).abs().max().item() / 100)
        return sample

    def assert_adapter_gives_the_merged_logits(self):
        adapted = peft.PeftModel.from_pretrained(finetune.load(self.model), self.dir / "tuned/adapter")
        assert_within(logits_of(adapted, self.ids), logits_of(finetune.load(self.dir / "tuned"), self.ids), 1e-3)


class SmolLM2(Compared):
    def setUp(self):
        super().setUp()
        self.model = finetune.model_folder()
        self.data = self.dir / "chats"
        self.data_flags = []
        self.batch_flags = []
        with (self.dir / "chats.jsonl").open("w") as file:
            for number in range(60):
                turns = {"system": "Add.", "user": f"{number} and 7?", "assistant": f"Those make {number + 7}."}
                messages = [{"role": role, "content": text} for role, text in turns.items()]
                print(json.dumps({"messages": messages}), file=file)
        arguments = self.dir / "chats.jsonl", "--out", self.data, "--tokenizer", self.model
        tallow("tokens", "convert", *arguments, program=DEBUG / "tallow")
        self.tokenizer = AutoTokenizer.from_pretrained(self.model)
        self.ids = self.tokenizer("A candle is made of wax, or of tallow, and it burns.", return_tensors="pt").input_ids

    def test_its_logits(self):
        self.assert_same_logits(self.model, finetune.load(self.model))

    def test_a_full_training_and_its_sample(self):
        model = finetune.load(self.model)
        sample = self.assert_trains_alike(model, 2e-5).removesuffix("\n")

        tokenizer = AutoTokenizer.from_pretrained(self.dir / "tuned")
        self.assertEqual(tokenizer.chat_template, self.tokenizer.chat_template)
        prompt = tokenizer("".join(sample.partition("assistant\n")[:2]), return_tensors="pt")
        [greedy] = model.generate(**prompt, max_new_tokens=8, do_sample=False)
        self.assertEqual(sample, tokenizer.decode(greedy))

    def test_lora_and_its_resume(self):
        self.assert_trains_alike(self.with_first_adapter(8), 2e-4, "--lora", 8)
        self.assert_adapter_gives_the_merged_logits()
        [checkpoint] = (self.dir / "tuned/checkpoints").glob("checkpoint-*")
        adapter_bytes = (self.dir / "tuned/adapter/adapter_model.safetensors").stat().st_size
        self.assertLess(sum(file.stat().st_size for file in checkpoint.iterdir()), 3.1 * adapter_bytes)

        flags = "--steps", STEPS, "--lora", 8, "--save-every", 1
        with self.start("stopped", *flags) as job:
            while job.poll() is None and not any((self.dir / "stopped").glob("checkpoints/checkpoint-*")):
                with self.assertRaises(subprocess.TimeoutExpired):
                    job.wait(0.05)
            job.send_signal(signal.SIGTERM)
            job.communicate()
        self.assertIn(len(self.losses("stopped")), range(1, STEPS))
        self.tune("stopped", *flags)
        weights = [(self.dir / out / "model.safetensors").read_bytes() for out in ("tuned", "stopped")]
        self.assertTrue(weights[0] == weights[1])


class Tiny(Compared):
    ids = torch.arange(40)[None] * 7 % 40

    def assert_trains_in_full(self, family, **settings):
        self.use_tiny_model(family, **settings)
        self.assertGreater(len(list(self.model.glob("*.safetensors"))), 1)
        self.assert_trains_alike(finetune.load(self.model), 1e-3)

    def test_a_llama_with_biases_and_heads_of_their_own_width(self):
        self.assert_trains_in_full("llama", attention_bias=True, mlp_bias=True, head_dim=32)

    def test_a_tied_llama_3(self):
        scaling = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
        rope = {"rope_type": "llama3", "rope_theta": 5e5, "original_max_position_embeddings": 32} | scaling
        self.assert_trains_in_full("llama", tie_word_embeddings=True, rope_parameters=rope)

    def test_a_mistral_with_a_window(self):
        self.assert_trains_in_full("mistral", sliding_window=11)

    def test_a_qwen_2_with_a_window_in_its_second_layer(self):
        self.assert_trains_in_full("qwen2", use_sliding_window=True, sliding_window=11, max_window_layers=1)

    def test_lora_beside_biases(self):
        self.use_tiny_model("qwen2")
        self.assert_trains_alike(self.with_first_adapter(4), 1e-2, "--lora", 4)
        self.assert_adapter_gives_the_merged_logits()

    def test_bf16_follows_f32_and_loads_as_bf16(self):
        self.use_tiny_model("llama")
        self.tune("tuned", "--steps", STEPS, "--lr", 1e-3, "--dtype", "bf16")
        assert_within(self.losses("tuned"), self.train_in_pytorch(finetune.load(self.model), 1e-3), 2e-2)
        self.assertEqual(AutoModelForCausalLM.from_pretrained(self.dir / "tuned").dtype, torch.bfloat16)
