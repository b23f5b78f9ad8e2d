"""Where a prompt's tags and sentences end. Nothing ends inside brackets, quotes or `<lora:…>`."""

import itertools
import re
from collections.abc import Mapping

Span = tuple[int, int]
_CLOSING = {"(": ")", "[": "]", "{": "}"}
EMOTICON = r"(?<![^\s,])>?[:;=]['-]?[()](?![^\s,])"
QUOTE = r'(?<![A-Za-z0-9"])"[^"]*"|“[^“”]*”|「[^「」]*」'
_MARKS = re.compile(rf"\\.|<\w+:[^<>]*>|{EMOTICON}|{QUOTE}|[][(){{}}]")
_COMMA = re.compile(r"(?<!\d),|,(?!\d{3}\b)|，|、")  # but not the one in 1,000
_SHORTENED = "".join(rf"(?<!\b{word})" for word in ("Mr", "Mrs", "Ms", "Dr", "St", "Mt", "vs", r"\.\w", "[A-Z]"))
_SENTENCE_END = re.compile(rf"(?:{_SHORTENED}\.|[!?…]){{1,9}}(?=\s|$)|[。！？]")
_MOST_WORDS_IN_A_TAG = 5


def enclosed(text: str) -> list[Span]:
    """Finds each pair of brackets or quotes, in order. A bracket without a partner, as in `:)`, is plain."""
    spans: list[Span] = []
    opened: list[re.Match[str]] = []
    for mark in _MARKS.finditer(text):
        if len(mark[0]) > 1:
            spans.append(mark.span())
        elif mark[0] in _CLOSING:
            opened.append(mark)
        elif opened and _CLOSING[opened[-1][0]] == mark[0]:
            spans.append((opened.pop().start(), mark.end()))
    return sorted(spans)


def masked(text: str) -> str:
    """Returns a text of the same length, with `_` for all that is enclosed."""
    pieces = []
    at = 0
    for start, end in enclosed(text):
        if start >= at:
            pieces += [text[at:start], "_" * (end - start)]
            at = end
    return "".join(pieces) + text[at:]


def spliced(text: str, changes: Mapping[Span, str]) -> str:
    """Replaces spans that do not overlap."""
    pieces = []
    at = 0
    for (start, end), new in sorted(changes.items()):
        pieces += [text[at:start], new]
        at = end
    return "".join(pieces) + text[at:]


def split_tags(text: str) -> list[str]:
    """Splits text into tags. Each keeps the comma and the space before it, so that they join to the text again."""
    starts = [0, *(comma.start() for comma in _COMMA.finditer(masked(text)))]
    return [text[start:end] for start, end in zip(starts, [*starts[1:], len(text)], strict=True)]


def split_sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentence_spans(text)]


def sentence_spans(text: str) -> list[Span]:
    """Finds the sentences. A quote that ends with a stop ends its sentence too, unless that goes on in lower case."""
    plain = masked(text)
    ends = {end.end() for end in _SENTENCE_END.finditer(plain)}
    closed = {end for _, end in enclosed(text)}
    ends |= {end.end() for end in re.finditer(r'[.!?…。！？]["”](?=\s+[A-Z])', text)} & closed
    return spans_between(text, ends)


def spans_between(text: str, cuts: set[int], margin: str = " \t\r\n") -> list[Span]:
    """Cuts a text up, and leaves out the `margin` around each piece."""
    spans = []
    for start, end in itertools.pairwise(sorted({0, *cuts, len(text)})):
        piece = text[start:end].lstrip(margin)
        if kept := piece.rstrip(margin):
            spans.append((end - len(piece), end - len(piece) + len(kept)))
    return spans


def bare(tag: str) -> str:
    return tag.lstrip(",，、").strip()


def tag_key(tag: str) -> str:
    """Returns a key that is equal for two spellings of one tag."""
    return " ".join(bare(tag).removesuffix(".").replace("_", " ").replace("\\", "").casefold().split())


def is_tag_list(text: str) -> bool:
    tags = [masked(tag) for tag in split_tags(text.removesuffix("."))]
    is_short = all(len(bare(tag).split()) <= _MOST_WORDS_IN_A_TAG for tag in tags)
    return len(tags) > 1 and is_short and not any(_SENTENCE_END.search(tag) for tag in tags)


def without_tags(text: str, known: set[str]) -> str:
    return bare("".join(tag for tag in split_tags(text) if tag_key(tag) not in known))


def without_repeats(text: str) -> str:
    """Drops repeated tags. `BREAK` starts afresh, since the encoder reads each stretch by itself."""
    kept = []
    seen = set[str]()
    for tag in split_tags(text):
        if "BREAK" in masked(tag).split():
            kept.append(tag)
            seen.clear()
        elif bare(tag) and tag_key(tag) not in seen:
            kept.append(tag)
            seen.add(tag_key(tag))
    return bare("".join(kept))


def ended(text: str) -> str:
    """Takes text that broke off back to its last whole sentence, or else tag, or else word."""
    plain = masked(text)
    if unclosed := re.search(r'(?<!\S)[(\[{<"“](?=\w|[(\[]|$)', plain):
        plain = plain[: unclosed.start()]
    sentences = [end.end() for end in _SENTENCE_END.finditer(plain)]
    sentences += [end.end() for end in re.finditer(r'[.!?]["”](?=\s|$)', text[: len(plain)])]
    tags = [comma.start() for comma in _COMMA.finditer(plain)]
    words = [space.start() for space in re.finditer(r"\s+", plain)]
    last_sentence = max(sentences, default=0)
    if last_sentence and tags and tags[-1] > last_sentence and _are_tags(text[last_sentence : tags[-1]]):
        return text[: tags[-1]].strip()
    return text[: last_sentence or max(tags or words, default=0) or len(text)].strip()


def _are_tags(text: str) -> bool:
    """Tells tags that follow a sentence from a few short clauses, which are likelier to start another sentence."""
    return is_tag_list(text) and len(split_tags(text)) > 3


def within(text: str, most_words: int) -> str:
    words = list(re.finditer(r"\S+", text))
    if not 0 < most_words < len(words):
        return text
    return ended(text[: words[most_words].start()])
