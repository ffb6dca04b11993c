"""What TensorBoard shows first has to be worth reading."""

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from torchtopics import LDA


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("board")
    texts = ["apple pear plum", "cat dog hen"] * 10 + ["the"]
    model = LDA(2, doc_topic_prior=0.1, effort=0.1, random_state=0, log_dir=folder).fit(texts)
    return model, folder, EventAccumulator(str(folder), {"histograms": 0}).Reload()


def test_the_histogram_of_an_even_prior_stays_at_its_value(logged):
    for event in logged[2].Histograms("priors/doc_topic_prior"):
        assert event.histogram_value.bucket_limit == pytest.approx([0.1] * len(event.histogram_value.bucket), rel=0.03)


def test_the_hyperparameters_name_the_model_and_leave_out_what_is_unset(logged):
    (content,) = logged[2].PluginTagToContent("hparams").values()
    values = metadata.parse_session_start_info_plugin_data(content).hparams
    assert (values["model"].string_value, values["n_topics"].number_value) == ("LDA", 2)
    assert "doc_topic_prior" in values and "min_df" not in values


def test_the_projector_labels_documents_with_their_topics_words(logged):
    model, folder, _ = logged
    labels = pd.read_csv(next(folder.glob("*/documents/metadata.tsv")), sep="\t")
    *filled, empty = labels["largest topic"]
    assert set(filled) == {f"{k} {' '.join(words)}" for k, words in enumerate(model.top_words(3))}
    assert empty == "(empty)"
