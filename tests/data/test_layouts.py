"""Tables of text as people save them: each is read rightly, or refused with the option that reads it rightly."""

import csv
import json
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from torchtopics import Corpus, InputError
from torchtopics.data import Lexicon, prepare
from torchtopics.formats import grids
from torchtopics.formats.writing import write_table


def test_the_layout_is_one_line_and_a_store_keeps_it(here):
    here.write("a.csv", ["Survey", "", "key;answer", *(f"{i};{text}" for i, text in enumerate(here.texts))])
    corpus = here.read("a.csv", id_column="key")
    line = "Layout: format csv, separator ';', first line 3, header, text column 'answer', id column 'key'."
    assert str(corpus.layout) == corpus.notes[0] == line
    assert json.loads(json.dumps(corpus.layout.options()))["separator"] == ";"
    stored = prepare("a.csv", "store", id_column="key")
    assert (stored.layout, stored.summary(), stored.notes) == (corpus.layout, corpus.summary(), corpus.notes)
    assert "Skipped (above the table): line 1 'Survey'" in str(stored.summary())


def test_a_store_of_passages_opens_with_its_own_layout(here):
    stored = prepare(here.write("a.txt", here.texts), "store", passage_words=10)
    assert len(Corpus.read("store", **stored.layout.options())) == len(stored) > 60


@pytest.mark.parametrize(
    ("head", "row", "first_texts"),
    [
        (["channel,comment", "text,ok thanks"], "email,{text}", ["ok thanks"]),
        (["who,why", "", "ann,Fine"], "bob,{text}", ["Fine"]),
        (["Comment", '""', "nothing"], "{text}", ["", "nothing"]),
        (["Your view", "", "nothing"], "{text}", ["nothing"]),
        (["Survey 2024", "", "Comment"], "{text}", []),
        (["What did you and the others talk about?"], "{text}", []),
        (["Timestamp,Please tell us what you talked about"], "2024/01/02 10:{i},{text}", []),
        (["0"], "{text}", []),
        ([",0"], "{i},{text}", []),
        (["0,1"], "{i},{text}", []),
        (["# Source: panel", "answer"], "{text}", []),
        (["n,score,said", ",-,"], "{i},7,{text}", []),
        (["Exported,2024-01-02", "Source,panel", "", "n,said"], "{i},{text}", []),
        (["# made by a script", "n,said"], "{i},{text}", []),
        (["Person,,Survey,", "n,age,wave,said"], "{i},30,2,{text}", []),
        (["n,weight,said", ",kg,"], "{i},70,{text}", []),
        (["ResponseId,Q1", "Response ID,What did you discuss?"], "R_{i},{text}", []),
        (["V1,V2,Q1", "Status,Finished,Tell us what you discussed"], "0,1,{text}", []),
        (["Respondent ID,Your view", ",Open-Ended Response"], "{i},{text}", []),
        (["n, said"], '{i}, "{text}"', []),
        (["'n','said'"], "'{i}','{text}'", []),
        (['"n" "said"'], '"{i}" 5 "{text}"', []),
        (["n\tsaid"], "r{i}\t5\t{text}", []),
        (["score;said"], "{i},5;{text}", []),
        ([], "{i},{text}", []),
        ([], "doc{i}\tX\t{text}", []),
    ],
)
def test_tops_of_tables(here, head, row, first_texts):
    rows = [row.format(i=i, text=text) for i, text in enumerate(here.texts)]
    assert here.read(here.write("a.csv", head + rows)).texts == first_texts + here.texts


def test_qualtrics_has_three_header_rows(here):
    ids = '"{""ImportId"":""_recordId""}","{""ImportId"":""QID1""}"'
    head = ["ResponseId,Q1", "Response ID,What did you discuss?", ids]
    corpus = here.read(here.write("a.csv", head + [f"R_{i},{text}" for i, text in enumerate(here.texts)]))
    assert (corpus.texts, corpus.text_column, corpus.layout.header_rows) == (here.texts, "Q1", 3)
    assert [name[:6] for name in here.skipped(corpus)] == ["line 2", "line 3"]


def test_a_first_row_that_may_be_data_is_asked_about(here):
    texts = ["Fine", *here.texts]
    here.write("a.csv", [f"{'ab'[i % 2]},{text}" for i, text in enumerate(texts)])
    corpus = here.follow("a.csv", "may have no header", "--no-header")
    assert (corpus.texts, list(corpus.columns)) == (texts, ["id", "column 1"])
    assert here.follow("a.csv", "may have no header", "--header").texts == here.texts
    assert here.read("a.csv", header=False, text_column="2").texts == texts
    assert here.follow(here.write("b.csv", here.texts), "may have no header", "--no-header").texts == here.texts


