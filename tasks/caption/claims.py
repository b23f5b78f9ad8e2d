"""A caption cut into the short claims that it makes. The model then says of each whether the picture bears it out."""

import re
from collections.abc import Iterator, Sequence

from ...dataset.phrases import pattern_for
from ...prompts.prompt_syntax import split_sentences, split_tags
from ...prompts.quotes import without_quotes
from ...prompts.words import ARTICLES, keys_in, stems_in

_MOST_CLAIMS = 48
_PLACES = (
    "next to|close to|in front of|on top of|surrounded by|in|on|at|by|with|into|onto|over|under|underneath|above|"
    "below|behind|beside|between|near|through|across|along|around|against|among|inside|outside|beneath|atop|towards?"
)
_JOINING = "and|but|while|as|which|that|who|where|wearing|wears|holding|holds|has|have|having|shows|features|contains"
_BETWEEN_CLAIMS = re.compile(rf"[;:()]|\s[-–—]\s|\s{{3,}}|(?<![\w-])(?:{_PLACES}|{_JOINING})(?![\w-])", re.IGNORECASE)
_LEAD_IN = re.compile(
    r"[\s,，、]*(?:(?:(?:there|it|this|she|he|they)(?:'s| is| are)?|is|are|also|of|to)(?:\s+|$))*", re.IGNORECASE
)


def claims_in(caption: str, not_claims: Sequence[str] = ()) -> list[str]:
    """Lists a caption's claims, in its own words. Quotes are left out, and so are `not_claims`, such as the trigger."""
    text = without_quotes(caption)
    for words in filter(None, (words.strip(",. ") for words in not_claims)):
        text = pattern_for(words).sub(";", text)
    sentences = (sentence for line in text.splitlines() for sentence in split_sentences(line))
    found = (claim for sentence in sentences for claim in _claims_of(sentence.rstrip(".!?。！？")))
    return list(dict.fromkeys(found))[:_MOST_CLAIMS]


def _claims_of(sentence: str) -> Iterator[str]:
    start = 0
    for end, following in _gaps(sentence):
        phrase = sentence[start:end]
        phrase = phrase[_LEAD_IN.match(phrase).end() :].strip()  # type: ignore[union-attr]  # it matches any text
        if sentence[end:following] in ("", "and") and _runs_on(keys_in(phrase), keys_in(sentence[following:])):
            continue
        start = following
        if stems_in(phrase):
            yield phrase


def _runs_on(words: Sequence[str], following: Sequence[str]) -> bool:
    """Tells "a black" before "and white dog" from "a spoon" before "and a fork"."""
    return len(words) == 2 and words[0] in ARTICLES and bool(following) and following[0] not in ARTICLES


def _gaps(sentence: str) -> list[tuple[int, int]]:
    """Finds where each phrase ends, and where the next begins."""
    gaps = [gap.span() for gap in _BETWEEN_CLAIMS.finditer(sentence)]
    at = 0
    for tag in split_tags(sentence):
        at += len(tag)
        gaps.append((at, at))
    return sorted(gaps)
