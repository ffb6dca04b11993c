"""The compiled loops of counting.

They apply the common cases of markup.py and cutting.py to ASCII, and leave all else to those modules, which define the
rules. Every buffer of bytes has `PADDING` at both ends. Conditions use `&` and `|`, as branches are slow to compile.
"""

from collections.abc import Iterable
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits

import numpy as np

from torchtopics.formats.compiling import Bytes, Floats, Int32s, Int64s, Kernel, eight, trailing_zeros

PADDING = 16
BETWEEN = 0x1C  # a space that no rule looks for, and that stands between texts
BREAK, FILLER = 0xFE, 0xFF  # bytes that UTF-8 lacks, for `markup.BROKEN` and for the soft hyphens after it
END = ord("\n")  # of a line, and of each chunk or word in a buffer of them

# The kinds of a byte, of a pair of bytes and of a text, as bits.
SPACE, EDGE, _INDENT, _UPPER, _LOWER, _DIGIT, _NOT_ASCII = (1 << bit for bit in range(7))
_JOINER, _SYMBOL, _HARD, _IN_NAME, _NOT_IN_ADDRESS, _IN_TAG, _MARK = (1 << bit for bit in range(7, 14))
_LETTER, _ALNUM = _UPPER | _LOWER, _UPPER | _LOWER | _DIGIT
_CASED, _DOMAIN = 1, 2
MAIL, DOUBTFUL, UNFINISHED = 1, 2, 4

_FORM_FEED, _CR, _BLANK = b"\f\r "
_HASH, _APOSTROPHE, _PLUS, _HYPHEN, _DOT, _SLASH, _COLON, _LESS, _EQUALS, _MORE, _AT = b"#'+-./:<=>@"


def _integers(*texts: bytes) -> tuple[int, ...]:
    return tuple(int.from_bytes(text, "little") for text in texts)


_FROM, _SUBJECT, _WRITES, _WROTE = _integers(b"From:", b"Subject:", b"writes", b"wrote")
_IN_ARTIC, _ARTICLE = _integers(b"In artic", b"article ")
_US, _IT, _WHO, _WW, _LAST_S, _SHOUTED_S = _integers(b"US", b"IT", b"WHO", b"ww", b"'s", b"'S")
_RARE_TAGS = _integers(b"!--", b"!do", b"!xm", b"?do", b"?xm", b"scr", b"sty")
_TWO, _THREE, _FIVE = (256**size - 1 for size in (2, 3, 5))  # masks for the first bytes of `eight`
_EIGHT_BANGS, _TOP_BITS = 0x2121212121212121, 0x8080808080808080 - 2**64
_SMALL = 0x202020  # the bits that make three letters lower case


def kinds_of_bytes(edges: str, symbols: str, joiners: str, hard: str) -> np.ndarray:
    """The table `kinds`. A chunk that has one of the `hard` characters is left to the full rules."""
    plain, alnum = "".join(map(chr, range(128))), ascii_letters + digits
    members = {
        SPACE: "".join(filter(str.isspace, plain)),
        EDGE: edges,
        _INDENT: " \t",
        _UPPER: ascii_uppercase,
        _LOWER: ascii_lowercase,
        _DIGIT: digits,
        _JOINER: joiners,
        _SYMBOL: symbols,
        _HARD: hard,
        _IN_NAME: alnum + "_.-",
        _NOT_IN_ADDRESS: "".join(set(plain) - set(alnum + "_.-@")),
        _IN_TAG: alnum + ":-",
        _MARK: ":<-UWI",
    }
    kinds = np.zeros(256, np.int32)
    for kind, characters in members.items():
        kinds[list(characters.encode("ascii", "ignore"))] |= kind
    kinds[128:] = _NOT_ASCII
    return kinds


def kinds_of_pairs(cased: Iterable[str], domains: Iterable[str]) -> np.ndarray:
    """The table `pairs`, which knows by two bytes the words that keep their capitals, and the endings of links."""
    pairs = np.zeros((256, 256), np.uint8)  # by the second byte and then the first
    for word in filter(str.isascii, filter(None, cased)):
        pairs[ord(word[1]) if word[1:] else slice(None), ord(word[0])] |= _CASED
    for domain in domains:
        pairs[ord(domain[1]), ord(domain[0])] |= _DOMAIN
    return pairs