def test_one_column_keeps_its_commas(here):
    texts = [text.replace(" and", ", and", 1) for text in here.texts]
    assert here.read(here.write("a.csv", ["Views", *texts])).texts == texts
    assert here.follow(here.write("b.csv", texts), "header", "--no-header").texts == texts


def test_two_separators_that_fit_are_asked_about(here):
    here.write("a.csv", ["n;a,text", *(f"{i};b,{text}" for i, text in enumerate(here.texts))])
    assert here.follow("a.csv", "two ways", "--separator", ",").texts == here.texts


def test_separators_inside_long_fields_do_not_count(here):
    texts = ["\n".join(f"\t{word};" for word in text.split()) for text in here.texts]
    pd.DataFrame({"n": range(60), "code": texts}).to_csv("a.csv", index=False)
    assert here.read("a.csv").texts == texts


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_documents_of_thousands_of_lines(here, name):
    texts = [f"{text}, and then\n" * 2500 for text in here.texts[:4]]
    pd.DataFrame({"speech": texts, "speaker": list("abcd")}).to_csv(name, index=False)
    corpus = here.read(name)
    assert (corpus.texts, corpus.layout.separator) == (texts, ",")


def test_labels_are_not_taken_for_the_text(here):
    here.write("a.csv", ["name,town,said", *(f"R_{i},{('Oslo', 'Rome')[i % 2]}," for i in range(60))])
    with pytest.raises(InputError, match="No column holds text"):
        Corpus.read("a.csv")


@pytest.mark.parametrize("first", [9, 2400])
def test_stray_quotes_swallow_no_rows(here, first):
    texts = here.texts * 50
    texts[first], texts[first + 10] = '"' + texts[first], texts[first + 10] + '"'
    rows = ["id\ttext", *(f"{i}\t{text}" for i, text in enumerate(texts))]
    here.write("a.tsv", rows)
    here.write("a.csv", [row.replace("\t", ",") for row in rows])
    for name in ("a.tsv", "a.csv"):
        is_plain = (name, first) == ("a.tsv", 9)
        corpus = here.read(name) if is_plain else here.follow(name, f"line {first + 2}:", "--quote", "none")
        assert corpus.texts == texts


def test_stray_quotes_beside_names_of_any_shape(here):
    texts = [*here.texts[:9], '"' + here.texts[9], *here.texts[10:19], here.texts[19] + '"', *here.texts[20:]]
    rows = [f"{('New York', 'Oslo')[i % 2]}\t{text}" for i, text in enumerate(texts)]
    assert here.read(here.write("a.tsv", ["town\tsaid", *rows])).texts == texts


@pytest.mark.parametrize("gap", [",", ", "])
def test_unquoted_commas_do_not_make_a_table_one_column(here, gap):
    rows = [f"{i}{gap}{text}" + ", and more" * (i % 7) for i, text in enumerate(here.texts)]
    with pytest.raises(InputError, match="line 3: 3 fields"):
        Corpus.read(here.write("a.csv", [f"id{gap}text", *rows]))


def test_quotes_as_spark_and_weka_write_them(here):
    texts = ['She said "no, thanks" to the tea', "It's cold, and wet", *here.texts]
    frame = pd.DataFrame({"n": range(62), "said": texts})
    frame.to_csv("spark.csv", index=False, doublequote=False, escapechar="\\", quoting=csv.QUOTE_NONNUMERIC)
    frame.to_csv("single.csv", index=False, quotechar="'")
    for name, quote in {"spark.csv": "backslash", "single.csv": "single"}.items():
        corpus = here.read(name)
        assert (corpus.texts, corpus.layout.quote) == (texts, quote)
    with pytest.raises(InputError, match="quoted with apostrophes"):
        Corpus.read(here.write("bad.csv", ["id,text", "1,'It's cold, and wet'", "2,'dry'", "3,'hot'"]))


def test_a_repeated_question_is_not_the_text(here):
    question = "Please tell us in your own words " + "what you and the others talked about at the meeting " * 9
    pd.DataFrame({"question": question, "answer": here.texts}).to_csv("a.csv", index=False)
    assert here.read("a.csv").texts == here.texts
    answers = [" ".join(text.split()[4::9][:2]) for text in here.texts]
    pd.DataFrame({"question": question, "said": answers}).to_csv("b.csv", index=False)
    with pytest.raises(InputError, match="'said' with --text-column"):
        Corpus.read("b.csv")
    assert here.read("b.csv", text_column="said").texts == answers


