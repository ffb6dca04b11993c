"""Rules that need more than one word of context. Each keeps the text's length, so positions stay valid."""

import re

# A tag has no attributes or at least one `=`, which spares comparisons such as `a <b and c> d`.
_TAG = re.compile(
    r"""<(?: (script|style)\b[^<>]*> (?:[^<]++|<(?!/?\1))*+ </\1>
           | !--(?:(?!<!--).)*?-->
           | [!?](?:doctype|xml)[^<>]*>
           | /?[a-z][a-z0-9:-]*+ (?:\s[^<>=]*+=[^<>]*+|\s*+/?)> )""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_MAIL_HEADERS = re.compile(r"(?:[A-Za-z][\w.-]{0,60}:.*+\n(?:[ \t]++\S.*+\n)*+){2,}+")
_SUBJECT = re.compile(r"^Subject:(.*)", re.MULTILINE)
# Patterns that start with one fixed, rare character are searched for several times as fast as their union.
_ATTRIBUTIONS = {":": re.compile(r":(?:(?<=writes:)|(?<=wrote:))"), "<": re.compile(r"<(?<=In article <).*")}
_PRONOUNS = [(word[0], re.compile(rf"{word}\b(?<!\w{word})")) for word in ("US", "WHO", "IT")]
_CAPITALS_BEFORE = re.compile(r"\b[A-Z]{2,} \Z")
_CAPITALS_AFTER = re.compile(r"(?:'S)? [A-Z]{2,}(?![\w-])")
_LINE_ENDS = {
    hyphen: re.compile(rf"{hyphen}(?<=[^\W_]{hyphen})[ \t]*+(?:\r\n?|\n)\f?[ \t]*+(?=[^\W_])")
    for hyphen in "-\u2010\u00ad"
}

SOFT_HYPHEN = "\u00ad"
BROKEN = "\u2027"  # marks a hyphen that may or may not belong to its word


def mask(text: str) -> str:
    """Blank out HTML and a mail's envelope."""
    if headers := _MAIL_HEADERS.match(text):
        text = _mask_mail(text, headers)
    if "<" in text:
        text = mask_tags(text)
    return text


def lower_pronouns(text: str) -> str:
    """US, WHO and IT are acronyms, unless they are only shouted."""
    for letter, pronoun in _PRONOUNS:
        if letter in text:
            text = pronoun.sub(_lower_if_shouted, text)
    return text


def join_lines(text: str) -> str:
    """Close up the words that a hyphen breaks at a line's end. Soft hyphens, which the rules drop, fill the gap."""
    if "\n" in text or "\r" in text:
        for hyphen, line_end in _LINE_ENDS.items():
            if hyphen in text:
                text = line_end.sub(_closed_up, text)
    return text


def mask_tags(text: str) -> str:
    start, end = text.find("<"), text.rfind(">") + 1  # a pattern takes far longer to pass over the rest
    if not 0 <= start < end:
        return text
    masked, n_tags = _TAG.subn(lambda tag: " " * len(tag[0]), text[start:end])
    return f"{text[:start]}{masked}{text[end:]}" if n_tags else text


def _mask_mail(text: str, headers: re.Match[str]) -> str:
    """Keep the subject and the body, less the lines that introduce a quotation."""
    subject = _SUBJECT.search(headers[0])
    if subject is None or "From:" not in headers[0]:
        return text
    text = subject[1].rjust(subject.end()).ljust(headers.end()) + text[headers.end() :]
    for mark, attribution in _ATTRIBUTIONS.items():
        if (first := text.find(mark)) < 0:
            continue
        parts, done, last = [], 0, text.find("\n", text.rfind(mark))
        for found in attribution.finditer(text, first, last if last >= 0 else len(text)):
            start = max(done, text.rfind("\n", done, found.start()))
            if found.end() - start <= 200:  # a longer line is a paragraph
                parts += [text[done:start], " " * (found.end() - start)]
                done = found.end()
        text = "".join([*parts, text[done:]])
    return text


def _lower_if_shouted(word: re.Match[str]) -> str:
    text, start = word.string, word.start()
    shouted = _CAPITALS_AFTER.match(text, word.end()) or _CAPITALS_BEFORE.search(text, max(0, start - 20), start)
    return word[0].lower() if shouted else word[0]


def _closed_up(gap: re.Match[str]) -> str:
    """The hyphen of `EU-` and `Kommission`, or of `covid-` and `19`, is the word's own."""
    hyphen, before, after = gap[0][0], gap.string[gap.start() - 1], gap.string[gap.end() : gap.end() + 2]
    same_case = after.isupper() if before.isupper() else not after[0].isupper()
    if hyphen != SOFT_HYPHEN and (before + after[0]).isalpha() and same_case:
        hyphen = BROKEN
    return hyphen.ljust(len(gap[0]), SOFT_HYPHEN)