@Kernel
def mask_headers(
    text: Bytes, starts: Int64s, ends: Int64s, n_texts: int, kinds: Int32s, marks: Int32s, ptr: Int64s, states: Bytes
) -> int:
    """Blank out the headers of each `MAIL` but for its subject.

    Text t gets `marks[ptr[t]:ptr[t + 1]]`, the places of the few bytes at which the later rules can apply.
    """
    n_marks = 0
    for row in range(n_texts):
        first, end = starts[row], ends[row]
        body, n_fields, subject, subject_end, has_sender = first, 0, 0, 0, False
        while body < end:
            is_field, place = kinds[text[body]] & _LETTER != 0, body
            while kinds[text[place]] & (_IN_NAME if is_field else _INDENT):
                place += 1
            is_named = is_field & (text[place] == _COLON) & (place - body <= 61)
            goes_on = (n_fields > 0) & (kinds[text[body]] & _INDENT != 0) & (kinds[text[place]] & SPACE == 0)
            while (is_named | goes_on) & (place < end) & (text[place] != END):
                place += 1
            if (text[place] != END) | (not (is_named | goes_on)):
                break
            if (subject == 0) & (eight(text, body) == _SUBJECT):
                subject, subject_end = body + 8, place
            has_sender |= eight(text, body) & _FIVE == _FROM
            body, n_fields = place + 1, n_fields + is_field
        if (n_fields > 1) & (subject > 0):
            states[row] = MAIL if has_sender else DOUBTFUL
            for place in range(first, body):
                text[place] = text[place] if (subject <= place) & (place < subject_end) else _BLANK
        for place in range(first, end):
            marks[n_marks] = place
            n_marks += kinds[text[place]] & _MARK != 0
        ptr[row + 1] = n_marks
    return 0


@Kernel
def mask_attributions(
    text: Bytes, starts: Int64s, ends: Int64s, n_texts: int, marks: Int32s, ptr: Int64s, states: Bytes, sign: int
) -> int:
    """In each `MAIL`, blank out short lines up to `writes:` if the `sign` is ":", or with `In article <` if "<"."""
    for row in range(n_texts):
        done = starts[row]
        for mark in range(ptr[row], ptr[row + 1] if states[row] == MAIL else 0):
            start = marks[mark] + 0
            before, stop = eight(text, start - 8), start + 1
            names_article = (before == _ARTICLE) & (eight(text, start - 11) == _IN_ARTIC)
            names_writer = (before >> 16 == _WRITES) | (before >> 24 == _WROTE)
            if (text[start] == sign) & (names_article if sign == _LESS else names_writer):
                while (sign == _LESS) & (stop < ends[row]) & (stop - start <= 200) & (text[stop] != END):
                    stop += 1
                while (start > done) & (stop - start <= 200) & (text[start] != END):
                    start -= 1
                for place in range(start, stop if stop - start <= 200 else start):
                    text[place], done = _BLANK, stop
    return 0


@Kernel
def mask_tags(text: Bytes, ends: Int64s, n_texts: int, kinds: Int32s, marks: Int32s, ptr: Int64s, states: Bytes) -> int:
    """Blank out plain tags. A text that may hold a comment, a declaration, a script or a style is `DOUBTFUL`."""
    for row in range(n_texts):
        for mark in range(ptr[row], ptr[row + 1]):
            start = marks[mark]
            if text[start] != _LESS:
                continue
            for rare in _RARE_TAGS:
                states[row] |= DOUBTFUL * ((eight(text, start + 1) | _SMALL) & _THREE == rare)
            stop = start + 1 + (text[start + 1] == _SLASH)
            has_name, has_value, n_others = kinds[text[stop]] & _LETTER != 0, False, 0
            while kinds[text[stop]] & _IN_TAG:
                stop += 1
            is_spaced = kinds[text[stop]] & SPACE != 0
            while has_name & (stop < ends[row]) & (text[stop] != _LESS) & (text[stop] != _MORE):
                has_value |= text[stop] == _EQUALS
                n_others += kinds[text[stop]] & SPACE == 0
                stop += 1
            if has_name & (text[stop] == _MORE) & ((is_spaced & has_value) | (n_others == (text[stop - 1] == _SLASH))):
                for place in range(start, stop + 1):
                    text[place] = _BLANK
    return 0


