"""Folders, lists, patterns, archives and pipes: every file is read, or is named as skipped."""

import gzip
import io
import os
import sys
import threading
import zipfile
from email.message import EmailMessage
from pathlib import Path
from types import SimpleNamespace

import docx
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure

from torchtopics import Corpus, InputError
from torchtopics.data import prepare
from torchtopics.formats import documents


def frame(here):
    return pd.DataFrame({"id": [f"{i:03}" for i in range(60)], "said": here.texts})


def test_standard_input_and_pipes_lose_nothing(here, monkeypatch):
    lines = "".join(f"{text}\n" for text in here.texts * 20).encode()
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_bytes, args=[lines])
    writer.start()
    assert list(prepare("pipe", "store").texts) == here.texts * 20
    writer.join()
    sheet, table = io.BytesIO(), frame(here).to_csv(index=False).encode()
    frame(here).to_excel(sheet, index=False)
    for content in (table, gzip.compress(table), frame(here).to_parquet(), sheet.getvalue()):
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(content)))
        assert Corpus.read("-").texts == here.texts
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(table + b"1,2,3\n")))
    with pytest.raises(InputError, match=r"^standard input, line 62"):
        Corpus.read("-")


def test_several_files_by_list_pattern_or_folder(here):
    Path("d").mkdir()
    for part in range(12):
        frame(here)[5 * part : 5 * part + 5].to_csv(f"d/news{part}.csv", index=False)
    here.write("d/news12.csv", ["id,said"])
    for source in ("d", "d/*.csv", [f"d/news{part}.csv" for part in range(13)]):
        corpus = here.read(source)
        assert (corpus.texts, corpus.ids.tolist()) == (here.texts, frame(here)["id"].tolist())
        assert here.skipped(corpus) == ["news12.csv"]
    assert prepare(["d/news?.csv", "d/news1?.csv"], "store").fingerprint() == corpus.fingerprint()
    frame(here).rename(columns={"said": "SAID"}).to_json("more.jsonl", orient="records", lines=True)
    assert here.read(["d", "more.jsonl"]).texts == here.texts * 2
    with pytest.raises(InputError, match=r"other\.csv has no column"):
        Corpus.read(["d", here.write("other.csv", ["id,text", "1,apple"])])


def test_tables_that_are_not_plainly_parts_are_asked_about(here):
    Path("d").mkdir()
    frame(here)[:30].to_csv("d/april.csv", index=False)
    frame(here)[30:].to_csv("d/may.csv", index=False)
    assert here.follow("d", r"april\.csv", "--format", "csv").texts == here.texts


@pytest.mark.parametrize("end", [".snappy.parquet", ".json", ".csv", ".txt", ""])
def test_parts_as_spark_writes_them(here, end):
    here.write("d/_SUCCESS", [])
    for part in range(3):
        name, rows = f"d/part-0000{part}-9f3c2a1e-77aa-c000{end}", frame(here)[20 * part : 20 * part + 20]
        if end.endswith("parquet"):
            rows.to_parquet(name)
        elif end == ".json":
            rows.to_json(name, orient="records", lines=True)
        else:
            rows.to_csv(name, index=False, header=False, columns=None if end == ".csv" else ["said"])
    for corpus in (here.read("d"), here.read("d/*")):
        assert (corpus.texts, here.skipped(corpus)) == (here.texts, ["_SUCCESS"])


def test_a_codebook_beside_a_table(here):
    here.write("d/codebook.pdf", ["%PDF-"] * 9000)
    frame(here).to_csv("d/answers.csv", index=False)
    corpus = here.read("d")
    assert (corpus.texts, here.skipped(corpus)) == (here.texts, ["codebook.pdf"])


def test_partitions_become_columns(here):
    frame(here).assign(town=["New York"] * 30 + ["Oslo"] * 30).to_parquet("d.parquet", partition_cols=["town"])
    corpus = here.read("d.parquet")
    assert (corpus.texts, corpus.columns["town"].tolist()) == (here.texts, ["New York"] * 30 + ["Oslo"] * 30)


def test_a_text_file_beside_its_labels(here):
    here.write("d/labels.txt", [i % 3 for i in range(60)])
    here.write("d/posts.txt", here.texts)
    corpus = here.read("d")
    assert (corpus.texts, here.skipped(corpus)) == (here.texts, ["labels.txt"])


def test_a_few_files_of_many_lines(here):
    names = [here.write("d/neg.txt", here.texts[:30]), here.write("d/pos.txt", here.texts[30:])]
    assert here.follow("d", r"neg\.txt", "--format", "lines").texts == here.read(names).texts == here.texts
    assert here.follow("d", r"neg\.txt", "--format", "files").ids.tolist() == ["neg.txt", "pos.txt"]
    assert set(here.read("d", passage_words=50).ids) == {"neg.txt", "pos.txt"}


def test_a_folder_of_documents_accounts_for_every_file(here):
    for i, text in enumerate(here.texts):
        here.write(f"{'d' if i % 3 else 'elsewhere'}/class{i % 3}/{i:02}.txt", [text, text])
    for name in ("README.TXT", "class1/LICENSE", "class1/.DS_Store", "class2/\x1b[31m.png"):
        here.write(f"d/{name}", ["These notes were gathered in spring."])
    here.write("d/class2/readme-driven-design.txt", ["An essay about software"])
    for link, target in {"class0": "../elsewhere/class0", "loop": ".", "again": "class1", "gone.txt": "no"}.items():
        Path("d", link).symlink_to(target)
    corpus = here.read("d")
    assert corpus.columns["folder"].value_counts().to_dict() == {"class0": 20, "class1": 20, "class2": 21}
    assert sorted(here.skipped(corpus)) == [
        *("README.TXT", "again", "class1/.DS_Store", "class1/LICENSE", "class2/\\x1b[31m.png", "gone.txt", "loop")
    ]
    assert here.read("d/class[12]/*.txt").ids.tolist()[:2] == ["class1/01.txt", "class1/04.txt"]


