"""Pairs each picture of a dataset with the control pictures that it was made from."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ..core.errors import InputError
from .items import Dataset, Item, stem_key

_NUMBERED = re.compile(r"(.+)_\d{1,4}")  # musubi-tuner's names for several controls: a_0, a_1


class Controls:
    def __init__(self, dataset: Dataset, items: Sequence[Item]) -> None:
        self._folder = dataset.control
        self._by_stem: defaultdict[str, list[Item]] = defaultdict(list)
        self.unpaired: list[str] = []
        stems = {stem_key(item.name) for item in items}
        for control in dataset.control_items():
            stem = stem_key(control.name)
            numbered = _NUMBERED.fullmatch(stem)
            if numbered and stem not in stems:
                stem = numbered[1]
            if stem in stems:
                self._by_stem[stem].append(control)
            else:
                self.unpaired.append(control.name)

    def of(self, item: Item) -> list[Item]:
        return self._by_stem.get(stem_key(item.name), [])

    def required_for(self, item: Item) -> list[Item]:
        """Returns an item's controls, and refuses a missing or ambiguous one.

        Without a control folder there are none.
        """
        if self._folder and not self.of(item):
            raise InputError(f"{self._folder.name} has no control image of its name.")
        for control in self.of(item):
            if control.shares_with:
                raise InputError(f"both {control.name} and {control.shares_with} could be its control. Remove one.")
            control.dataset.require_inside(control.path)
        return self.of(item)