@Kernel
def finish_mask(text: Bytes, n_texts: int, kinds: Int32s, marks: Int32s, ptr: Int64s, states: Bytes, joins: int) -> int:
    """Mark each text that may hold a shouted pronoun as `UNFINISHED`. In the others, if it `joins`, close up lines."""
    for row in range(n_texts):
        for mark in range(ptr[row], ptr[row + 1]):
            start = marks[mark]
            here = eight(text, start)
            if (here & _TWO == _US) | (here & _TWO == _IT) | (here & _THREE == _WHO):
                stop = start + 2 + (here & _THREE == _WHO)
                follows = (text[start - 1] == _BLANK) & (kinds[text[start - 2]] & kinds[text[start - 3]] & _UPPER != 0)
                leads = (text[stop] == _BLANK) & (kinds[text[stop + 1]] & kinds[text[stop + 2]] & _UPPER != 0)
                is_word = (kinds[text[start - 1]] | kinds[text[stop]]) & _ALNUM == 0
                states[row] |= UNFINISHED * (is_word & (follows | leads | (eight(text, stop) & _TWO == _SHOUTED_S)))
        for mark in range(ptr[row], ptr[row + 1] if joins & (states[row] <= MAIL) else 0):
            start = marks[mark]
            before, stop = kinds[text[start - 1]], start + 1
            if (text[start] == _HYPHEN) & (before & _ALNUM != 0):
                while kinds[text[stop]] & _INDENT:
                    stop += 1
                is_last = (text[stop] == END) | (text[stop] == _CR)
                stop += is_last + ((text[stop] == _CR) & (text[stop + 1] == END))
                stop += text[stop] == _FORM_FEED
                while kinds[text[stop]] & _INDENT:
                    stop += 1
                after = kinds[text[stop]]
                is_alike = (before & after & _UPPER != 0) & (kinds[text[stop + 1]] & _LOWER == 0)
                is_alike |= before & after & _LOWER != 0
                for place in range(start, stop if is_last & (after & _ALNUM != 0) else start):
                    text[place] = FILLER if place > start else BREAK if is_alike else _HYPHEN
    return 0


@Kernel
def number(
    text: Bytes,
    starts: Int64s,
    ends: Int64s,
    n_texts: int,
    kinds: Int32s,
    slots: Int32s,
    n_slots: int,
    spellings: Bytes,
    places: Int64s,
    n_known: int,
    ids: Int32s,
    indptr: Int64s,
) -> int:
    """Split texts at spaces, strip the edges of each chunk, and number the chunks as they first appear.

    Chunk c is spelt from `spellings[places[c]]`, and c + 1 is in `slots` at its hash or soon after.
    Returns the number of chunks now known, or -1 if the slots got half full.
    """
    n_ids = 0
    for row in range(n_texts):
        place, end = starts[row], ends[row]
        while place < end:
            first = place
            place += 1
            if kinds[text[first]] & (SPACE | EDGE):
                continue
            while True:  # eight bytes at a time, to the first that is a space or a control code
                low = (eight(text, place) - _EIGHT_BANGS) & ~eight(text, place) & _TOP_BITS
                place += trailing_zeros(low) >> 3
                if low and kinds[text[place]] & SPACE:
                    break
                place += low != 0
            size = place - first
            while kinds[text[first + size - 1]] & EDGE:
                size -= 1
            whole = (size - 1) & -8  # the bytes before the last eight or fewer
            spare = 8 * (whole + 8 - size)
            key = tail = eight(text, first + whole) << spare
            offset = 0
            while offset < whole:
                key = (key ^ (key >> 29)) * 0x2545F4914F6CDD1D + eight(text, first + offset)
                offset += 8
            slot = ((key ^ (key >> 32)) * 0x2545F4914F6CDD1D) >> 32
            while True:
                slot = (slot + 1) & (n_slots - 1)
                entry = slots[slot] + 0
                if entry == 0:
                    if 2 * n_known >= n_slots:
                        return -1
                    known = places[n_known]
                    for offset in range(size):
                        spellings[known + offset] = text[first + offset]
                    spellings[known + size] = END
                    entry = n_known = n_known + 1
                    slots[slot], places[entry] = entry, known + size + 1
                    break
                known, offset = places[entry - 1], 0
                if places[entry] - known == size + 1:
                    while (offset < whole) & (eight(spellings, known + offset) == eight(text, first + offset)):
                        offset += 8
                    if (offset == whole) & (eight(spellings, known + offset) << spare == tail):
                        break
            ids[n_ids] = entry - 1
            n_ids += 1
        indptr[row + 1] = n_ids
    return n_known