def test_archives(here):
    table = frame(here).to_csv(index=False)
    with pa.output_stream("a.csv.zst", compression="zstd") as file:
        file.write(table.encode())
    with zipfile.ZipFile("one.zip", "w") as archive:
        archive.writestr("export/a.csv", table)
        archive.writestr("__MACOSX/export/._a.csv", "x")
    with zipfile.ZipFile("many.zip", "w") as archive:
        for i, text in enumerate(here.texts):
            archive.writestr(f"notes/{i:02}.txt", text)
    for name in ("a.csv.zst", "one.zip", "many.zip"):
        assert here.read(name).texts == list(prepare(name, f"store-{name}").texts) == here.texts
    assert Corpus.read("many.zip").ids[0] == "00.txt"
    with zipfile.ZipFile("bad.zip", "w") as archive:
        archive.writestr("a.csv", table + "1,2,3\n")
    with pytest.raises(InputError, match=r"^bad\.zip, line 62"):
        Corpus.read("bad.zip")


def test_mail_is_decoded(here):
    box = []
    for i, text in enumerate(here.texts):
        mail = EmailMessage()
        mail["From"], mail["Subject"], mail["X-Mailer"] = "Ann Smith <a@example.org>", "Größe", "Postbox"
        mail.set_content(f"{text} café", cte=("base64", "quoted-printable")[i % 2], charset=("utf-8", "latin-1")[i % 2])
        if i == 7:
            mail.add_attachment(b"zebra", maintype="image", subtype="png", filename="a.png")
        here.write(f"d/{i}.eml", [mail])
        box += ["From a@example.org Mon Jan  1 10:00:00 2024", mail]
    for corpus in (here.read("d", max_df=1.0), here.read(here.write("a.mbox", box), max_df=1.0)):
        assert len(corpus) == 60
        assert corpus.counts[:, corpus.vocabulary.index("café")].sum() == 60
        assert "Subject: Größe" in corpus.texts[0]
        assert not {"ann", "postbox", "zebra"} & set(corpus.vocabulary)
        assert here.skipped(corpus)[0].startswith("a.png in ")


def test_mail_that_names_no_charset(here):
    here.write("a.eml", ["From: Zoë <z@example.org>", "Subject: tea", "", "café"])
    assert Corpus.read("a.eml").texts == ["From: Zoë <z@example.org>\nSubject: tea\n\ncafé\n"]


def test_pdf_and_word_documents(here, monkeypatch):
    here.write("d/c.txt", ["plain words"])
    page, letter = Figure(), docx.Document()
    page.savefig("d/scan.pdf")
    page.text(0.1, 0.5, "garden soil")
    page.savefig("d/a.pdf")
    letter.add_paragraph("engine brake")
    letter.add_table(1, 1).cell(0, 0).text = "oven"
    letter.save("d/b.docx")
    corpus = here.read("d")
    assert [text.split() for text in corpus.texts] == [
        ["garden", "soil"],
        ["engine", "brake", "oven"],
        ["plain", "words"],
    ]
    assert here.skipped(corpus) == ["scan.pdf"]
    monkeypatch.setitem(documents._LIBRARIES, ".pdf", "not_installed")
    assert "torchtopics[documents]" in str(Corpus.read("d").summary())
    with pytest.raises(InputError, match=r"torchtopics\[documents\]"):
        Corpus.read("d/a.pdf")


@pytest.mark.parametrize(
    ("source", "cause"),
    [("", "path is empty"), ([], "no file"), ("*.csv", "matches no file"), ("a\x1b[2J", r"^a\\x1b\[2J does not exist")],
)
def test_a_path_that_leads_nowhere(here, source, cause):
    here.write("a.txt", here.texts)
    with pytest.raises(InputError, match=cause):
        Corpus.read(source)


def test_a_pattern_gives_documents_in_their_folders_order(here):
    for number in range(25):
        here.write(f"d/{'a/' * (number % 2)}{number}.txt", [f"some words of document{number}"])
    assert here.read("d/**/*.txt").ids.tolist() == here.read("d").ids.tolist()


def test_a_pdf_beside_its_text_is_not_read_twice(here):
    for name in "a.txt", "b.docx.txt", "c.txt":
        here.write(f"d/{name}", ["plain words"])
    for name in "a.pdf", "b.docx":
        here.write(f"d/{name}", ["never opened"])
    corpus = here.read("d")
    assert len(corpus) == 3
    assert [(one.reason, one.names) for one in corpus.skipped] == [("has a text copy", ["a.pdf", "b.docx"])]


def test_a_pattern_gives_parts_in_the_order_of_their_numbers(here):
    for number in 1, 2, 10:
        here.write(f"d/part{number}.txt", [f"words of part{number}"] * 3)
    assert [text.split()[-1] for text in here.read("d/*.txt").texts[::3]] == ["part1", "part2", "part10"]
