"""The example `finetune` on the emulator, against transformers and PEFT."""

import json
import os
from pathlib import Path

import finetune
import torch
from tuning import Tuning

STEPS = 4


class OnTheEmulator(Tuning):
    programs = Path(os.environ["TALLOW_CUDA"])

    def setUp(self):
        super().setUp()
        # Heads of 32, so that bf16 takes flash attention.
        self.use_tiny_model("qwen2", num_attention_heads=2, num_key_value_heads=1)

    def test_lora_in_f32_has_peft_s_losses_and_sample(self):
        model = self.with_first_adapter(4)
        sample = json.loads(self.tune("tuned", "--steps", STEPS, "--lr", 1e-2, "--lora", 4))
        torch.testing.assert_close(self.losses("tuned"), self.train_in_pytorch(model, 1e-2, STEPS), rtol=0, atol=1e-4)
        [greedy] = model.generate(input_ids=torch.tensor([sample[:16]]), max_new_tokens=8, do_sample=False)
        self.assertEqual(sample, greedy.tolist())

    def test_a_full_training_in_bf16_follows_f32(self):
        self.tune("tuned", "--steps", STEPS, "--lr", 1e-2, "--dtype", "bf16")
        expected = self.train_in_pytorch(finetune.load(self.model), 1e-2, STEPS)
        self.assertGreater(expected[0] - expected[-1], 0.5)
        torch.testing.assert_close(self.losses("tuned"), expected, rtol=0, atol=3e-2)
