"""Single cells from two donors, from counts to `obsm`, with the donors' difference left out.

    python examples/pbmc.py FOLDER OUT

FOLDER holds 10x counts, and labels.csv with each cell's type (Zheng et al. 2017). They come from one donor, so the
script plants a second, whose run captures each gene at another rate. It needs anndata.
"""

import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from torchtopics import Corpus, GammaPoisson

cells, out, rng = Corpus.read(sys.argv[1]), Path(sys.argv[2]), np.random.default_rng(0)
types = pd.read_csv(Path(sys.argv[1], "labels.csv"))["celltype"].to_numpy(str)
donors = (rng.random(len(cells)) < np.where(np.char.startswith(types, "CD4"), 0.7, 0.4)).astype(int)
captured, counts = np.exp(-np.abs(rng.normal(0, 0.7, (2, cells.counts.shape[1])))), cells.counts.tocoo()
counts.data = rng.binomial(counts.data.astype(int), captured[donors[counts.row], counts.col]).astype(np.float32)
data = anndata.AnnData(counts.tocsr(), var=pd.DataFrame(index=cells.vocabulary))
data.obs["donor"], data.obs["type"] = np.array(["A", "B"])[donors], types

for batch in None, "donor":
    model = GammaPoisson(10, batch=batch, random_state=0)
    scores = model.fit_transform(data)
    # Scores grow with a cell's library size, so neighbours are found by the roots of their proportions.
    data.obsm["X_topics"] = np.sqrt(scores / scores.sum(1, keepdims=True))
    near = NearestNeighbors(n_neighbors=15).fit(data.obsm["X_topics"]).kneighbors()[1]
    own = [np.mean(values[near] == values[:, None]) for values in (donors, types)]
    print("batch={}: {:.1%} of a cell's neighbours have its donor, and {:.1%} its type.".format(batch, *own))

print(*model.topic_names, sep="\n")
out.mkdir(exist_ok=True)
data.write_h5ad(out / "cells.h5ad")  # scanpy.pp.neighbors(data, use_rep="X_topics") goes on from here
