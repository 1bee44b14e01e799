"""Delta statistics against PyTorch's dense reductions, through both kinds of import."""

import itertools

import h5py
import numpy as np
import torch
from harness import Scratch, tallow

GENES = 60


def stats(sparse, genes):
    delta = (sparse[1] - sparse[0])[genes][:, genes].double()
    return torch.stack([delta.mean(-1), delta.std(-1), delta.amax(-1), delta.amin(-1)], -1)


class Statistics(Scratch):
    def verify(self, sparse):
        for size in (2, 17, GENES):
            genes = torch.randperm(GENES)[:size].tolist()
            flags = "--source", "a", "--target", "b", "--genes", ",".join(map(str, genes))
            [found] = tallow("delta", "stats", self.dir / "cache", *flags)
            np.testing.assert_allclose(found["z_stats"], stats(sparse, genes), rtol=1e-6, atol=1e-12)

    def test_any_k_sign_and_type_from_npy_and_hdf5(self):
        torch.manual_seed(0)
        (self.dir / "cells.txt").write_text("a\nb\n")
        kinds = (("f2", "i2", None), ("f4", "u1", "gzip"), ("f8", ">i8", "lzf"))
        for k, offset, (value_type, index_type, compression) in itertools.product((1, 9, GENES), (0, -300), kinds):
            attention = torch.randn(2, GENES, GENES) + torch.tensor([0, offset]).view(2, 1, 1)
            attention = attention.half().float() if value_type == "f2" else attention
            columns = attention.abs().topk(k, sorted=False).indices
            values = attention.gather(-1, columns)
            arrays = {"values": values.numpy().astype(value_type), "indices": columns.numpy().astype(index_type)}
            with h5py.File(self.dir / "a.h5", "w") as file:
                file["names"] = ["a", "b"]
                for name, array in arrays.items():
                    file.create_dataset(f"attention/{name}", data=array, compression=compression)
                    np.save(self.dir / name, array)
            datasets = "--values attention/values --indices attention/indices --cells names".split()
            for source in ([self.dir], [self.dir / "a.h5", *datasets]):
                tallow("delta", "import", *source, "--out", self.dir / "cache", *["--f32"] * (value_type != "f2"))
                self.verify(torch.zeros_like(attention).scatter(-1, columns, values))