def test_every_row_is_a_document_or_is_named(here, monkeypatch):
    monkeypatch.setattr(grids, "BATCH_DOCUMENTS", 7)
    rows = [f"{i},{text}" for i, text in enumerate(here.texts)]
    here.write("a.csv", ["n,said", *rows[:30], "", "n,said", *rows[30:], "Total,1770", '"",""'])
    corpus = here.read("a.csv")
    assert corpus.texts == here.texts
    assert {reason: names for reason, _, names in corpus.summary().skipped} == {
        "blank": ["line 32", "line 65"],
        "the header again": ["line 33"],
        "totals": ["line 64"],
    }


def test_a_hidden_sheet_is_not_read(here):
    with pd.ExcelWriter("a.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"text": here.texts}).to_excel(book, sheet_name="Answers", index=False)
        pd.DataFrame({"text": [f"Office number {i}" for i in range(200)]}).to_excel(book, sheet_name="Lists")
        book.sheets["Lists"].sheet_state = "hidden"
    corpus = here.read("a.xlsx")
    assert (corpus.texts, corpus.layout.sheet, here.skipped(corpus)) == (here.texts, "Answers", ["sheet 'Lists'"])
    assert len(Corpus.read("a.xlsx", sheet="Lists", max_df=1.0)) == 200


def test_merged_cells_are_filled(here):
    book = openpyxl.Workbook()
    rows = [["Spring survey"], ["team", "site", "said"], *([None, None, text] for text in here.texts)]
    rows[2][:2], rows[32][0] = ["red", "north"], "blue"
    for row in rows:
        book.active.append(row)
    for area in ("A1:C1", "A3:A32", "B3:B32", "A33:B62"):
        book.active.merge_cells(area)
    book.save("a.xlsx")
    corpus = here.read("a.xlsx")
    assert corpus.texts == here.texts
    assert corpus.columns[["team", "site"]].to_numpy().tolist() == [["red", "north"]] * 30 + [["blue", "blue"]] * 30


def test_parquet_columns_stay_whole_to_the_output(here):
    users = [{"key": 2**60 + i if i else None, "town": "x"} for i in range(60)]
    view = pa.string_view() if pa.cpp_version_info.major >= 21 else pa.string()  # an older one writes no views
    columns = {"text": pa.array(here.texts, view), "tag": pa.array(["t"] * 60, view), "user": users}
    table = pa.table(columns | {"when": [pd.Timestamp("1500-01-01")] * 60})
    parquet.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True)
    for corpus in (here.read("a.parquet"), prepare("a.parquet", "store"), Corpus.read(table)):
        row = corpus[[5, 1]].columns.iloc[0]
        assert (row["user"], row["when"].year, row["tag"]) == (users[5], 1500, "t")
        write_table("out.parquet", corpus.columns)
        assert parquet.read_table("out.parquet")["user"].to_pylist() == users


def test_text_inside_a_struct_and_arrow_files(here):
    table = pa.table({"n": range(60), "post": [{"body": text, "likes": 3} for text in here.texts]})
    feather.write_feather(table, "a.feather")
    with pa.ipc.new_stream("b.arrow", table.schema) as stream:
        stream.write_table(table)
    for name in ("a.feather", "b.arrow"):
        corpus = here.read(name)
        assert (corpus.texts, corpus.text_column) == (here.texts, "post.body")


def test_json_rows_without_names(here):
    pd.DataFrame({"group": "a", "said": here.texts}).to_json("a.json", orient="values")
    assert here.read("a.json").texts == here.texts


@pytest.mark.parametrize(
    "line", ["doc{i} sport {text}", "{i} __unknown__ {text}", "doc{i}\tX\t{text}", "{i},{text}", "__label__a {text}"]
)
def test_names_and_labels_before_the_text_are_columns(here, line):
    here.write("a.txt", [line.format(i=i, text=text) for i, text in enumerate(here.texts)])
    assert here.read("a.txt").texts == here.texts


@pytest.mark.parametrize("line", ["{i}. {text}", "\t{text}", "<p>{text}</p>", "[{i}] {text}", "Well, {text}"])
def test_lines_stay_lines(here, line):
    lines = [line.format(i=i, text=text) for i, text in enumerate(here.texts)]
    assert here.read(here.write("a.txt", lines)).texts == lines