@Kernel
def cut(
    text: Bytes, starts: Int64s, ends: Int64s, n_chunks: int, kinds: Int32s, pairs: Bytes, words: Bytes, hard: Bytes
) -> int:
    """Copy the chunks' words to the same places in `words`, in lower case, with `END` for all other bytes.

    A chunk is `hard` if it may hold a link, an abbreviation, a clitic other than a last 's, or an acronym like US.
    """
    for chunk in range(n_chunks):
        first, end = starts[chunk], ends[chunk] - 1
        seen, n_symbols, n_ats, is_hard = 0, 0, 0, False
        last = end - 2 * ((eight(text, end - 2) & _TWO == _LAST_S) & (kinds[text[end - 3]] & _ALNUM != 0))
        for place in range(first, end):
            byte, kind, before, after = text[place], kinds[text[place]], kinds[text[place - 1]], kinds[text[place + 1]]
            seen |= kind
            is_kept = kind & _ALNUM != 0
            if is_kept:
                is_hard |= (before & _ALNUM == 0) & (pairs[eight(text, place) & _TWO] & _CASED != 0)
            else:
                n_symbols += kind & _SYMBOL != 0
                n_ats += byte == _AT
                is_inside = (before & _ALNUM != 0) & (after & _ALNUM != 0) & (place < last)
                is_kept = is_inside & ((kind & _JOINER != 0) | ((byte == _DOT) & (before & after & _DIGIT != 0)))
                is_initial = (before & _LETTER != 0) & (kinds[text[place - 2]] & _ALNUM == 0)
                is_hard |= (is_inside & (byte == _APOSTROPHE)) | ((byte == _COLON) & (text[place + 1] == _SLASH))
                is_hard |= is_initial & ((byte == _HASH) | ((byte == _PLUS) & (text[place + 1] == _PLUS)))
                is_hard |= (byte == _DOT) & (
                    (is_initial & (after & _LETTER != 0) & (kinds[text[place + 2]] & _ALNUM == 0))
                    | (pairs[(eight(text, place + 1) | _SMALL) & _TWO] & _DOMAIN != 0)
                    | ((eight(text, place - 2) | _SMALL) & _TWO == _WW)
                )
            words[place] = byte | _BLANK * (kind & _UPPER != 0) if is_kept & (place < last) else END
        is_binary = (seen & (_LETTER | _NOT_ASCII) == _UPPER) & (n_symbols > 2)
        is_address = (n_ats == 1) & (seen & (_NOT_IN_ADDRESS | _NOT_ASCII) == 0) & (text[end - 1] != _AT)
        hard[chunk] = (is_hard | (n_ats > 0) | (seen & (_HARD | _NOT_ASCII) != 0)) & (not (is_binary | is_address))
        for place in range(first if is_binary | is_address else end, end + 1):
            words[place] = END
    return 0


@Kernel
def tally(
    chunks: Int32s,
    chunk_ptr: Int64s,
    n_texts: int,
    words: Int32s,
    word_ptr: Int64s,
    n_words: int,
    seen: Int32s,
    totals: Int64s,
    spread: Int64s,
    room: int,
    values: Floats,
    columns: Int32s,
    indptr: Int64s,
) -> int:
    """The CSR arrays, unsorted, of texts x words, from the chunks of each text and the words of each chunk.

    `seen`, `totals` and `spread` start as zeros, one a word. The last two get each word's tokens and texts.
    Returns the number of entries, or -1 if there may be more than there is `room` for.
    """
    n_entries = 0
    for row in range(n_texts):
        if n_entries + n_words >= room:
            return -1
        for token in range(chunk_ptr[row], chunk_ptr[row + 1]):
            for place in range(word_ptr[chunks[token]], word_ptr[chunks[token] + 1]):
                word = columns[n_entries] = words[place]
                n_entries += seen[word] == 0
                seen[word] += 1
        for entry in range(indptr[row], n_entries):
            word = columns[entry]
            values[entry] = seen[word]
            totals[word] += seen[word]
            spread[word] += 1
            seen[word] = 0
        indptr[row + 1] = n_entries
    return n_entries
