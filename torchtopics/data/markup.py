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
_ATTRIBUTION = re.compile(r" wr(?:ites|ote):|In article <")
_PRONOUN = re.compile(r"(?:US|WHO|IT)\b")
_CAPITALS_BEFORE = re.compile(r"\b[A-Z]{2,} \Z")
_CAPITALS_AFTER = re.compile(r"(?:'S)? [A-Z]{2,}(?![\w-])")


def mask(text: str) -> str:
    """Blank out HTML and a mail's envelope, and lower the pronouns that are only shouted."""
    if headers := _MAIL_HEADERS.match(text):
        text = _mask_mail(text, headers)
    if "<" in text:
        text = mask_tags(text)
    if "US" in text or "IT" in text or "WHO" in text:
        text = _PRONOUN.sub(_lower_if_shouted, text)
    return text


def mask_tags(text: str) -> str:
    return _TAG.sub(lambda tag: " " * len(tag[0]), text)


def _mask_mail(text: str, headers: re.Match[str]) -> str:
    """Keep the subject and the body, less the lines that introduce a quotation."""
    subject = _SUBJECT.search(headers[0])
    if subject is None or "From:" not in headers[0]:
        return text
    done = headers.end()
    parts = [subject[1].rjust(subject.end()).ljust(done)]
    while found := _ATTRIBUTION.search(text, done):
        start = max(done, text.rfind("\n", done, found.start()))
        end = found.end() if found[0].endswith(":") else text.find("\n", found.end())
        if not 0 <= end - start <= 200:  # a paragraph, not an attribution
            start = end = found.end()
        parts += [text[done:start], " " * (end - start)]
        done = end
    return "".join([*parts, text[done:]])


def _lower_if_shouted(word: re.Match[str]) -> str:
    text, start = word.string, word.start()
    shouted = _CAPITALS_AFTER.match(text, word.end()) or _CAPITALS_BEFORE.search(text, max(0, start - 20), start)
    return word[0].lower() if shouted else word[0]
