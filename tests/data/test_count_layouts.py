"""Counts as R, pandas, GEO, gensim and scanpy save them."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from gensim import corpora
from scipy import io, sparse
from sklearn.datasets import dump_svmlight_file

from torchtopics import Corpus, DataWarning, InputError
from torchtopics.data import Lexicon, ReadOptions, as_corpus, prepare
from torchtopics.data.inputs import recognize
from torchtopics.data.reading import load
from torchtopics.formats.found import Known

NAMES = [f"d{i}" for i in range(60)]
SHUFFLED = np.random.default_rng(0).permutation(60) * 1000 + 10_000


def tenx(here, prefix, kinds=("Gene Expression",) * 12):
    here.write(f"{prefix}features.tsv", [f"E{i}\t{word}\t{kinds[i]}" for i, word in enumerate(here.words)])
    here.write(f"{prefix}barcodes.tsv", here.barcodes)
    io.mmwrite(f"{prefix}matrix.mtx", sparse.coo_matrix(here.counts.to_numpy().T))


@pytest.mark.parametrize(
    "beside",
    [
        {"doc_id": range(10_000, 10_060)},
        {"id": range(60)},
        {"ID": 2**60 + SHUFFLED},
        {"Unnamed: 0": range(60)},
        {"respondent": range(60, 0, -1)},
        {"nr": range(1, 61)},
        {"accession": SHUFFLED},
        {"user": np.arange(60) // 3 + 1},
        {"label": [0, 1, 2] * 20},
        {"name": NAMES, "year": [1999, 2000] * 30},
        {"name": NAMES, "class": ["red", "blue"] * 30},
    ],
    ids=lambda beside: ",".join(beside),
)
@pytest.mark.parametrize("first", [True, False])
def test_columns_beside_counts_are_not_words(here, beside, first):
    frame = here.counts.assign(**beside)[[*beside, *here.words] if first else [*here.words, *beside]]
    frame.to_csv("a.csv", index=False)
    frame.to_parquet("a.parquet")
    for corpus in (here.read("a.csv"), here.read("a.parquet"), as_corpus(frame)):
        assert here.has_counts(corpus)
        assert list(corpus.columns) == list(beside)
        assert list(map(str, corpus.ids)) == list(map(str, frame[next(iter(beside))]))


def test_a_word_may_be_spelt_like_a_columns_name(here):
    frame = here.counts.rename(
        columns={"garden": "id", "soil": "text", "seed": "year", "root": "user", "road": "label", "gear": "item"}
    )
    frame.to_csv("a.csv", index=False)
    assert here.read("a.csv").vocabulary == as_corpus(frame).vocabulary == list(frame)
    assert recognize(frame[:1], Known(None, 12, list(frame))).vocabulary == list(frame)


def test_an_id_is_counted_on_request_and_for_a_model_that_counted_it(here):
    frame = here.counts.assign(doc_id=range(100, 160))
    frame.to_csv("a.csv", index=False)
    assert here.read("a.csv", id_column="none").vocabulary == list(frame)
    assert load("a.csv", ReadOptions(), Known(None, 13, list(frame))).vocabulary == list(frame)
    assert recognize(frame, Known(n_words=13)).vocabulary == list(frame)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.txt", {"sep": "\t"}),
        ("a.txt", {}),
        ("a.tsv", {"sep": "\t", "index_label": False}),
        ("a.csv", {"index_label": False}),
        ("a.txt", {"sep": " ", "index_label": False, "quoting": 2}),
        ("a.txt", {"sep": " ", "index_label": False}),
        ("a.csv", {"sep": ";", "quoting": 2}),
    ],
)
def test_row_names(here, name, options):
    here.counts.set_axis(NAMES).to_csv(name, **options)
    corpus = here.read(name)
    assert here.has_counts(corpus)
    assert corpus.ids.tolist() == NAMES


def test_titles_beside_many_counts_are_asked_about(here):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(0.3, (60, 80))).add_prefix("w")
    counts.assign(title=here.texts).to_csv("a.csv", index=False)
    assert here.follow("a.csv", "80 columns of numbers", "--table", "wide").counts.sum() == counts.sum().sum()


def test_a_table_of_tokens(here):
    tokens = here.counts.rename_axis("doc_id").reset_index().melt("doc_id", var_name="token")
    tokens = tokens.loc[tokens.index.repeat(tokens.pop("value"))]
    tokens.insert(1, "token_id", 1)
    assert as_corpus(tokens.assign(pos="NOUN")).counts.sum() == here.counts.sum().sum()
    assert as_corpus(tokens).vocabulary == here.words


def test_totals_are_not_counts(here):
    frame = here.counts.set_axis(NAMES).assign(Total=lambda frame: frame.sum(axis=1))
    frame.loc["Total"] = frame.sum()
    frame.to_excel("a.xlsx")
    assert here.has_counts(here.read("a.xlsx"))


def test_a_matrix_with_no_names(here):
    np.savetxt("a.txt", here.counts, "%d")
    np.savetxt("b.csv", here.counts, delimiter=",")
    for corpus in (here.read("a.txt"), here.read("b.csv")):
        assert (corpus.vocabulary, corpus.counts.toarray().tolist()) == (None, here.counts.to_numpy().tolist())
    assert here.has_counts(here.read("a.txt", vocabulary=here.write("v.txt", here.words)))


@pytest.mark.parametrize("names", [("id", "word", "n"), ("book", "word", "n"), ("chapter", "term", "count")])
def test_tidy_word_counts(here, names):
    frame = here.counts.rename_axis(names[0]).reset_index().melt(names[0], var_name=names[1], value_name=names[2])
    frame.assign(tf_idf=0.5).to_csv("a.csv")
    for corpus in (here.read("a.csv"), as_corpus(frame)):
        assert here.has_counts(corpus)
        assert corpus.default_weighting == "counts"


def test_tidy_counts_with_two_kinds_of_document_are_asked_about(here):
    frame = here.counts.rename_axis("speech").reset_index().melt("speech", var_name="word", value_name="n")
    frame.assign(party=frame["speech"] % 2).to_csv("a.csv", index=False)
    with pytest.raises(InputError, match=r"'speech', 'party'.*--user-column"):
        Corpus.read("a.csv")
    assert here.has_counts(here.read("a.csv", user_column="speech"))


@pytest.mark.parametrize(("name", "separator"), [("u.tsv", "\t"), ("u.data", "\t"), ("ratings.dat", "::")])
def test_triples_with_no_header(here, name, separator):
    rows = [(i % 60 + 1, i % 13 + 51, i % 5 + 1, 880_000_000 + i) for i in range(300)]
    here.write(name, [separator.join(map(str, row)) for row in rows])
    corpus = here.follow(name, "header", "--no-header")
    assert (corpus.counts.shape, corpus.counts.sum()) == ((60, 13), 900)
    assert here.read(name, header=False, user_column="2", item_column="1").counts.shape == (13, 60)


def test_pairs_under_unknown_names_are_asked_about(here):
    here.write("a.csv", ["person,film,stars", *(f"{i // 5},{i % 13},{i % 5 + 1}" for i in range(300))])
    assert here.follow("a.csv", "pair", "--table", "long").counts.shape == (60, 13)
    assert here.follow("a.csv", "pair", "--table", "wide").counts.shape == (300, 3)


def test_integer_items_are_known_as_such(here):
    frame = pd.DataFrame({"user": np.arange(300) % 60, "item": np.arange(300) % 13, "count": 1})
    frame.to_parquet("a.parquet")
    assert as_corpus(frame).item_kind == prepare("a.parquet", "store").item_kind == "integers"
    assert as_corpus(frame.astype({"item": str})).item_kind == "words"


def test_genes_by_cells(here):
    frame = here.counts.set_axis(here.barcodes)
    frame.T.to_csv("a.csv")
    frame.to_csv("b.csv")
    for corpus in (here.read("a.csv"), here.read("a.csv", transpose=True), here.read("b.csv"), as_corpus(frame.T)):
        assert here.has_counts(corpus)
        assert (corpus.ids.tolist(), corpus.item_kind) == (here.barcodes, "genes")
    assert here.read("a.csv", transpose=False).vocabulary == here.barcodes
    assert load("a.csv", ReadOptions(), Known(None, 60, here.barcodes)).vocabulary == here.barcodes


@pytest.mark.parametrize("name", ["{}", "doc{}", "{}.txt", "GSM10{}"])
def test_words_by_documents_are_asked_about(here, name):
    here.counts.set_axis([name.format(i + 1) for i in range(60)]).T.to_csv("a.csv")
    assert here.has_counts(here.follow("a.csv", "columns are the documents", "--transpose"))


def test_a_table_from_featurecounts(here):
    table = here.counts.set_axis(NAMES).T.rename_axis("Geneid").reset_index()
    table.insert(1, "Length", 1500)
    table.insert(1, "Chr", "chr1")
    here.write("a.txt", ["# Program:featureCounts", table.to_csv(sep="\t", index=False).strip()])
    corpus = here.read("a.txt")
    assert here.has_counts(corpus)
    assert here.skipped(corpus)[1:] == ["column 'Chr'", "column 'Length'"]


def test_10x_files_with_a_prefix_and_several_samples(here):
    tenx(here, "d/GSM1_ctrl_")
    for source in ("d", "d/GSM1_ctrl_matrix.mtx", "d/*"):
        corpus = here.read(source)
        assert here.has_counts(corpus)
        assert (corpus.item_kind, corpus.ids.tolist(), here.skipped(corpus)) == ("genes", here.barcodes, [])
    tenx(here, "d/GSM2_stim.")
    here.write("d/labels.csv", ["barcode,type"])
    corpus = here.read("d")
    assert here.has_counts(corpus[60:])
    assert corpus.columns["file"].tolist() == ["GSM1_ctrl_matrix.mtx"] * 60 + ["GSM2_stim.matrix.mtx"] * 60
    assert here.skipped(corpus) == ["labels.csv"]
    assert prepare("d", "store").fingerprint() == corpus.fingerprint()


def test_raw_and_filtered_cells_are_not_added_up(here):
    tenx(here, "outs/raw_feature_bc_matrix/")
    tenx(here, "outs/filtered_feature_bc_matrix/")
    with pytest.raises(InputError, match="Pass the path of one"):
        Corpus.read("outs")


def test_cells_by_genes_with_headers_beside(here):
    here.write("d/genes.csv", ['"","x"', *(f'"{i}","{word}"' for i, word in enumerate(here.words, 1))])
    here.write("d/barcodes.csv", ['"","x"', *(f'"{i}","{name}"' for i, name in enumerate(here.barcodes, 1))])
    io.mmwrite("d/counts.mtx", sparse.coo_matrix(here.counts.to_numpy()))
    corpus = here.read("d")
    assert here.has_counts(corpus)
    assert corpus.ids.tolist() == here.barcodes


def test_antibodies_are_left_out(here):
    tenx(here, "d/", ["Gene Expression"] * 11 + ["Antibody Capture"])
    for corpus in (here.read("d"), prepare("d", "store")):
        assert (corpus.vocabulary, here.skipped(corpus)) == (here.words[:11], ["road"])
        np.testing.assert_array_equal(corpus.counts.toarray(), here.counts.iloc[:, :11])
    assert here.read("d", feature_type="Antibody Capture").vocabulary == ["road"]
    assert here.has_counts(here.read("d", feature_type="all"))
    assert here.has_counts(load("d", ReadOptions(), Known(None, 12, here.words)))
    assert load("d", ReadOptions(), Known(None, 5, here.words[:5])).vocabulary == here.words[:11]


@pytest.mark.parametrize("first_index", [0, 1])
def test_svmlight_with_neither_end_of_the_vocabulary(here, first_index):
    counts, words = here.counts.assign(garden=0, road=0).to_numpy(), here.write("v.txt", here.words)
    dump_svmlight_file(counts, np.zeros(60), "a.svm", zero_based=not first_index)
    dump_svmlight_file(counts, np.zeros(60), "b.svm", zero_based=not first_index, comment="mine")
    for corpus in (
        here.follow("a.svm", "zero", "--first-index", first_index, vocabulary=words),
        here.read("b.svm", vocabulary=words),
    ):
        np.testing.assert_array_equal(corpus.counts.toarray(), counts)


def test_vocabularies_with_numbers(here):
    io.mmwrite("a.mtx", sparse.coo_matrix(here.counts.to_numpy()))
    io.mmwrite("b.mtx", sparse.coo_matrix(here.counts.to_numpy().T))
    corpora.Dictionary([[word] for word in here.words]).save_as_text("gensim.txt")
    pd.Series(here.words).to_csv("pandas.csv")
    pd.Series(here.words).to_csv("header.csv", index=False)
    numbers = {word: here.words.index(word) for word in sorted(here.words)}
    Path("sklearn.json").write_text(json.dumps(numbers))
    here.write("from1.txt", [f"{word} {number + 1}" for word, number in numbers.items()])
    here.write("counted.txt", [f"{word}\t55" for word in here.words])
    for name in ("gensim.txt", "pandas.csv", "sklearn.json", "from1.txt", "counted.txt"):
        assert here.has_counts(here.read("a.mtx", vocabulary=name))
    assert here.has_counts(here.read("b.mtx", vocabulary="gensim.txt"))
    with pytest.raises(InputError, match="13 names for the 12 columns"):
        Corpus.read("a.mtx", vocabulary="header.csv")


def test_bags_numbered_by_another_dictionary():
    bags = [[(0, 2), (1, 1)], [(2, 3)]]
    with pytest.raises(InputError, match="vocabulary"):
        recognize(bags, Known(None, 4, list("abcd")), numbers_its_words=True)
    assert recognize(bags, Known(None, 4)).counts.shape == (2, 4)


def write_h5ad(here, name, layers):
    """The layout that the anndata package documents."""
    with h5py.File(name, "w") as file:
        for place, matrix in layers.items():
            if not sparse.issparse(matrix):
                file[place] = matrix
                continue
            for part in ("data", "indices", "indptr"):
                file[f"{place}/{part}"] = getattr(matrix, part)
            file[place].attrs.update({"encoding-type": f"{matrix.format}_matrix", "shape": matrix.shape})
        for place, labels in {"obs": here.barcodes, "var": here.words, "raw/var": here.words}.items():
            file[f"{place}/_index"] = labels
            file[place].attrs.update({"_index": "_index", "column-order": []})
        file["obs/kind/categories"], file["obs/kind/codes"] = ["B", "T"], [0, 1, -1] * 20
        file["obs/age/values"], file["obs/age/mask"] = range(60), [True] + [False] * 59
        file["obs"].attrs["column-order"] = ["kind", "age"]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_h5ad(here, form):
    counts, logs = form(here.counts.to_numpy()), form(np.log1p(here.counts.to_numpy()))
    write_h5ad(here, "a.h5ad", {"X": counts})
    corpus = prepare("a.h5ad", "store")
    assert here.has_counts(corpus)
    assert (corpus.item_kind, corpus.ids.tolist()) == ("genes", here.barcodes)
    assert corpus.columns.loc[1, ["kind", "age"]].tolist() == ["T", 1]
    assert corpus.columns[["kind", "age"]].isna().sum().tolist() == [20, 1]
    for place, layer in {"layers/counts": "counts", "raw/X": "raw"}.items():
        write_h5ad(here, "b.h5ad", {"X": logs, "layers/scaled": logs, place: counts})
        assert here.has_counts(here.follow("b.h5ad", "normalised", "--layer", layer))


def test_cell_rangers_h5(here):
    matrix = sparse.csc_matrix(here.counts.to_numpy().T)
    with h5py.File("a.h5", "w") as file:
        for part in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{part}"] = getattr(matrix, part)
        file["matrix/barcodes"], file["matrix/features/name"] = np.array(here.barcodes, "S"), np.array(here.words, "S")
    assert here.has_counts(here.read("a.h5"))


def test_an_anndata_object(here):
    cells, genes = pd.DataFrame({"donor": ["a", "b"] * 30}, here.barcodes), pd.DataFrame(index=here.words)
    data = SimpleNamespace(X=here.counts.to_numpy(), obs=cells, var=genes, layers={}, raw=None)
    corpus = as_corpus(data)
    assert here.has_counts(corpus)
    assert (corpus.item_kind, corpus.columns.to_dict("list")) == (
        "genes",
        {"id": here.barcodes, "donor": ["a", "b"] * 30},
    )
    data.layers["counts"], data.X = sparse.csr_matrix(data.X), data.X - 2.5
    assert here.has_counts(here.follow(data, "normalised", "--layer", "counts"))


def test_from_counts(here):
    matrix, numbers = sparse.coo_array(here.counts.to_numpy()), {word: i for i, word in enumerate(here.words)}
    for vocabulary in (np.array(here.words), dict(sorted(numbers.items())), dict(enumerate(here.words))):
        corpus = Corpus.from_counts(matrix, vocabulary, {"id": NAMES, "year": range(60)})
        assert here.has_counts(corpus)
        assert (corpus.ids.tolist(), corpus.column("year").sum()) == (NAMES, 1770)
    assert Corpus.from_counts(here.counts.set_axis(NAMES)).ids.tolist() == NAMES
    assert Corpus.from_counts(matrix).vocabulary is None
    for arguments, cause in [
        ((here.words[1:],), "11 names"),
        ((set(here.words),), "order"),
        ((None, {"a": [1]}), "1 rows"),
    ]:
        with pytest.raises(InputError, match=cause):
            Corpus.from_counts(matrix, *arguments)


def test_arrow_tables_and_datasets_are_frames(here):
    table = pa.table({"label": [0, 1] * 30, "said": here.texts})

    class Dataset:
        column_names = table.column_names

        def to_pandas(self):
            return table.to_pandas()

    for data in (table, table.to_batches()[0], table.to_reader(), Dataset()):
        corpus = as_corpus(data)
        assert (corpus.texts, corpus.column("label").sum()) == (here.texts, 30)
    assert as_corpus(table["said"]).texts == here.texts


SYMBOLS = ["CD3E", "LYZ", "NKG7", "MS4A1", "GNLY", "CD14", "FCGR3A", "PPBP", "IL7R", "CST3", "S100A8", "HLA-DRA"]


@pytest.mark.parametrize("genes", [SYMBOLS, [name.capitalize() for name in SYMBOLS], [f"gene{i}" for i in range(12)]])
def test_genes_in_rows_are_known_by_the_kinds_of_name(here, genes):
    def saved(cells):
        here.counts.set_axis(genes, axis=1).set_axis([cells.format(i) for i in range(60)]).T.to_csv("a.csv")
        return "a.csv"

    corpora = [here.read(saved("cell_{}"))]
    corpora += [here.follow(saved(cells), "the columns", "--transpose") for cells in ("c{}", "P1_A{}", "{}")]
    pd.read_csv(saved("P1_A{}"), index_col=0).T.to_csv("b.csv")
    for corpus in [*corpora, here.read("b.csv")]:
        assert (corpus.vocabulary, corpus.counts.toarray().tolist()) == (genes, here.counts.to_numpy().tolist())
        assert len(corpus.notes) == 1


def test_a_table_that_may_lie_either_way_says_how_it_was_read(here):
    here.counts.set_axis(NAMES).set_axis([f"b{i}" for i in range(12)], axis=1).to_csv("a.csv")
    assert "pass --transpose" in here.read("a.csv").notes[-1]
    assert len(here.read("a.csv", transpose=False).notes) == 1
    here.counts.set_axis([f"cell{i}" for i in range(12)], axis=1).to_csv("b.csv", index=False)
    assert here.follow("b.csv", "'cell0'", "--transpose").counts.shape == (12, 60)


@pytest.mark.parametrize("n_words", [5, 12])
@pytest.mark.parametrize(("name", "size"), [("title", 30), ("paper", 7)])
def test_titles_beside_a_few_counts_are_asked_about(here, n_words, name, size):
    frame = here.counts.iloc[:, :n_words].assign(**{name: [" ".join(text.split()[:size]) for text in here.texts]})
    frame.to_csv("a.csv", index=False)
    assert here.follow("a.csv", "columns of numbers", "--table", "wide").vocabulary == here.words[:n_words]
    assert here.read("a.csv", text_column=name).texts == frame[name].tolist()
    assert recognize(frame, Known(None, n_words, here.words[:n_words])).vocabulary == here.words[:n_words]


@pytest.mark.parametrize(
    ("names", "least", "is_noted"),
    [
        (["likes", "retweets", "replies", "views", "score", "num_comments"], 0, False),
        ([f"Q{i}" for i in range(12)], 0, False),
        (["price", "staff", "speed", "taste", "decor", "value"], 1, False),
        (["garden", "soil", "seed"], 0, True),
    ],
)
def test_titles_beside_other_numbers_are_texts(here, names, least, is_noted):
    frame = (here.counts.iloc[:, : len(names)] + least).set_axis(names, axis=1).assign(title=here.texts)
    frame.to_csv("a.csv", index=False)
    for corpus in (here.read("a.csv"), as_corpus(frame)):
        assert corpus.texts == here.texts
        assert any("--table wide" in note for note in corpus.notes) == is_noted


@pytest.mark.parametrize("is_sorted", [False, True])
def test_numbered_pairs_with_a_count_are_never_three_words(here, is_sorted):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": rng.integers(300, size=4000), "species": rng.integers(40, size=4000), "count": 1})
    table = table.sort_values("site") if is_sorted else table
    table.to_csv("pairs.csv", index=False)
    for source in table, "pairs.csv":
        with pytest.raises(InputError, match="each pair of 'site' and 'species'"):
            Corpus.read(source)
        assert Corpus.read(source, table="long").counts.shape == (300, 40)


def test_a_part_of_the_genes_is_warned_of():
    counts, genes = np.random.default_rng(0).poisson(1, (30, 40)), [f"ENSG{number:011}" for number in range(40)]
    lexicon = replace(Lexicon.of(Corpus.from_counts(counts, genes)), item_kind="genes")
    assert lexicon.corpus(Corpus.from_counts(counts[:, 2:], genes[2:])).counts.sum() == counts[:, 2:].sum()
    with pytest.warns(DataWarning, match="lack 30 of the model's 40 genes"):
        lexicon.corpus(Corpus.from_counts(counts[:, :10], genes[:10]))
