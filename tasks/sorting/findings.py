"""What is known about each image of a folder. It is kept in the folder's record, so that Review can show it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import pydantic

from ...core.forms import Form, MisfitError
from ...dataset.store import Store

_FINDINGS = "sorting/findings"  # the names of marks in the record
_RULES = "sorting/rules"
Ruling = Literal["", "keep", "drop"]


class Finding(Form):
    stamp: str  # the file's size and time. All else holds only for that file
    width: int
    height: int
    size: int
    blur: float
    group: str = ""  # equal for near duplicates
    model: str = ""
    scores: dict[str, float] = pydantic.Field(default_factory=dict, description="a table of numbers")  # by criterion
    ruling: Ruling = ""  # the user's own decision


class Rules(Form):
    """The options of the last run, by which verdicts are derived."""

    criteria: list[str] = pydantic.Field(default_factory=list, description="a list")
    threshold: float = 0.5
    duplicates: bool = True
    blurry: bool = True


@dataclass
class Findings:
    store: Store
    by_name: dict[str, Finding] = field(default_factory=dict)
    rules: Rules | None = None  # None before the first run

    @classmethod
    def stored(cls, store: Store) -> "Findings":
        record = store.record(store.dataset.folder)
        try:
            marks = record.marks(_FINDINGS)
            by_name = {json.loads(name): Finding.filled(json.loads(mark)) for name, mark in marks.items()}
            rules = record.marks(_RULES).get(_RULES)
            return cls(store, by_name, Rules.filled(json.loads(rules)) if rules else None)
        except (MisfitError, ValueError, TypeError):  # the next run measures everything again
            return cls(store)

    def save(self, names: Iterable[str]) -> None:
        folder = self.store.dataset.folder
        record = self.store.record(folder)
        with self.store.writing_in(folder), record.all_or_nothing():
            for name in names:
                record.mark(_FINDINGS, json.dumps(name), json.dumps(self.by_name[name].model_dump()))
            if self.rules:
                record.mark(_RULES, _RULES, json.dumps(self.rules.model_dump()))

    def change(self, name: str, **fields: object) -> None:
        self.by_name[name] = self.by_name[name].model_copy(update=fields)
