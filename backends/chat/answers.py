"""The probability that a reply begins with each of some answers, however the model spells and splits them.

It follows the likeliest ways to go on, token by token, for as long as one of them could still become an answer.
"""

import codecs
import collections
import heapq
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

Chances = Mapping[bytes, float]  # the likeliest next tokens
NextTokens = Callable[[str], Chances | None]  # gives the chances after some text, or None if the engine cannot tell

_NEGLIGIBLE = 0.003  # a start is not followed below this share of the probability found so far
_MOST_LOOKS = 64
_DECORATION = " *_`\"'“‘「"  # marks that a model may open its answer with
_INSIDE_A_WORD = re.compile(r"[^\W_\u2e80-\U0010ffff]{2}")  # East Asian scripts put no spaces between words


@dataclass(frozen=True)
class Weights:
    found: tuple[float, ...]  # the probability of each answer
    undecided: float = 0  # the probability of starts that several answers share, and that could not be followed


def summed(tokens: Iterable[tuple[bytes, float]]) -> Chances:
    """Add up the chances by token text, since two tokens can have the same text."""
    chances: dict[bytes, float] = collections.defaultdict(float)
    for token, chance in tokens:
        chances[token] += chance
    return chances


def weigh(answers: Sequence[str], next_tokens: NextTokens) -> Weights:
    spellings = _Spellings(answers)
    found = [0.0] * len(answers)
    undecided = 0.0
    looks = 0
    waiting = [(-1.0, b"")]  # a heap of starts by their negated chance, so that the likeliest comes first
    while waiting:
        negated, start = heapq.heappop(waiting)
        start_chance = -negated
        left = start_chance  # less what the starts that grow from this one take over
        text, half_letter = _decoded(start)
        whole = spellings.whole(text)
        longer = spellings.longer(text, half_letter)
        if longer and left > _NEGLIGIBLE * sum(found) and looks < _MOST_LOOKS:
            looks += 1
            chances = None if half_letter else next_tokens(text)
            if chances is not None:
                for token, chance in chances.items():
                    if token and spellings.leads_on(text, *_decoded(start + token)):
                        onward_chance = start_chance * chance
                        heapq.heappush(waiting, (-onward_chance, start + token))
                        left -= onward_chance
            elif not (half_letter or spellings.plain(text)):
                continue  # an opening mark favours no answer
            elif whole is None and len(longer) == 1:
                whole = longer[0]
            else:
                undecided += left
                left = 0.0
        if whole is not None:
            found[whole] += max(left, 0)
    return Weights(tuple(found), undecided)


def _decoded(start: bytes) -> tuple[str, bytes]:
    """Split bytes into their text and any unfinished letter, since a token can end in the middle of one."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(start)
    half_letter, _ = decoder.getstate()
    return text, half_letter


class _Spellings:
    """Matches text against the answers.

    Case, and marks at either end, make no difference, unless they are all that tells two answers apart.
    """

    def __init__(self, answers: Sequence[str]) -> None:
        self._is_loose = True
        self._answers = [self.plain(answer).rstrip(f"{_DECORATION}.!。") for answer in answers]
        if len(set(self._answers) - {""}) < len(answers):
            self._is_loose = False
            self._answers = [self.plain(answer).rstrip() for answer in answers]

    def plain(self, text: str) -> str:
        text = re.sub(r"\s+", " ", unicodedata.normalize("NFC", text))
        return text.lstrip(_DECORATION).casefold() if self._is_loose else text.lstrip()

    def whole(self, text: str) -> int | None:
        """Return the index of the longest answer that the text begins with. "Not" does not begin with "No"."""
        plain = self.plain(text)
        begun = [
            at
            for at, answer in enumerate(self._answers)
            if plain.startswith(answer) and not _INSIDE_A_WORD.match(plain, len(answer) - 1)
        ]
        return max(begun, key=lambda at: len(self._answers[at]), default=None)

    def longer(self, text: str, half_letter: bytes) -> list[int]:
        """Return the indices of the answers that the text could still become."""
        plain = self.plain(text)
        rests = {at: answer[len(plain) :] for at, answer in enumerate(self._answers) if answer.startswith(plain)}
        return [at for at, rest in rests.items() if rest and _could_become(half_letter, rest[0])]

    def leads_on(self, before: str, text: str, half_letter: bytes) -> bool:
        """Whether the text could still become an answer, or holds one that `before` did not."""
        if self.longer(text, half_letter):
            return True
        return self.whole(text) not in (None, self.whole(before))


def _could_become(half_letter: bytes, letter: str) -> bool:
    return any(cased.encode().startswith(half_letter) for cased in (letter, letter.upper()))
