"""Speculation without a second model: when the text repeats itself, guess that it goes on as before."""

from collections.abc import Iterable

_MATCH = 4  # tokens that have to repeat
_SHORTEST_DRAFT = 3
_LONGEST_DRAFT = 24


class Lookup:
    def __init__(self, prompt: Iterable[int]) -> None:
        self._tokens: list[int] = []
        self._followed_at: dict[tuple[int, ...], int] = {}
        self._length = _SHORTEST_DRAFT
        self.drafted = 0
        self.accepted = 0
        self.extend(prompt)

    def extend(self, tokens: Iterable[int]) -> None:
        for token in tokens:
            self._followed_at[tuple(self._tokens[-_MATCH:])] = len(self._tokens)
            self._tokens.append(token)

    def draft(self, most: int) -> list[int]:
        at = self._followed_at.get(tuple(self._tokens[-_MATCH:]))
        return [] if at is None else self._tokens[at : at + min(most, self._length)]

    def record_draft(self, drafted: int, accepted: int) -> None:
        """Record how a draft fared. Drafts grow only while they are right, because a wrong one costs time."""
        self.drafted += drafted
        self.accepted += accepted
        if not drafted:
            return
        if accepted == drafted:
            self._length = min(2 * self._length, _LONGEST_DRAFT)
        else:
            self._length = _SHORTEST_DRAFT
