"""The operations, the optimizer and a whole GPT against PyTorch's."""

import functools
import itertools
import json
import subprocess
import sys

import gpt
import torch
from harness import DEBUG, Scratch, tallow
from safetensors.torch import load_file, save_file
from torch.nn import functional
from torch.optim import lr_scheduler, swa_utils

SHAPES = [(1, 1), (3, 5, 67), (131, 257)]
ROTARY_VARIANTS = ["halves", "interleaved", "llama3"]
# Each type with whether its input is strided, and the largest error as a share of the largest number.
KINDS = [
    (torch.float32, False, 1e-5),
    (torch.float32, True, 1e-5),
    (torch.bfloat16, False, 4e-2),
    (torch.float16, False, 5e-3),
]


class Driven(Scratch):
    programs = DEBUG

    def setUp(self):
        super().setUp()
        torch.manual_seed(0)
        command = [self.programs / "conformance-driver", self.dir / "in", self.dir / "out"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.driver = self.enterContext(subprocess.Popen(command, text=True, **pipes))

    def assert_gives(self, case, given, expected, tolerance):
        save_file({name: tensor.contiguous() for name, tensor in given.items()}, self.dir / "in")
        print(json.dumps(case), file=self.driver.stdin, flush=True)
        self.assertEqual(self.driver.stdout.readline(), "done\n", case)
        found = load_file(self.dir / "out")
        for path, (name, tensor) in itertools.product(("fused", "plain"), expected.items()):
            with self.subTest(case=case, path=path, name=name, shape=tensor.shape):
                atol = tolerance * max(1.0, tensor.detach().abs().max().item())
                torch.testing.assert_close(found[f"{path}.{name}"].double(), tensor.double(), rtol=0, atol=atol)


def scaled_as_in_llama_3(frequencies, factor=8, low=1, high=4, original_positions=256):
    wavelengths = 2 * torch.pi / frequencies
    share = (original_positions / wavelengths - low) / (high - low)
    blended = torch.lerp(frequencies / factor, frequencies, share)
    slowed = torch.where(wavelengths > original_positions / low, frequencies / factor, blended)
    return torch.where(wavelengths < original_positions / high, frequencies, slowed)


def rotated(x, head_width, positions, variant):
    half = head_width // 2
    frequencies = 10_000 ** (-torch.arange(half).double() / half)
    if variant == "llama3":
        frequencies = scaled_as_in_llama_3(frequencies)
    angles = positions[..., None, None] * frequencies
    if variant == "interleaved":
        pairs = torch.view_as_complex(x.unflatten(-1, (-1, half, 2)).contiguous())
        return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(2)
    return gpt.rotate(x.unflatten(-1, (-1, head_width)), angles.cos(), angles.sin()).flatten(2)


class Operations(Driven):
    def verify(self, operation, theirs, shapes, scale=1.0, change=lambda x: x, kinds=KINDS, **integers):
        """PyTorch computes in f64, on the numbers that we get."""
        for dtype, is_strided, tolerance in kinds:
            drawn = [torch.randn(*shape[:-1], shape[-1] * (1 + is_strided)) * scale for shape in shapes]
            given = {f"x{place}": change(x).to(dtype) for place, x in enumerate(drawn)}
            inputs = {name: x.double().requires_grad_() for name, x in given.items()}
            result = theirs(*(x[..., 1::2] if is_strided else x for x in inputs.values()))
            gradient = torch.randn(result.shape).to(dtype)
            result.backward(gradient.double())
            expected = {"result": result} | {name: x.grad for name, x in inputs.items()}
            case = {"operation": operation | {"is_strided": is_strided}}
            self.assert_gives(case, given | integers | {"gradient": gradient}, expected, tolerance)

    def test_activations(self):
        for shape, scale in zip(SHAPES, (1, 100, 3), strict=True):
            self.verify({"name": "gelu"}, lambda x: functional.gelu(x, approximate="tanh"), [shape], scale)
            self.verify({"name": "gelu_erf"}, functional.gelu, [shape], scale)
            self.verify({"name": "silu"}, functional.silu, [shape], scale)
            self.verify({"name": "swiglu"}, lambda gate, up: functional.silu(gate) * up, [shape] * 2, scale)

    def test_norms(self):
        def rms_norm(x, weight):
            return functional.rms_norm(x, weight.shape, weight, 1e-2)

        def layer_norm(x, weight, bias=None):
            return functional.layer_norm(x, weight.shape, weight, bias, 1e-2)

        for shape in SHAPES:
            self.verify({"name": "rms_norm", "eps": 1e-2}, rms_norm, [shape, shape[-1:]])
            for vectors in (1, 2):
                self.verify({"name": "layer_norm", "eps": 1e-2}, layer_norm, [shape, *[shape[-1:]] * vectors])

    def test_a_norm_of_a_sum(self):
        def theirs(x, branch, weight, bias):
            return torch.cat([x + branch, functional.layer_norm(x + branch, weight.shape, weight, bias, 1e-2)], -1)

        for shape in SHAPES:
            self.verify({"name": "layer_norm_of_sum", "eps": 1e-2}, theirs, [shape, shape, shape[-1:], shape[-1:]])

    def test_an_output_layer_with_its_loss(self):
        for shape, classes in zip(SHAPES, (1, 65, 1031), strict=True):
            mask = torch.rand(shape[:-1]) < 0.7
            labels = torch.randint(classes, shape[:-1]).masked_fill(~mask, -100)

            def theirs(*layer, labels=labels, mask=mask):
                logits = functional.linear(*layer).flatten(0, -2)
                return functional.cross_entropy(logits, labels.flatten(), reduction="sum") / mask.sum().clamp(1)

            shapes = [shape, (classes, shape[-1]), (classes,)]
            self.verify({"name": "linear_cross_entropy"}, theirs, shapes, 0.5, labels=labels.int(), mask=mask.byte())

    def test_linear_and_embedding(self):
        for shape, outputs in zip([*SHAPES, (2, 576)], (1, 65, 1031, 193), strict=True):
            self.verify({"name": "linear"}, functional.linear, [shape, (outputs, shape[-1])])
            self.verify({"name": "linear"}, functional.linear, [shape, (outputs, shape[-1]), (outputs,)])
            ids = torch.randint(outputs, (3, 41))
            self.verify({"name": "embedding"}, lambda table, ids=ids: table[ids], [(outputs, shape[-1])], ids=ids)

    def test_softmax_with_large_logits_and_fully_masked_rows(self):
        def masked(x):
            x[torch.rand(x.shape) < 0.3] = -torch.inf
            x[0] = -torch.inf
            return x

        for shape, scale in itertools.product(SHAPES, (1, 1e4)):
            self.verify({"name": "softmax"}, lambda x: x.softmax(-1), [shape], scale)
            self.verify({"name": "softmax"}, lambda x: torch.ops.aten._safe_softmax(x, -1), [shape], scale, masked)

    def test_cross_entropy_with_large_logits_and_a_mask(self):
        for shape, scale, kept in itertools.product(SHAPES, (1, 1e4), (1, 0.6, 0)):
            mask = torch.rand(shape[:-1]) < kept
            labels = torch.randint(shape[-1], shape[:-1]).masked_fill(~mask, -100)

            def theirs(logits, labels=labels, mask=mask):
                total = functional.cross_entropy(logits.flatten(0, -2), labels.flatten(), reduction="sum")
                return total / mask.sum().clamp(1)

            integers = {"labels": labels} | ({} if kept == 1 else {"mask": mask.byte()})
            self.verify({"name": "cross_entropy"}, theirs, [shape], scale, **integers)

    def test_rotary(self):
        for (shape, head_width), variant in itertools.product([((1, 1, 2), 2), ((3, 101, 102), 34)], ROTARY_VARIANTS):
            positions = torch.randint(1000, shape[:2])
            for used, given in [(torch.arange(shape[1]), {}), (positions, {"positions": positions})]:
                operation = {"name": "rotary", "head_width": head_width, "variant": variant}
                theirs = functools.partial(rotated, head_width=head_width, positions=used, variant=variant)
                self.verify(operation, theirs, [shape], **given)

    def verify_attention(self, heads, kv_heads, head_width, length, is_causal, keys=None, scale=None, **others):
        keys = keys or length
        seen = torch.ones(2, length, keys, dtype=torch.bool)
        # Our last query is at the last key.
        seen = seen.tril(keys - length) if is_causal else seen
        window = others.pop("window", None)
        if window:
            seen = seen.triu(keys - length - window + 1)
        if "query_ids" in others:
            seen &= others["query_ids"][:, :, None] == others["key_ids"][:, None]
        is_rotated = others.pop("is_rotated", head_width % 2 == 0)
        variant = others.pop("variant", "halves")

        def theirs(q, k, v):
            if is_rotated:
                positions = torch.arange(max(length, keys))
                q, k = (rotated(x, head_width, positions[-x.shape[1] :], variant) for x in (q, k))
            q, k, v = (x.unflatten(-1, (-1, head_width)).transpose(1, 2) for x in (q, k, v))
            attended = functional.scaled_dot_product_attention(q, k, v, seen[:, None], scale=scale, enable_gqa=True)
            return attended.transpose(1, 2).flatten(2)

        settings = {"heads": heads, "kv_heads": kv_heads, "is_causal": is_causal, "is_rotated": is_rotated}
        settings |= {"variant": variant, "window": window}
        shapes = [(2, length, heads * head_width), *[(2, keys, kv_heads * head_width)] * 2]
        self.verify({"name": "attention", "scale": scale} | settings, theirs, shapes, **others)

    def test_attention_on_heads_for_tensor_cores(self):
        """In half precision, at lengths that are no multiple of any tile."""
        games = (torch.rand(2, 203) < 0.02).cumsum(1)
        for width, is_causal in itertools.product((32, 64, 128), (False, True)):
            verify = functools.partial(self.verify_attention, head_width=width, is_causal=is_causal, kinds=KINDS[2:])
            verify(4, 2, length=77, scale=0.2, is_rotated=False)
            verify(1, 1, length=203, query_ids=games, key_ids=games.int())
            verify(2, 1, length=1, keys=141)
            verify(1, 1, length=139, keys=37, query_ids=games[:, :139].clone(), key_ids=games[:, 50:87].clone())

    def test_attention(self):
        for sizes, is_causal in itertools.product([(1, 1, 1, 1), (6, 2, 7, 53), (2, 1, 66, 301)], (False, True)):
            self.verify_attention(*sizes, is_causal)

    def test_attention_with_a_window_and_each_kind_of_rotary_positions(self):
        games = (torch.rand(2, 203) < 0.01).cumsum(1)
        for width, variant in zip((32, 128, 64), ROTARY_VARIANTS, strict=True):
            verify = functools.partial(self.verify_attention, 2, 1, width, is_causal=True, variant=variant)
            verify(length=203, window=45, query_ids=games, key_ids=games.int())
            verify(length=3, keys=141, window=64)

    def test_attention_with_segments_and_fully_masked_rows(self):
        games = (torch.rand(2, 301) < 0.02).cumsum(1)
        for key_ids, is_causal in itertools.product((games.clone(), games + 2), (False, True)):
            self.verify_attention(4, 2, 10, 301, is_causal, query_ids=games, key_ids=key_ids)

    def test_attention_with_large_logits(self):
        # Powers of two, so that scores in the thousands are exact in every type.
        def exact(x):
            return x.sign() * 32

        def theirs(q, k, v):
            return functional.scaled_dot_product_attention(q, k, v, is_causal=True)

        operation = {"name": "attention", "heads": 1, "kv_heads": 1, "is_causal": True, "is_rotated": False}
        self.verify(operation, theirs, [(2, 61, 16)] * 3, change=exact)


class Training(Driven):
    def train(self, model, gradients, case):
        groups = [{"params": [model.weight]}, {"params": [model.bias], "weight_decay": 0}]
        optimizer = torch.optim.AdamW(groups, case["peak"], weight_decay=case["weight_decay"])
        warm_up, rest = case["warm_up"], case["steps"] - case["warm_up"]
        rising = lr_scheduler.LinearLR(optimizer, 1 / warm_up, total_iters=warm_up - 1)
        if case["is_cosine"]:
            falling = lr_scheduler.CosineAnnealingLR(optimizer, rest, case["floor"])
        else:
            falling = lr_scheduler.LinearLR(optimizer, 1, case["floor"] / case["peak"], rest)
        schedule = lr_scheduler.SequentialLR(optimizer, [rising, falling], [warm_up])
        ema = swa_utils.AveragedModel(model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(case["ema_decay"]))
        for step in range(case["steps"]):
            for name, weight in model.named_parameters():
                weight.grad = gradients[name].float().split(case["batches_in_a_step"])[step].mean(0)
            torch.nn.utils.clip_grad_norm_(model.parameters(), case["max_norm"])
            optimizer.step()
            schedule.step()
            ema.update_parameters(model)
        return model.state_dict() | {f"{name}.ema": weight for name, weight in ema.module.state_dict().items()}

    def test_adamw_with_schedules_accumulation_clipping_and_an_average(self):
        settings = {"peak": 0.02, "floor": 0.002, "warm_up": 7, "steps": 40, "batches_in_a_step": 3}
        settings |= {"weight_decay": 0.3, "max_norm": 78.0, "ema_decay": 0.9}
        # PyTorch trains in f32, as our master weights do, so a weight in bf16 is one rounding away.
        types = [(torch.float32, 1e-6), (torch.bfloat16, 1e-3)]
        for is_cosine, (dtype, tolerance) in itertools.product((False, True), types):
            case = settings | {"is_cosine": is_cosine}
            model = torch.nn.Linear(257, 71).to(dtype)
            given = {name: weight.clone() for name, weight in model.state_dict().items()}
            gradients = {name: torch.randn(120, *weight.shape).to(dtype) for name, weight in given.items()}
            given |= {f"{name}.gradients": each for name, each in gradients.items()}
            self.assert_gives({"training": case}, given, self.train(model.float(), gradients, case), tolerance)


class Gpt(Scratch):
    def test_a_gpt_s_loss_follows_for_50_steps(self):
        flags = ["--steps", "48", "--start", str(self.dir / "start")]
        peer = subprocess.run([sys.executable, gpt.__file__, *flags], check=True, stdout=subprocess.PIPE)
        expected = torch.tensor(json.loads(peer.stdout)["losses"])
        self.assertEqual(len(expected), 50)
        self.assertGreater(expected[0] - expected[-1], 0.1, "the steps should change the loss")
        [found] = tallow("bench", "gpt", *flags)
        torch.testing.assert_close(torch.tensor(found["losses"]), expected, rtol=2e-6, atol=0)
