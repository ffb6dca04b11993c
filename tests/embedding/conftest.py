import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from torchtopics import Embedding


@pytest.fixture(scope="session")
def mixed(planted):
    """Short documents of six planted topics, labelled by their largest, and an `Embedding` of the first 400."""
    drawn = planted(n_docs=600, n_words=300, n_topics=6, length=20)
    counts, labels = drawn.counts, drawn.doc_topics.argmax(1)
    model = Embedding(12, random_state=0, effort=0.5, device="cpu").fit(counts[:400])
    rows = torch.tensor(counts[400:].toarray(), dtype=torch.float32)
    return SimpleNamespace(model=model, train=counts[:400], test=counts[400:], rows=rows, labels=labels)


@pytest.fixture(scope="session")
def stories():
    """90 texts on three themes, and their `Embedding`."""
    themes = {
        "sea": "boat harbour sailor anchor wave storm island tide",
        "farm": "tractor wheat barn cattle harvest field plough orchard",
        "court": "judge jury verdict lawyer witness appeal trial sentence",
    }
    rng, names = np.random.default_rng(0), list(themes) * 30
    texts = [" ".join(rng.choice(themes[name].split(), 5)) for name in names]
    frame = pd.DataFrame({"id": [f"{number:03}" for number in range(90)], "text": texts, "theme": names})
    model = Embedding(4, random_state=0, effort=0.3, max_df=1.0).fit(frame)
    return SimpleNamespace(frame=frame, model=model, themes=themes)


@pytest.fixture
def onnx_runner(tmp_path):
    """Exports a module with any number of rows, and gives the function that runs the file."""
    onnxruntime = pytest.importorskip("onnxruntime")

    def export(module, example, dynamo):
        if dynamo and torch.__version__ < "2.7":
            pytest.skip("the newer exporter of an older torch fixes the number of rows")
        rows = {"dynamic_shapes": ({0: "rows"},)} if dynamo else {"dynamic_axes": {"counts": {0: "rows"}}}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.simplefilter("ignore", FutureWarning)
            path = tmp_path / "encoder.onnx"
            torch.onnx.export(module.eval(), (example,), path, input_names=["counts"], dynamo=dynamo, **rows)
        session = onnxruntime.InferenceSession(path)
        return lambda counts: session.run(None, {"counts": counts.numpy()})[0]

    return export
