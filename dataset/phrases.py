"""Finds a word or a phrase in a caption, and not inside a longer word."""

import functools
import re

_LETTER = r"[^\W_\u2e80-\u9fff\u0e00-\u0e7f]"  # a letter of a script that has spaces between its words


@functools.lru_cache(1024)
def pattern_for(phrase: str, *, in_any_form: bool = False) -> re.Pattern[str]:
    """Matches the phrase in any case.

    `in_any_form` adds its plural, `_` or `-` for a space, and any letters for `*`.
    """
    body = re.escape(phrase)
    if in_any_form:
        words = [re.escape(word) for word in re.split(r"[\s_]+", re.sub(r"\*+", "*", phrase.strip()))]
        body = r"[\s_-]+".join([*words[:-1], _or_its_plural(words[-1])]).replace(r"\*", r"\w{0,30}")
    before = f"(?<!{_LETTER})" if re.match(rf"{_LETTER}|\*", phrase) else ""
    after = f"(?!{_LETTER})" if re.search(rf"(?:{_LETTER}|\*)$", phrase) else ""
    return re.compile(f"{before}{body}{after}", re.IGNORECASE)


def _or_its_plural(word: str) -> str:
    """Returns a pattern for an English word or its plural."""
    if ending := re.search(r"fe?$|(?<![aeiou])y$", word, re.IGNORECASE):
        plural = "ies" if ending[0] in "yY" else "ves"
        return f"{word[: ending.start()]}(?:{ending[0]}s?|{plural})"
    return word + ("(?:e?s)?" if re.search(r"(?:[sxzo]|[cs]h)$", word, re.IGNORECASE) else "s?")
