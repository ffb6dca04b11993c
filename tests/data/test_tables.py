import csv
import gzip
import io
import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchtopics.data import Corpus, Lexicon
from torchtopics.errors import InputError
from torchtopics.formats import files

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=80)
HEADER = ["id", "group", "answer"]
ROWS = [
    ["007", "a", 'Café prices, "rents"; and\nwages keep rising'],
    ["008", "NA", ""],
    ["1e3", "b", "wages fell behind rising prices again"],
]
FRAME = pd.DataFrame(ROWS, columns=HEADER)


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def read(folder, name, content, **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Corpus.read(folder / name, **options)


def assert_is_the_sample(corpus):
    assert corpus.texts == [row[2] for row in ROWS]
    assert corpus.columns.to_numpy().tolist() == [row[:2] for row in ROWS]
    assert corpus.ids.tolist() == ["007", "008", "1e3"]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "above",
    [
        [],
        [["Survey"]],
        [["Survey", " spring 2024"], []],
        [["Survey", " spring", " 2024"]],
        [["Survey, spring 2024", "", ""], ["", "", ""]],
        [[], []],
    ],
)
def test_separators_titles_and_blank_rows(tmp_path, separator, above):
    rows = [*above, [name.upper() for name in HEADER], ROWS[0], [], ROWS[1], ["", "", ""], ROWS[2], []]
    corpus = read(tmp_path, "a.csv", "\ufeff" + as_csv(rows, delimiter=separator))
    assert_is_the_sample(corpus)
    assert sum(skipped.number for skipped in corpus.summary().skipped) == len(above) + 3
    assert ("Survey" in str(corpus.summary())) == any(above)
    assert (corpus.layout.separator, corpus.layout.first_line) == (separator, len(above) + 1)


@pytest.mark.parametrize("title", ["Survey, spring wave\n", "Survey,2024\n\n", "Survey,\n", "Survey, 2024\n"])
def test_a_title_as_wide_as_a_table_with_no_known_names(tmp_path, title):
    corpus = read(tmp_path, "a.csv", title + "group,answer\nx,prices keep rising fast\ny,wages fell behind again\n")
    assert corpus.columns["group"].tolist() == ["x", "y"]


@seeded
@given(
    st.lists(st.tuples(st.text('ab0 ,;|"\t'), st.text('ab0 ,;|"\t\r\né猫')), max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_csv_round_trip(tmp_path_factory, cells, separator, quoting, encoding):
    rows = [[f"{n:03}", *pair] for n, pair in enumerate([*cells, ("x", "apple")])]
    content = as_csv([["id", "note", "text"], *rows], delimiter=separator, quoting=quoting).encode(encoding)
    path = tmp_path_factory.getbasetemp() / "round.csv"
    path.write_bytes(content)
    corpus = Lexicon(1, ["apple"]).read(path, encoding=encoding.removesuffix("-sig"))
    assert corpus.columns.assign(text=corpus.texts).to_numpy().tolist() == rows


@seeded
@given(st.lists(st.fixed_dictionaries({"id": st.integers(0, 2**62), "text": st.text()}), min_size=1), st.booleans())
def test_json_lines_round_trip(tmp_path_factory, records, escaped):
    path = tmp_path_factory.getbasetemp() / "round.jsonl"
    path.write_bytes("\r\n\r\n".join(json.dumps(record, ensure_ascii=escaped) for record in records).encode())
    corpus = Lexicon(1, ["apple"]).read(path)
    assert corpus.columns.assign(text=corpus.texts).to_dict("records") == records


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv.gz", lambda path: FRAME.to_csv(path, index=False)),
        ("a.txt", lambda path: FRAME.to_csv(path, index=False, sep="\t")),
        ("a.xlsx", lambda path: FRAME.to_excel(path, index=False, startrow=2)),
        ("a.parquet", FRAME.to_parquet),
        ("a.jsonl", lambda path: FRAME.to_json(path, orient="records", lines=True)),
        ("lines.json", lambda path: FRAME.to_json(path, orient="records", lines=True)),
        ("records.json", lambda path: FRAME.to_json(path, orient="records")),
        ("array.jsonl", lambda path: FRAME.to_json(path, orient="records", indent=1)),
        ("split.json", lambda path: FRAME.to_json(path, orient="split")),
        ("columns.json", FRAME.to_json),
        ("wrapped.json", lambda path: path.write_text(json.dumps({"n": 3, "data": FRAME.to_dict("records")}))),
    ],
)
def test_formats(tmp_path, name, write):
    write(tmp_path / name)
    assert_is_the_sample(Corpus.read(tmp_path / name))


