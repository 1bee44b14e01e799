"""A screen of 5,000 genes with 5% of its values set, as gzip CSR: the workload, and anndata's speed at reading it.

gzip_screen.py make FILE CELLS
gzip_screen.py time FILE
"""

import json
import sys
import time

import anndata
import numpy as np
import scipy.sparse

GENES, STORED = 5000, 250


def make(path: str, cells: int) -> None:
    rng, step = np.random.default_rng(0), GENES // STORED
    indices = (np.arange(0, GENES, step) + rng.integers(0, step, (cells, STORED))).astype(np.int32)
    values = np.log1p(rng.geometric(0.4, cells * STORED)).astype(np.float32)
    matrix = scipy.sparse.csr_matrix((values, indices.ravel(), np.arange(cells + 1) * STORED), (cells, GENES))
    conditions = [f"gene{cell % 100}" if cell % 10 else "ctrl" for cell in range(cells)]
    anndata.AnnData(matrix, {"condition": conditions}).write_h5ad(path, compression="gzip")


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make(sys.argv[2], int(sys.argv[3]))
    else:
        start = time.perf_counter()
        data = anndata.read_h5ad(sys.argv[2])
        print(json.dumps({"nonzero": data.X.nnz, "seconds": time.perf_counter() - start}))
