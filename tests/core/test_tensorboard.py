import numpy as np
import pandas as pd
import pytest
from markdown import markdown
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from torchtopics import GammaPoisson

NASTY = ["<b>bold</b>", "```", "a\n\n# title", "[link](x)"]


@pytest.fixture(scope="module")
def run(planted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("logged")
    counts = planted(n_words=8, n_topics=2).counts.toarray() + 1
    frame = pd.DataFrame(counts, columns=[*NASTY, *"wxyz"], index=[f"row\t{i}\nend" for i in range(600)])
    model = GammaPoisson(2, random_state=0, log_dir=folder).fit(frame)
    return model, folder, EventAccumulator(str(folder), {"scalars": 0, "tensors": 0}).Reload()


def test_the_curves_are_the_history(run):
    model, _, events = run
    assert {"elbo/validation", "kl/train", "perplexity/validation", "speed/tokens_per_second"} < set(model.history_)
    for name, curve in model.history_.items():
        assert [event.step for event in events.Scalars(name)] == list(curve.index)
        np.testing.assert_allclose([event.value for event in events.Scalars(name)], curve, rtol=1e-6)
    assert events.Scalars("priors/doc_topic_rate_mean")[-1].value == pytest.approx(model.doc_topic_rate_.mean())
    assert "topics/shares" in events.Tags()["histograms"]


def test_words_stay_text(run):
    page = markdown(run[2].Tensors("top_words/text_summary")[-1].tensor_proto.string_val[0].decode())
    assert page.startswith("<pre><code>") and page.count("<") == 4
    assert "&lt;b&gt;bold&lt;/b&gt;" in page and "[link](x)" in page


def test_the_projector_has_a_label_for_each_document(run):
    (folder,) = run[1].glob("*/documents")
    labels = pd.read_csv(folder / "metadata.tsv", sep="\t")
    assert len(labels) == len(np.loadtxt(folder / "tensors.tsv")) == 600
    assert not labels.isna().any().any()


def test_partial_fit_lengthens_the_curves(planted, tmp_path):
    counts = planted(n_docs=100).counts
    model = GammaPoisson(5, random_state=0, effort=0.02, log_dir=tmp_path).fit(counts).partial_fit(counts)
    events = EventAccumulator(str(tmp_path), {"scalars": 0}).Reload()
    assert [event.step for event in events.Scalars("elbo/train")] == list(model.history_.index)
    assert model.history_.index[[0, -1]].tolist() == [1, 48]