def test_a_spreadsheet_keeps_types_and_names_its_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"id": [7, None], "text": ["apple", "pear"]}).to_excel(book, sheet_name="one", index=False)
        FRAME.to_excel(book, sheet_name="two", index=False)
    corpus = Corpus.read(tmp_path / "a.xlsx")
    assert_is_the_sample(corpus)
    assert "Skipped (another sheet; --sheet chooses one): sheet 'one'" in str(corpus.summary())
    assert Corpus.read(tmp_path / "a.xlsx", sheet="one").ids.astype(str).tolist()[0] == "7"


def test_lines_and_folders(tmp_path):
    assert read(tmp_path, "a.txt", "apple\r\n\r\npear\u2028plum\r\n").texts == ["apple", "", "pear\u2028plum"]
    for name, content in {"fruit/1.txt": b"apple", "pets/2.txt.gz": gzip.compress(b"cat"), "x.png": b"\x89"}.items():
        (tmp_path / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "docs" / name).write_bytes(content)
    corpus = Corpus.read(tmp_path / "docs")
    assert corpus.columns.to_dict("list") == {"id": ["fruit/1.txt", "pets/2.txt"], "folder": ["fruit", "pets"]}
    assert corpus.vocabulary == ["apple", "cat"]
    assert "Skipped (not a document): x.png" in str(corpus.summary())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("news.csv", "text\napple\npear pear\n"),
        ("news.dat", "1 0:1\n1 1:2\n"),
        ("docword.news.txt", "2\n2\n2\n1 1 1\n2 2 2\n"),
    ],
)
def test_a_data_sets_folder_is_read_as_its_data_file(tmp_path, name, content):
    for file, text in {name: content, "vocab.txt": "apple\npear\n", "README.txt": "Some fruit. " * 50}.items():
        (tmp_path / file).write_text(text)
    corpus = Corpus.read(tmp_path)
    assert corpus.vocabulary == ["apple", "pear"]
    assert corpus.counts.toarray().tolist() == [[1, 0], [0, 2]]
    assert name in corpus.notes[1]
    (tmp_path / "more.csv").write_text("text\nplum\n")
    with pytest.raises(InputError, match=r"more\.csv.*Pass the path of one"):
        Corpus.read(tmp_path)


def test_a_table_beside_many_texts_leaves_them_a_folder(tmp_path):
    for number in range(30):
        (tmp_path / f"{number}.txt").write_text("apple")
    (tmp_path / "metadata.csv").write_text("file,author\n" + "0.txt,anonymous\n" * 30)
    assert len(Corpus.read(tmp_path)) == 30


def test_odd_but_valid_csv(tmp_path):
    assert read(tmp_path, "a.csv", 'text\napple, pear\n""\nplum\n').texts == ["apple, pear", "", "plum"]
    assert read(tmp_path, "b.tsv", 'id\ttext\n1\t"Apple" pie\n2\t5" nail\n').texts == ['"Apple" pie', '5" nail']
    assert read(tmp_path, "c.csv", 'id, text\n1, "apple, pear"\n').texts == ["apple, pear"]
    assert read(tmp_path, "d.csv", "sep=;\nid;text\n1;apple\n").texts == ["apple"]
    assert read(tmp_path, "e.csv", ",answer\n0,apple pie\n1,pear\n").texts == ["apple pie", "pear"]
    assert list(read(tmp_path, "g.csv", "id,text,\n1,apple,\n").columns) == ["id"]
    limit = csv.field_size_limit()
    assert read(tmp_path, "f.csv", "id,text\n1," + "apple " * 50_000).counts.sum() == 50_000
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(("encoding", "word"), [("cp1252", "café"), ("cp932", "ｃａｆｅ"), ("utf-16-le", "café")])
def test_a_legacy_encoding_needs_its_flag(tmp_path, encoding, word):
    content = ("id,text\n" + "1,apple\n" * 3000 + f"2,{word}\n").encode(encoding)
    line = 1 if encoding.startswith("utf") else 3002
    with pytest.raises(InputError, match=rf"a.csv, line {line}: .*--encoding.*cp1252.*cp932.*utf-16"):
        read(tmp_path, "a.csv", content)
    assert read(tmp_path, "a.csv", content, encoding=encoding).texts[-1] == word


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'id,text\n1,"two\nlines"\n2,apple,pear\n3,plum\n', "a.csv, line 4: 3 fields"),
        ("a.csv", "id,year,text\n1,2020,apple\n2,pear\n", "a.csv, line 3: 2 fields"),
        ("a.csv", "id,text\n1,2020,apple\n2,2021,pear\n", "a.csv, line 2: 3 fields"),
        ("a.csv", "key,answer\n1,2020,apple\n2,2021,pear\n", "a.csv, line 2: 3 fields"),
        ("a.csv", 'id,text\n1,apple\n2,"pear\n3,plum\n', "a.csv, line 3: .*not closed"),
        ("a.csv", "id,text\n", "no documents"),
        ("a.csv", "", "no documents"),
        ("a.jsonl", '{"text": "apple"}\n{"text": "pe', "a.jsonl, line 2: not valid JSON"),
        ("a.json", '[\n{"text": "apple"},\n{"text": ', "a.json, line 3: not valid JSON"),
        ("a.txt.gz", gzip.compress(b"apple\n" * 9, mtime=0)[:-8], r"a.txt.gz, line \d+: the archive is truncated"),
        ("a.xlsx", b"PK\x03\x04", "a.xlsx is truncated"),
        ("a.parquet", b"PAR1", "a.parquet is truncated"),
        ("a.doc", b"", "are not read"),
    ],
)
def test_faults_name_their_file_and_line(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)