@pytest.mark.parametrize("name", ["a.sgm", "a.txt", "d/a.txt"])
def test_markup_with_many_documents(here, name):
    story = '<REUTERS NEWID="{}">\n<DATE>26-FEB-1987</DATE>\n<TEXT>\n<BODY>{} &amp; more</BODY></TEXT>\n</REUTERS>'
    here.write(name, ['<!DOCTYPE lewis SYSTEM "lewis.dtd">', *map(story.format, range(60), here.texts)])
    corpus = here.follow(name.split("/")[0], "SGML", "--document-tag", "REUTERS")
    assert corpus.texts == [f"{text} & more" for text in here.texts]
    assert corpus.columns.loc[7, ["newid", "date"]].tolist() == ["7", "26-FEB-1987"]


def test_xml_with_text_directly_in_its_elements(here):
    posts = [f'<post id="p{i}">{text}</post>' for i, text in enumerate(here.texts)]
    corpus = here.follow(here.write("a.xml", ["<posts>", *posts, "</posts>"]), "XML", "--document-tag", "post")
    assert (corpus.texts, corpus.ids[3]) == (here.texts, "p3")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.RData", b"\x1f\x8b\x08", "R data.*write.csv"),
        ("a.dat", b"RDX3\nX\n", "R data"),
        ("a.mallet", b"\xac\xed\x00\x05", "MALLET"),
        ("a.csv", b"PK\x03\x04", "not text, but a .zip or .xlsx"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.jsonl", b'{"a":' * 100_000, "line 1: the JSON is nested too deeply"),
        ("a.csv.zst", b"\x28\xb5\x2f\xfd\x00", "truncated"),
        ("a.zip", b"PK\x03\x04", "truncated"),
        ("a.pdf", b"%PDF-", "damaged"),
        ("a.docx", b"PK", "damaged"),
        ("a.h5ad", b"\x89HDF", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_real_cause(here, name, content, cause):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        Corpus.read(name)


def test_deep_values_beside_the_text_become_text(here):
    deep = "[" * 100 + "1" + "]" * 100
    here.write("a.jsonl", [f'{{"text": "{text}", "deep": {deep}}}' for text in here.texts])
    assert prepare("a.jsonl", "store").columns["deep"][0] == deep


def test_a_model_knows_its_header(here):
    here.write("a.csv", ["Tell us what you talked about", *here.texts])
    lexicon = Lexicon.of(Corpus.read("a.csv", header=True))
    assert lexicon.read("a.csv").texts == here.texts


@pytest.mark.parametrize("options", [{"header": 0}, {"quote": "'"}, {"separator": ""}, {"first_index": 2}])
def test_bad_read_options_are_named(here, options):
    with pytest.raises(InputError, match=next(iter(options))[:7]):
        Corpus.read("a.csv", **options)


@pytest.mark.parametrize("first", ["Fine", "Great service", "Lovely staff!", "Too slow.", "Parking", "the soil"])
def test_a_short_first_text_is_not_lost_as_a_header(here, first):
    texts = [first, *here.texts, "Parking"]
    assert here.follow(here.write("a.csv", texts), "may have no header", "--no-header").texts == texts


@pytest.mark.parametrize(
    ("first", "is_noted"),
    [("Cheap parking", True), ("Meinung", True), ("ann,Parking", True), ("Customer feedback", False), ("Q1", False)],
)
def test_a_header_that_nothing_shows_to_be_one_is_noted(here, first, is_noted):
    rows = map(",".join, zip(here.barcodes, here.texts, strict=True)) if "," in first else here.texts
    corpus = here.read(here.write("a.csv", [first, *rows]))
    assert corpus.texts == here.texts
    assert any("Line 1 was taken for the header" in note and "--no-header" in note for note in corpus.notes) == is_noted


@pytest.mark.parametrize("row", ["{}", "7,{}"])
@pytest.mark.parametrize(
    ("above", "below"),
    [
        (["```csv"], ["```"]),
        (["```"], ["```", ""]),
        ([], ["```"]),
        (["Here is the file, as you asked:", "", "```"], ["```", "", "Let me know, if you need more, or fewer."]),
    ],
)
def test_markdown_fences_are_not_rows(here, row, above, below):
    texts = [*here.texts, "Run\n```\nmake\n```\nfirst"]
    rows = [row.replace("7", "n").format("answer"), *map(row.format, here.texts), row.format(f'"{texts[-1]}"')]
    corpus = here.read(here.write("a.csv", above + rows + below))
    assert corpus.texts == texts
    assert len(here.skipped(corpus)) == len(above + below)
