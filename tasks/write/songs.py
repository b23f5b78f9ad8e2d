"""A song's prompt: its tags, and below them its lyrics with their section marks."""

import re
from collections.abc import Callable
from dataclasses import replace

from ...core.errors import FlawedAnswerError
from ...core.events import Result
from ...prompts import answer_check
from ...prompts.presets import Preset
from ...prompts.prompt_syntax import bare, spliced, split_tags
from ...prompts.protecting import protect
from ...prompts.quotes import quotes_in
from ...prompts.words import keys_in
from ..asking import Steps, as_an_aside
from ..question import Question, side_request
from ..retries import Tries
from ..verify import chances_of_yes, worked_examples

_INSTRUMENTAL = "[Instrumental]"
_SECTIONS = r"intro|verse|pre-chorus|chorus|hook|bridge|outro|instrumental"  # the generator's own marks
_MARK = re.compile(r"^[ \t]*\[[^\]\n]+\]", re.MULTILINE)  # also of a voice, or of a line's language
_LOOSE_MARK = re.compile(rf"^[ \t*#(\[]*((?:{_SECTIONS})(?: \d)?)[ \t*:)\]]*$", re.IGNORECASE | re.MULTILINE)
_TOKENS = 500
_SHORT_SECONDS = (10, 60)  # below those, the length was not set
_SHORT_FORM = "[Verse 1], [Chorus]"
_FULL_FORM = "[Verse 1], [Chorus], [Verse 2], [Chorus]"
_EXAMPLES = (
    (
        f"Idea: sad country song about a closed diner\nSections: {_SHORT_FORM}\n"
        'It must have the line: "Keep the change"',
        "[Verse 1]\nThe neon quit in late July\nThe stools are stacked against the door\nThere's dust where we had "
        "cherry pie\nAnd no one's pouring any more\n\n[Chorus]\nKeep the change\nI left it by the coffee cup\n"
        "This town is getting small and strange\nAnd no one's coming to lock up",
    ),
    (
        f"Idea: 关于早班地铁的轻快民谣\nSections: {_SHORT_FORM}",
        "[Verse 1]\n天还没亮站台有风\n豆浆暖着我的手心\n车门一开人潮涌动\n谁的耳机漏出声音\n\n"
        "[Chorus]\n下一站就是晴天\n穿过隧道向前\n下一站就是晴天\n我们明早再见",
    ),
)
_IS_INSTRUMENTAL = 'Does "{}" ask for music with no singing?'
_IS_OF_THE_WORDS = 'Is "{}" a change to the words of a song, and not to its sound?'
_EARLIER = worked_examples(
    "You help to make a piece of music. Answer yes or no.",
    [
        (_IS_INSTRUMENTAL.format("punk song about parking tickets"), "no"),
        (_IS_INSTRUMENTAL.format("solo harp for a spa"), "yes"),
        (_IS_INSTRUMENTAL.format("a lullaby for Emma"), "no"),
        (_IS_INSTRUMENTAL.format("background beat for a cooking video"), "yes"),
        (_IS_OF_THE_WORDS.format("add a saxophone"), "no"),
        (_IS_OF_THE_WORDS.format("make the chorus about winter"), "yes"),
        (_IS_OF_THE_WORDS.format("faster, female singer"), "no"),
        (_IS_OF_THE_WORDS.format("in Spanish"), "yes"),
    ],
)
Tagging = Callable[[Question], Steps[Result]]


def tags_and_lyrics(text: str) -> tuple[str, str]:
    """Splits a prompt, or an idea with the user's own lyrics, at its first section mark."""
    mark = _MARK.search(text)
    return (text[: mark.start()].strip(), text[mark.start() :].strip()) if mark else (text, "")


def song(question: Question, guide: Preset, seconds: float, tagging: Tagging) -> Steps[Result]:
    """Lyrics that the idea has are kept to the letter, and so is a line in quotes."""
    idea, lyrics = tags_and_lyrics(question.prompt)
    quotes = quotes_in(idea)
    without_their_parts = bare("".join(part for part in split_tags(idea) if not quotes_in(part)))  # as: must say "…"
    unquoted = without_their_parts or spliced(idea, {(quote.start, quote.end): "" for quote in quotes})
    about = unquoted if keys_in(unquoted) else "a song"
    result = yield from tagging(replace(question, prompt=about))
    if not (lyrics or quotes) and (yield from _is_so(_IS_INSTRUMENTAL.format(about))):
        lyrics = _INSTRUMENTAL
    if not lyrics:
        least, most = _SHORT_SECONDS
        asking = [
            f"Idea: {protect(about).plain}",
            f"Sections: {_SHORT_FORM if least <= seconds < most else _FULL_FORM}",
        ]
        asking += [f'It must have the line: "{quote.words}"' for quote in quotes]
        lyrics = (yield from _sung("\n".join(asking), question, guide)).response
        for quote in reversed(quotes):
            lyrics = _with_line(lyrics, quote.words)
    return result.with_response(f"{result.response}\n\n{lyrics}")


def revised_song(question: Question, guide: Preset, change: str, tagging: Tagging) -> Steps[Result]:
    """Changes either the tags or the lyrics. The others stay to the letter."""
    tags, lyrics = tags_and_lyrics(question.prompt)
    if not (yield from _is_so(_IS_OF_THE_WORDS.format(change))):
        result = yield from tagging(replace(question, prompt=tags))
        return result.with_response(f"{result.response}\n\n{lyrics}".strip())
    asking = f"Idea: {tags}\nLyrics:\n{lyrics}\nWrite these lyrics again, with only this change: {change}"
    result = yield from _sung(asking, question, guide)
    return result.with_response(f"{tags}\n\n{result.response}")


def _is_so(question: str) -> Steps[bool]:
    [chance] = yield from chances_of_yes("", [question], _EARLIER)
    return (chance or 0) > 0.5


def _sung(asking: str, question: Question, guide: Preset) -> Steps[Result]:
    sampling = replace(question.sampling, max_new_tokens=_TOKENS + len(asking))
    request = replace(side_request(guide.lyrics, _EXAMPLES, asking, sampling), stops_at_loop=False)  # a chorus repeats
    return (yield from Tries(request, as_an_aside).until_usable(_with_its_marks))


def _with_its_marks(result: Result) -> Result:
    """Drops a title above the first mark, and a note below the last section, since all else is sung."""
    _, lyrics = tags_and_lyrics(_LOOSE_MARK.sub(lambda mark: f"[{mark[1].title()}]", result.response))
    if not lyrics or answer_check.was_cut_off(result):
        raise FlawedAnswerError("The model wrote no whole lyrics. Try another seed, or type your own below [Verse].")
    sections = (section.strip() for section in re.split(r"\n(?=\[)", lyrics))
    lines = (re.sub(r"(?<=\])\s*\n", "\n", section, count=1).split("\n\n")[0].splitlines() for section in sections)
    return result.with_response("\n\n".join("\n".join(line.strip(' *"') for line in own) for own in lines))


def _with_line(lyrics: str, words: str) -> str:
    """Spells the user's line as typed, or else opens each chorus with it."""
    copy = re.compile(r"\W+".join(map(re.escape, re.findall(r"\w+", words))) + r"[.!?]?", re.IGNORECASE)
    if copy.search(lyrics):
        return copy.sub(lambda _: words, lyrics)
    openings = list(re.finditer(r"\[Chorus[^\]]*\]", lyrics)) or list(_MARK.finditer(lyrics))[:1]
    return spliced(lyrics, {mark.span(): f"{mark[0]}\n{words}" for mark in openings})
