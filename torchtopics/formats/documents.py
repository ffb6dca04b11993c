"""Documents that are not rows of a table: text files, mail, PDF, Word, and the elements of SGML or XML."""

import email
import email.policy
import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from html.parser import HTMLParser
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

from torchtopics.errors import InputError
from torchtopics.formats.files import first_lines, opened, optional_module, plain_name, read_lines, seekable, suffix
from torchtopics.formats.layout import Account
from torchtopics.formats.options import MAX_DOCUMENT_CHARACTERS, ReadOptions

PLAIN_SUFFIXES = ("", ".txt", ".text")
WHOLE_SUFFIXES = (".eml", ".pdf", ".docx", ".html", ".htm")  # one of these is never a list of documents
_LIBRARIES = {".pdf": "pypdf", ".docx": "docx"}


def is_document(path: Path) -> bool:
    return is_plain(path) or suffix(path) in (*WHOLE_SUFFIXES, ".md", ".rst")


def is_plain(path: Path) -> bool:
    return suffix(path) in PLAIN_SUFFIXES or (suffix(path)[1:].isdigit() and ".tfevents." not in path.name)


def read_files(root: Path, paths: Sequence[Path], encoding: str, account: Account) -> Iterator[dict[str, Any]]:
    """A record for each file, named by its place under `root`."""
    has_subfolders = any(path.parent != root for path in paths)
    missing = {end for end, library in _LIBRARIES.items() if find_spec(library) is None}
    can_skip = any(suffix(path) not in missing for path in paths)
    for path in paths:
        name = path.relative_to(root)
        if can_skip and suffix(path) in missing:
            account.skip(name.as_posix(), 'needs pip install "torchtopics[documents]"')
            continue
        text = _text_of(path, name.as_posix(), encoding, account)
        if suffix(path) == ".pdf" and not text.strip():
            if len(paths) == 1:
                raise InputError(f"{path} holds no text, only images. Run it through OCR first.")
            account.skip(name.as_posix(), "a PDF with no text, which needs OCR")
            continue
        record = {"id": plain_name(name).as_posix(), "text": text}
        yield record | {"folder": "/".join(name.parts[:-1])} if has_subfolders else record


def read_mailbox(path: Path, encoding: str, account: Account) -> Iterator[dict[str, Any]]:
    """The messages of an mbox file, each of which follows a line that starts with "From "."""
    lines: list[bytes] = []
    with opened(path) as file:
        for number, line in enumerate(chain(file, [b"From "])):
            if not line.startswith(b"From "):
                lines.append(line[1:] if line.startswith(b">From ") else line)
            elif lines:
                yield {"text": _mail(b"".join(lines), f"the mail above line {number + 1}", encoding, account)}
                lines = []


def read_markup(path: Path, options: ReadOptions, account: Account) -> Iterator[dict[str, Any]]:
    """A record for each element named `document_tag`, with a column for each attribute and each tag inside it."""
    if options.document_tag is None:
        start = "".join(first_lines(path, options.encoding))[:1_000_000]
        tags = Counter(re.findall(r"<([A-Za-z][\w:.-]*)[\s/>]", start))
        tag = next((tag for tag, count in tags.items() if count > 1), "NAME")
        raise InputError(
            f"{path} is SGML or XML markup, in which a line is not a document. Name the element that holds one, as in "
            f"--document-tag {tag}. Or pass --format files to read a file as one document, or --format lines."
        )
    account.settle(document_tag=options.document_tag)
    parser = _Elements(options.document_tag.strip("<>").lower())
    for line in read_lines(path, options.encoding):
        parser.feed(line)
        yield from parser.records
        parser.records.clear()
    if parser.open_tags:
        raise InputError(f"{path}: the last <{options.document_tag}> is not closed. Is the file cut short?")


class _Elements(HTMLParser):
    """SGML is seldom well-formed XML, and this parser forgives it."""

    def __init__(self, tag: str) -> None:
        super().__init__()
        self.tag = tag
        self.records: list[dict[str, str]] = []
        self.open_tags: list[str] = []
        self._texts: dict[str, list[str]] = defaultdict(list)
        self._has_own_text = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == self.tag:
            self.handle_endtag(tag)
            self._texts.update({name: [value or ""] for name, value in attrs})
        if (tag == self.tag or self.open_tags) and tag not in self.open_tags:
            self.handle_data(" ")
            self.open_tags.append(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag not in self.open_tags:
            return
        self.handle_data(" ")
        del self.open_tags[self.open_tags.index(tag) :]
        if not self.open_tags:
            record = {name: "".join(parts).strip() for name, parts in self._texts.items()}
            whole = record.pop(tag, "")
            self.records.append({"text": whole} | record if self._has_own_text else record or {"text": ""})
            self._texts, self._has_own_text = defaultdict(list), False

    def handle_data(self, data: str) -> None:
        self._has_own_text |= len(self.open_tags) == 1 and bool(data.strip())
        for tag in self.open_tags:
            self._texts[tag].append(data)

    def unknown_decl(self, data: str) -> None:
        self.handle_data(html.unescape(data.removeprefix("CDATA[")))


def _text_of(path: Path, name: str, encoding: str, account: Account) -> str:
    if suffix(path) == ".eml":
        with opened(path) as file:
            return _mail(file.read(), name, encoding, account)
    parts, size = [], 0
    for part in _pages(path) if suffix(path) in _LIBRARIES else read_lines(path, encoding, 1):
        parts.append(part)
        if (size := size + len(part)) > MAX_DOCUMENT_CHARACTERS:
            raise InputError(f"{path} is over the limit of {MAX_DOCUMENT_CHARACTERS:,} characters. Split it.")
    return "".join(parts)


def _mail(content: bytes, name: str, encoding: str, account: Account) -> str:
    """The sender, the subject and the body, decoded. The word rules know mail by those two headers."""
    mail = email.message_from_bytes(content.removeprefix(b"\xef\xbb\xbf"), policy=email.policy.default)
    body: Any = mail.get_body(("plain", "html"))
    for attachment in mail.iter_attachments():
        account.skip(f"{attachment.get_filename() or attachment.get_content_type()} in {name}", "an attachment")
    if body is not None and body.get_content_charset("us-ascii") == "us-ascii":  # the default, and often untrue
        body.set_param("charset", encoding)
    try:
        text = body.get_content() if body is not None else ""
    except LookupError as error:
        raise InputError(
            f"{name} names a charset that is not known ({error}). Correct it, or remove the file."
        ) from error
    sender = next((" ".join(value.split()) for key, value in mail.raw_items() if key.lower() == "from"), "")
    sender = sender.encode(errors="surrogateescape").decode(errors="replace")
    subject = " ".join(mail.get("subject", "").split())
    return f"From: {sender}\nSubject: {subject}\n\n{text}" if mail.keys() else text


def _pages(path: Path) -> Iterator[str]:
    library = optional_module(_LIBRARIES[suffix(path)], "documents", path)
    with seekable(path) as file:
        try:
            if suffix(path) == ".pdf":
                yield from (page.extract_text() + "\n\n" for page in library.PdfReader(file).pages)
            else:  # these paragraphs include those in tables and text boxes
                paragraphs = library.Document(file).element.body.xpath(".//w:p")
                yield from (paragraph.text + "\n\n" for paragraph in paragraphs)
        except Exception as error:  # on a damaged file, both libraries raise errors of any type
            raise InputError(f"{path} is damaged or locked by a password ({error}). Save it again.") from error
