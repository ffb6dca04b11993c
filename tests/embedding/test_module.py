"""`Embedding.module`, as a layer of plain torch."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch

from torchtopics import Embedding, InputError


def close(vectors, expected, tolerance=1e-5):
    np.testing.assert_allclose(torch.as_tensor(vectors).detach().float(), expected, atol=tolerance)


def test_it_is_transform_for_every_layout_and_weighting(mixed):
    rows = mixed.rows
    for counts in rows, rows.long(), rows.to_sparse():
        close(mixed.model.module(counts), mixed.model.transform(rows))
    for weighting in "binary", "given":
        model = Embedding(4, weighting=weighting, effort=0.05).fit(mixed.train)
        close(model.module(rows), model.transform(rows))


def test_its_pickle_needs_nothing_of_ours(mixed):
    class TorchOnly(pickle.Unpickler):
        def find_class(self, module, name):
            assert module.split(".")[0] in ("torch", "collections", "builtins")
            return super().find_class(module, name)

    content = pickle.dumps(mixed.model.module)
    assert b"torchtopics" not in content
    close(TorchOnly(io.BytesIO(content)).load()(mixed.rows), mixed.model.transform(mixed.test))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 3e-3), (torch.bfloat16, 3e-2)])
def test_half_precision_on_empty_and_huge_documents(mixed, dtype, tolerance):
    rows = torch.cat([mixed.rows, 0 * mixed.rows[:1], 1e6 * mixed.rows[:1]])
    vectors = mixed.model.module.to(dtype)(rows)
    assert vectors.dtype == dtype
    close(vectors, mixed.model.module(rows).detach(), tolerance)


def test_it_exports_and_compiles_whole(mixed):
    module, expected = mixed.model.module, mixed.model.transform(mixed.test)
    program = torch.export.export(module, (mixed.rows[:2],), dynamic_shapes=({0: torch.export.Dim("rows")},))
    close(program.module()(mixed.rows), expected)
    close(torch.compile(module, fullgraph=True, backend="eager")(mixed.rows), expected)


def test_onnxruntime_matches_transform_on_other_documents(mixed, onnx_runner):
    run = onnx_runner(mixed.model.module, mixed.rows[:2], dynamo=True)
    close(run(mixed.rows[2:]), mixed.model.transform(mixed.test[2:]))


def test_fine_tuning_raises_held_out_accuracy_and_leaves_the_estimator_alone(mixed):
    """The labels are whether a document holds some of a few words, which no topic tells."""
    model, train = copy.deepcopy(mixed.model), torch.tensor(mixed.train.toarray())
    words = train.sum(0).argsort(descending=True)[:40:4]
    wanted, expected = (rows[:, words].any(1).long() for rows in (train, mixed.rows))

    def accuracy(module):
        head = torch.zeros(12, 2, requires_grad=True)
        weights = [head, *(weight for weight in module.parameters() if weight.requires_grad)]
        optimizer = torch.optim.Adam(weights, 0.03)
        for _ in range(40):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(5 * module(train) @ head, wanted).backward()
            optimizer.step()
        return ((module(mixed.rows) @ head).argmax(1) == expected).float().mean()

    tuned = model.module
    assert accuracy(tuned) > accuracy(model.module.requires_grad_(False)) + 0.05
    assert np.array_equal(model.transform(mixed.test), mixed.model.transform(mixed.test))
    model.module = tuned
    close(tuned(mixed.rows), model.transform(mixed.test))
    with pytest.raises(InputError, match=r"\(300, 12\)"):
        model.module = torch.nn.Linear(300, 12)
