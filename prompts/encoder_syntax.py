"""Finds what a prompt holds for the encoder or for a wildcard node, and the bare words that stand for each piece."""

import re

from .prompt_syntax import EMOTICON, bare, enclosed, masked, split_tags

Span = tuple[int, int]
_NUMBER = r"\s*-?(?:\d+\.?\d*|\.\d+)\s*"
_WORDLESS = re.compile(r"<\w+:[^<>]*>|\bembedding:[^\s,()|{}\[\]]+")
WILDCARD = re.compile(r"(?<![\w])__(?=[^\W_]|[*~@!])[^\s,|{}]*?[^\s_,|{}]__(?!_)")
_MARKS = re.compile(rf"\\.|{_WORDLESS.pattern}|{EMOTICON}|[][(){{}}（）]")
_OPENING = {")": "(（", "）": "(（", "]": "[", "}": "{"}
_WEIGHT = re.compile(rf"[:：]{_NUMBER}\Z")
_NEGATIVE_WEIGHT = re.compile(r"[:：]\s*-[\d.]+\s*\Z")
_QUOTED_TIME = re.compile(r"(?<!\d)\d{1,2}:\d\d[)\]]")
_CHOICE_SETTINGS = re.compile(r"^[~@!]?(?:[\d-]*\$\$(?:[^|$]*\$\$)?)?\s*(?:[\d.]+::)?")
_SMALL_WORDS = r"(?!(?:a|an|the|of|as|and|with|in|on|at|by|to|from|is)\b)"
_QUALIFIER = r"\\\((?:[^\\(),]|\\[^()])*\\\)"
# A name of up to three words, as in `hatsune miku \(cosplay\)`.
_ESCAPED_TAG = re.compile(rf"(?<![\w'-])(?:{_SMALL_WORDS}[\w'.-]+ ){{0,2}}[\w'.-]+(?: ?_?{_QUALIFIER})+", re.IGNORECASE)
_LAST_QUALIFIERS = re.compile(r"(?<=[^\s\\(])(?:[ _]?(?<!\\)\([^()\\]+\))+\Z")


def syntax_spans(text: str) -> list[Span]:
    """The outermost pieces, in order."""
    found = [match.span() for pattern in (_WORDLESS, WILDCARD, _ESCAPED_TAG) for match in pattern.finditer(text)]
    found += [(start, end) for start, end in _bracketed(text) if _is_syntax(text[start:end])]
    found = [span for span in found if not _is_a_quoted_time(text, *span)]
    outermost: list[Span] = []
    for start, end in sorted(found, key=lambda span: (span[0], -span[1])):
        if not outermost or start >= outermost[-1][1]:
            outermost.append((start, end))
    return outermost


def words_of(piece: str) -> str:
    """What a model is shown in its place. Of several alternatives, that is the first that has words."""
    if _WORDLESS.fullmatch(piece):
        return ""
    if piece[0] in "(（":
        is_unwanted = bool(_NEGATIVE_WEIGHT.search(piece[1:-1]))
        return "" if is_unwanted else _without_syntax(_without_brackets(_WEIGHT.sub("", piece[1:-1])))
    if piece[0] == "{":
        choices = (_CHOICE_SETTINGS.sub("", choice) for choice in _divided(piece[1:-1], "|"))
        return next(filter(None, map(_without_syntax, choices)), "")
    if piece[0] == "[":
        stages = _divided(_WEIGHT.sub("", piece[1:-1]), "|:")
        return next(filter(None, (_without_syntax(_without_brackets(stage)) for stage in stages)), "")
    return piece.replace("\\", "")  # a wildcard has no words of its own, so it is shown as it is


def with_brackets_escaped(tags: str) -> str:
    """An encoder reads the brackets of `mika_(star_tale)` or `:)` as a weight."""
    return "".join(map(_escaped_tag, split_tags(tags)))


def _escaped_tag(tag: str) -> str:
    if re.fullmatch(EMOTICON, bare(tag)):
        return _escaped(tag)
    qualifiers = _LAST_QUALIFIERS.search(bare(tag))
    if not qualifiers or syntax_spans(qualifiers[0]):
        return tag
    start = tag.rindex(qualifiers[0])
    return tag[:start] + _escaped(tag[start:])


def _escaped(text: str) -> str:
    return text.replace("(", r"\(").replace(")", r"\)")


def _bracketed(text: str) -> list[Span]:
    spans: list[Span] = []
    opened: list[re.Match[str]] = []
    for mark in _MARKS.finditer(text):
        if mark[0] in "([{（":
            opened.append(mark)
        elif opened and opened[-1][0] in _OPENING.get(mark[0], ""):
            spans.append((opened.pop().start(), mark.end()))
    return spans


def _is_a_quoted_time(text: str, start: int, end: int) -> bool:
    """Lettering such as "Doors open (19:30)" only looks like a weight."""
    quotes = [(opens, closes) for opens, closes in enclosed(text) if text[opens] in '"“「']
    is_quoted = any(opens < start and end < closes for opens, closes in quotes)
    return is_quoted and any(time.end() == end for time in _QUOTED_TIME.finditer(text, start, end))


def _is_syntax(bracketed: str) -> bool:
    """Brackets are also plain punctuation."""
    opening = bracketed[0]
    inner = bracketed[1:-1]
    has_alternatives = len(_divided(inner, "|")) > 1
    if opening == "{":
        return has_alternatives or "$$" in inner
    is_doubled = (0, len(inner)) in _bracketed(inner) and inner[0] == opening
    return is_doubled or bool(_WEIGHT.search(inner)) or (opening == "[" and has_alternatives)


def _divided(text: str, dividers: str) -> list[str]:
    """At those that are in no bracket."""
    cuts = [at for at, character in enumerate(masked(text)) if character in dividers]
    return [text[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(text)], strict=True)]


def _without_brackets(text: str) -> str:
    """The inner pairs of doubled ones."""
    while text[:1] in ("(", "[", "（") and (0, len(text)) in _bracketed(text) and not _is_syntax(text):
        text = text[1:-1]
    return text


def _without_syntax(text: str) -> str:
    for start, end in reversed(syntax_spans(text)):
        text = text[:start] + words_of(text[start:end]) + text[end:]
    return text.strip(" ,")