def test_an_overlong_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_DOCUMENT_CHARACTERS", 20)
    with pytest.raises(InputError, match="line 2: over the limit of 20"):
        read(tmp_path, "a.txt", "apple\n" + "pear " * 9)


def test_the_text_column_is_asked_for_and_then_remembered(tmp_path):
    content = "pro,con\ngood for the wages,bad for the prices\n"
    with pytest.raises(InputError, match="'pro', 'con' with --text-column"):
        read(tmp_path, "a.csv", content)
    with pytest.raises(InputError, match="no column 'cons'"):
        read(tmp_path, "a.csv", content, text_column="cons")
    lexicon = Lexicon.of(read(tmp_path, "a.csv", content, text_column="CON"))
    assert lexicon.read(tmp_path / "a.csv").texts == ["bad for the prices"]


def test_passages_keep_their_source(tmp_path):
    content = as_csv([["id", "text"], ["a", "Apples grow well. " * 3000], ["b", ""]])
    assert "--passage-words" in read(tmp_path, "a.csv", content).notes[-1]
    corpus = read(tmp_path, "a.csv", content, passage_words=3000)
    assert corpus.columns.to_dict("list") == {"id": list("aaab"), "passage": [0, 1, 2, 0]}
    assert corpus.counts.toarray().tolist() == [[1000, 1000]] * 3 + [[0, 0]]


@pytest.mark.parametrize("separator", ",;|")
def test_a_table_named_txt_is_a_table(tmp_path, separator):
    corpus = read(tmp_path, "a.txt", 'id,text\n007,apple pie\n008,"pear tart"\n009,plum\n'.replace(",", separator))
    assert corpus.texts == ["apple pie", "pear tart", "plum"]
    assert corpus.columns["id"].tolist() == ["007", "008", "009"]


@pytest.mark.parametrize("content", ["apple,pear\nplum,fig\nlime,date\n", "Apples, please\nPears, 2\nPlums, 3\n"])
def test_lines_with_commas_stay_lines(tmp_path, content):
    corpus = read(tmp_path, "a.txt", content)
    assert corpus.texts == content.splitlines()
    assert "Each line is a document" in corpus.notes[0]


def test_a_vocabulary_for_texts_is_not_ignored_in_silence(tmp_path):
    assert "--vocabulary was not used" in read(tmp_path, "a.csv", "text\napple\n", vocabulary="words.txt").notes[1]


@pytest.mark.parametrize("options", [{}, {"text_column": "post.body"}])
def test_text_inside_json_objects_is_found(tmp_path, options):
    text = "apples and pears are ripe in the orchard"
    records = [{"id": "007", "lang": "en", "post": {"body": text, "by": {"age": 3}}}, {"id": "008", "lang": "en"}]
    corpus = read(tmp_path, "a.json", json.dumps(records), **options)
    assert corpus.texts == [text, ""]
    assert list(corpus.columns) == ["id", "lang", "post.by.age"]
