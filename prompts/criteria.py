"""A line of Judge's criteria, as the questions that decide it.

Models are poor at "no dog". So each negation is taken out and asked by itself, and its answer is turned round.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .prompt_syntax import masked

ANSWERS = ("Yes", "No")
_FILLER = r"(?:there (?:is|are|should be|must be)|there's|(?:it|this|the (?:image|picture|photo)) (?:is|has|shows?))\s+"
_NOT_A_NEGATION = r"(?!only\b|longer\b)"
_NEGATING = (
    r"(?:(?:with )?no|not|without|never|neither|free of|(?:does not|doesn't|must not|should not) (?:show|contain|have)|"
    r"there (?:isn't|aren't)|(?:it|this) isn't|kein(?:e|en)?|ohne|sans|pas de|sin|sem|senza|без|нет)"
    rf"\s+{_NOT_A_NEGATION}(?:any\s+)?|没有|沒有"
)
_LEADING = re.compile(rf"(?:{_FILLER})?(?:{_NEGATING})", re.IGNORECASE)
_NOBODY = re.compile(rf"(?:{_FILLER})?(?:no[ -]one|nobody)\b", re.IGNORECASE)
_BETWEEN_PARTS = re.compile(
    rf"\s*[,;，、]\s*(?:(?:and|but|or|nor)\s+)?|\s+(?:and|but|or|nor)\s+(?={_LEADING.pattern}|{_NOBODY.pattern})",
    re.IGNORECASE,
)
_OR = re.compile(r"\s+n?or\s+", re.IGNORECASE)
# A negation inside a part, and the same words without it.
_INSIDE = (
    (re.compile(r"\s(?:without|with no)\s", re.IGNORECASE), " with "),
    (re.compile(r"\s(has|have|wearing|wears|holding|holds|shows|showing|contains) no\s", re.IGNORECASE), r" \1 "),
    (re.compile(r"(?:\s(?:that|which|who))?\s(is|are)(?: not|n't)\s", re.IGNORECASE), r" that \1 "),
    (re.compile(rf"\s(?:does not|doesn't|do not|don't|not)\s{_NOT_A_NEGATION}", re.IGNORECASE), " "),
)


@dataclass(frozen=True)
class Check:
    question: str
    wanted: str  # the answer that meets it: Yes or No
    mending: str  # the order that would have a picture meet it

    def met_by(self, share_of_yes: float) -> float:
        return share_of_yes if self.wanted == "Yes" else 1 - share_of_yes


def checks_for(criterion: str) -> list[Check]:
    """Splits a criterion into checks. It is met as far as all of them are."""
    if re.search("[?？؟]", criterion):
        return [Check(f"{criterion} Answer yes or no.", "Yes", f"Make the answer to this yes: {criterion}")]
    line = criterion.rstrip(".").replace("’", "'")
    checks = list(_checks_of_parts(line))
    if all(check.wanted == "Yes" for check in checks):  # "a red, shiny car" is one thing
        return [_shows(line)]
    return list(dict.fromkeys(checks))


def _checks_of_parts(line: str) -> Iterator[Check]:
    is_in_unwanted_list = False
    for start, end in _parts(line):
        part = line[start:end]
        if nobody := _NOBODY.match(part):
            yield _lacks(f"a person{part[nobody.end() :]}")
        elif leading := _LEADING.match(part):
            yield from map(_lacks, _OR.split(part[leading.end() :]))
            is_in_unwanted_list = True
        elif is_in_unwanted_list and _ends_in_or(line[start:], before=line[:start]):  # "no text, logo or frame"
            yield from map(_lacks, _OR.split(part))
        else:
            is_in_unwanted_list = False
            yield from _checks_of_phrase(part)


def _parts(line: str) -> Iterator[tuple[int, int]]:
    gaps = [gap.span() for gap in _BETWEEN_PARTS.finditer(masked(line))]
    starts = [0, *(end for _, end in gaps)]
    ends = [*(start for start, _ in gaps), len(line)]
    return ((start, end) for start, end in zip(starts, ends, strict=True) if start < end)


def _ends_in_or(rest: str, *, before: str) -> bool:
    return bool(_OR.search(masked(rest)) or re.search(r"\bn?or\s+$", before, re.IGNORECASE))


def _checks_of_phrase(phrase: str) -> list[Check]:
    """Splits a phrase at a negation inside it: "a cat without a hat" needs a cat, and no cat with a hat."""
    for negation, instead in _INSIDE:
        if found := negation.search(masked(phrase)):
            subject = phrase[: found.start()]
            return [_shows(subject), _lacks(subject + found.expand(instead) + phrase[found.end() :])]
    return [_shows(phrase)]


def _shows(words: str) -> Check:
    return Check(f'Does this image show "{words}"? Answer yes or no.', "Yes", f"Show this clearly: {words}.")


def _lacks(words: str) -> Check:
    return Check(_shows(words).question, "No", f"Leave out: {words}.")
