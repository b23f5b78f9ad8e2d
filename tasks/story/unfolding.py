"""Has the model tell a short idea in several shots, and sees that nothing of the idea is lost on the way."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...core.options import Sampling
from ...prompts.cast import Cast
from ...prompts.prompt_syntax import spliced
from ...prompts.protecting import protect
from ...prompts.quotes import quoted_in, quotes_in, with_exact_quotes
from ...prompts.words import stems_in
from ..asking import Steps
from ..question import side_request
from ..retries import reminded
from ..verify import ABOUT_A_FILM, aside, chances_of_yes, in_turn, numbered_lines, worked_examples
from ..write.layout import as_sentence
from ..write.parts import parts_of
from ..write.translating import is_in_another_script, translations_of
from .script import Passage, shared_out

_TOKENS_A_SHOT = 45
_TEMPERATURE = 0.6
_CONTEXT_CHARACTERS = 600
_RULES = (
    "You break a stretch of a story into the given number of film shots. Each shot is one short English sentence "
    "with one action that can be seen. Together they show all that the stretch says, in its order, and nothing that "
    "comes before or after it. Name whoever acts, by the story's own word for them. Add no people. Copy each quote "
    "once, letter for letter, and make up no others. Give one numbered line for each shot."
)
_EXAMPLES = (
    (
        "Stretch: a postman loses his bicycle and a goat brings it back\nCall them: postman, goat\nShots: 4",
        "1. The postman leans his bicycle on a fence and carries a letter to a door.\n"
        "2. The bicycle rolls away down the hill.\n3. The postman stares at the empty fence.\n"
        "4. The goat pushes the bicycle back up to the postman.",
    ),
    (
        "Before: Xiaoxue finds a puppy.\nAfter: They all eat.\n"
        'Stretch: 她带小狗回家，对 Grandma 说"留下它吧"\nCall them: Xiaoxue, Grandma\nShots: 2',
        "1. Xiaoxue carries the puppy home through the lane.\n"
        '2. Xiaoxue holds the puppy up to Grandma and says "留下它吧".',
    ),
)
_STORY = "Story: {}\n"
_IS_TOLD = "Does the story tell this, in any words: {}?"
_LEAST_CHANCE = 0.5
_EARLIER = worked_examples(
    ABOUT_A_FILM,
    in_turn(
        {
            "The postman leans his bicycle on a fence. It rolls away. The goat pushes it up the hill to him.": {
                "a postman loses his bicycle and a goat brings it back": "yes",
                "the goat eats a letter": "no",
                "he gets it back again": "yes",
            },
            "Thunder rolls over a market. Ada walks past a stall and goes home.": {
                "Ada steals an apple": "no",
                "suddenly the weather turns": "yes",
                "a kite crashes": "no",
            },
        },
        _STORY,
        _IS_TOLD,
    ),
)


class _Telling(NamedTuple):
    shots: list[str]
    missing: list[str]


def unfolded(passages: Sequence[Passage], count: int, cast: Cast, seed: int) -> Steps[list[Passage]]:
    """Gives `count` passages, or fewer if the model tells fewer. One that needs no further shot stays as typed."""
    shares = shared_out(count, [passage.weight for passage in passages], most=[count] * len(passages))
    shots = []
    for at, (passage, share) in enumerate(zip(passages, shares, strict=True)):
        around = {
            "Before": " ".join(one.text for one in passages[:at])[-_CONTEXT_CHARACTERS:],
            "After": " ".join(one.text for one in passages[at + 1 :])[:_CONTEXT_CHARACTERS],
        }
        context = "".join(f"{label}: {protect(text).plain}\n" for label, text in around.items() if text)
        first, *rest = (yield from _told(passage.text, context, share, cast, seed)) if share > 1 else [passage.text]
        shots += [replace(passage, text=first), *map(Passage, rest)]
    return shots


def _told(typed: str, context: str, count: int, cast: Cast, seed: int) -> Steps[list[str]]:
    protected = protect(typed)
    of_the_style = set(stems_in(cast.style))
    parts = [part for part in parts_of(protected) if not of_the_style.issuperset(stems_in(part))]
    english = yield from translations_of(list(filter(is_in_another_script, parts)))
    parts = [english.get(part, part) for part in parts]  # a small model checks loosely across languages
    parts = _with_its_opening_joined(parts)
    tokens = _TOKENS_A_SHOT * count + len(protected.plain)
    sampling = Sampling(max_new_tokens=tokens, temperature=_TEMPERATURE, seed=seed)
    names = ", ".join(member.name for member in cast.narrowed_to(f"{context}{protected.plain}").members) or "nobody"
    asking = f"{context}Stretch: {protected.plain}\nCall them: {names}\nShots: {count}"
    request = side_request(_RULES, _EXAMPLES, asking, sampling)
    best = yield from _checked((yield from aside(request)), count, parts, protected.plain)
    if best.missing or len(best.shots) < count:
        reminder = f"Give {count} shots. They must show all of this: {'; '.join(best.missing or parts)}"
        second = yield from _checked((yield from aside(reminded(request, reminder))), count, parts, protected.plain)
        best = min(best, second, key=lambda telling: (not telling.shots, len(telling.missing), -len(telling.shots)))
    if not best.shots:
        return [typed]
    return [_with_syntax(shot, typed) for shot in _with_parts(best.shots, best.missing)]


def _with_its_opening_joined(parts: Sequence[str]) -> list[str]:
    """A lone word ahead of a comma, as in "Later, she leaves", is nothing that a shot could show by itself."""
    if len(parts) > 1 and len(parts[0].split()) == 1:
        return [", ".join(parts[:2]), *parts[2:]]
    return list(parts)


def _checked(answer: str, count: int, parts: Sequence[str], idea: str) -> Steps[_Telling]:
    quotes = quoted_in(idea)
    lines = [line.replace("*", "").strip() for line in numbered_lines(answer, count) if line]
    shots = _with_only_its_quotes(with_exact_quotes(lines, quotes, may_be_translated=True), quotes)
    if not shots:
        return _Telling([], list(parts))
    return _Telling(shots, (yield from _untold(parts, " ".join(shots))))


def _untold(parts: Sequence[str], story: str) -> Steps[list[str]]:
    """Asks about the gist, since shots spread a part out. One that is put in needlessly happens twice."""
    told = quoted_in(story)
    chances = yield from chances_of_yes(_STORY.format(story), [_IS_TOLD.format(part) for part in parts], _EARLIER)
    return [
        part
        for part, chance in zip(parts, chances, strict=True)
        if not set(told).issuperset(quoted_in(part)) or (chance is not None and chance < _LEAST_CHANCE)
    ]


def _with_only_its_quotes(shots: Sequence[str], quotes: Sequence[str]) -> list[str]:
    """Takes out the words of a quote that is made up, said again or out of order."""
    unsaid = list(quotes)
    kept = []
    for shot in shots:
        unwanted = {}
        for quote in quotes_in(shot):
            if quote.words in unsaid:
                del unsaid[: unsaid.index(quote.words) + 1]
            else:
                unwanted[quote.start, quote.end] = "something"
        kept.append(as_sentence(spliced(shot, unwanted)))
    return kept


def _with_parts(shots: Sequence[str], parts: Sequence[str]) -> list[str]:
    """Adds each missing part to the shot that shares the most words with it."""
    shots = list(shots)
    for part in parts:
        said = set(quoted_in(*shots))
        unsaid = spliced(part, {(one.start, one.end): "those words" for one in quotes_in(part) if one.words in said})
        at = max(range(len(shots)), key=lambda at: len(set(stems_in(part)).intersection(stems_in(shots[at]))))
        shots[at] = f"{shots[at]} {as_sentence(unsaid)}"
    return shots


def _with_syntax(shot: str, typed: str) -> str:
    """Gives a shot the idea's LoRAs, and those of its weights whose words it has."""
    protected = protect(typed)
    weighted, _ = protected.placed_in(shot)
    return " ".join([weighted, *(phrase.typed for phrase in protected.phrases if not phrase.words)])
