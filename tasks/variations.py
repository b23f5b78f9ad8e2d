"""What becomes of an item's variations when some of them cannot be used. The good ones must not be lost."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..core.errors import AnswerError, LLMError
from ..core.events import Result


@dataclass
class Variations:
    """Of all the items of a run. An item's variations follow one another."""

    count: int  # for each item
    total: int
    _flaws: dict[int, LLMError] = field(default_factory=dict)

    def go_on_without(self, at: int, error: LLMError) -> bool:
        """False if the fault is not in the answer, or if its item now has no variation left."""
        if not isinstance(error, AnswerError):
            return False
        self._flaws[at] = error
        return bool(self._usable_beside(at))

    def flowing_on(self, results: Mapping[int, Result]) -> list[Result]:
        """Several items keep their places, since later nodes pair them with other lists by place."""
        if self.total == self.count:
            places = self._usable_beside(0)
        else:
            places = [self._usable_beside(at)[0] if at in self._flaws else at for at in range(self.total)]
        return [self._warned(results[at]) for at in places]

    def _siblings(self, at: int) -> range:
        first = at - at % self.count
        return range(first, first + self.count)

    def _usable_beside(self, at: int) -> list[int]:
        return [sibling for sibling in self._siblings(at) if sibling not in self._flaws]

    def _warned(self, result: Result) -> Result:
        """On each of the item's variations, since the node shows one at a time."""
        for number, at in enumerate(self._siblings(result.item), 1):
            if at in self._flaws:
                result = result.with_warning(f"{self._fate_of(number)}. {self._flaws[at]}")
        return result

    def _fate_of(self, number: int) -> str:
        """One that is left out goes by no number, since the next has taken it."""
        if self.total == self.count:
            return f"A variation was left out, so you get {len(self._usable_beside(0))} of {self.count}"
        return f"Variation {number} of {self.count} repeats another"
