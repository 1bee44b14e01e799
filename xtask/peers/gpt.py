"""One training step of a GPT in PyTorch: the peer's speed and memory.

Pre-norm blocks with RMSNorm, rotary positions, causal attention and a GELU layer four times as
wide; no biases; bf16 is autocast. A step is forward, cross-entropy, backward, clipping and fused
AdamW, on random ids, and never waits for the device. It prints one JSON object; `step_rss_bytes`
is what the steps added to peak memory.

With `--start FILE` it writes its first weights and its batches there, and also gives each loss.
"""

import argparse
import json
import resource
import time

import torch
from torch import Tensor, nn
from torch.nn import functional

WARM_UP_STEPS = 2
SIZES = {"layers": 4, "width": 256, "heads": 4, "seq-len": 256, "batch-size": 8, "vocab": 369, "steps": 10}


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    cos = cos.to(x.dtype)
    sin = sin.to(x.dtype)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


class Block(nn.Module):
    def __init__(self, width: int, heads: int):
        super().__init__()
        self.heads = heads
        self.before_attention = nn.RMSNorm(width, 1e-5)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.merge = nn.Linear(width, width, bias=False)
        self.before_mlp = nn.RMSNorm(width, 1e-5)
        self.widen = nn.Linear(width, 4 * width, bias=False)
        self.narrow = nn.Linear(4 * width, width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        q, k, v = self.qkv(self.before_attention(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(rotate(q, cos, sin), rotate(k, cos, sin), v, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.narrow(functional.gelu(self.widen(self.before_mlp(x)), approximate="tanh"))


class Gpt(nn.Module):
    def __init__(self, args: argparse.Namespace):
        super().__init__()
        self.blocks = nn.ModuleList(Block(args.width, args.heads) for _ in range(args.layers))
        self.embed = nn.Embedding(args.vocab, args.width)
        self.norm = nn.RMSNorm(args.width, 1e-5)
        self.head = nn.Linear(args.width, args.vocab, bias=False)
        half = args.width // args.heads // 2
        angles = torch.outer(torch.arange(args.seq_len), 10_000 ** (-torch.arange(half) / half))
        self.cos = angles.cos()
        self.sin = angles.sin()

    def forward(self, ids: Tensor) -> Tensor:
        x = self.embed(ids)
        for block in self.blocks:
            x = block(x, self.cos, self.sin)
        return self.head(self.norm(x))


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def save_start(model: Gpt, batches: Tensor, path: str) -> None:
    # A GPU machine may have PyTorch alone.
    from safetensors.torch import save_file

    save_file(model.state_dict() | {"ids": batches}, path)


def measure(args: argparse.Namespace) -> None:
    torch.manual_seed(0)
    device = "cuda" if args.cuda else "cpu"
    with torch.device(device):
        model = Gpt(args)
        batches = torch.randint(args.vocab, (WARM_UP_STEPS + args.steps, args.batch_size, args.seq_len + 1))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    if args.start:
        save_start(model, batches, args.start)

    def loss_of(ids: Tensor) -> Tensor:
        return functional.cross_entropy(model(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten())

    forward = torch.compile(loss_of) if args.compile else loss_of

    def step(ids: Tensor) -> Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=args.dtype == "bf16"):
            loss = forward(ids)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    def train(batches: Tensor) -> list[float]:
        """Reading the losses waits for the device."""
        return [float(loss) for loss in torch.stack([step(ids) for ids in batches]).cpu()]

    before = peak_bytes()
    losses = train(batches[:WARM_UP_STEPS])
    start = time.perf_counter()
    losses += train(batches[WARM_UP_STEPS:])
    speed = args.steps * args.batch_size * args.seq_len / (time.perf_counter() - start)
    figures = {"tokens_per_s": speed, "step_rss_bytes": peak_bytes() - before, "peak_rss_bytes": peak_bytes()}
    if args.cuda:
        figures["peak_device_bytes"] = torch.cuda.max_memory_allocated()
    print(json.dumps(figures | ({"losses": losses} if args.start else {})))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in SIZES.items():
        parser.add_argument(f"--{flag}", type=int, default=default)
    parser.add_argument("--dtype", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--cuda", action="store_true")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--start")
    measure(parser.parse_args())
