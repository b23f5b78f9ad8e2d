"""The record of a node's texts, in its properties. web/texts.js keeps it; a run reads it, and adds to its PNGs' copy.

A round is what one run wrote. It has a take for each variation, a take has versions, and a version has an answer for
each item.
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from ...core.events import Answer, Json, Reasoning, Result

PROPERTY = "resident_llm_texts"
_FORMAT = 1
_RELEASED_VARIATIONS = "resident_llm_variations"  # the property in which earlier releases kept variations
_SHAPING = ("idea", "prompt", "system_prompt", "preset", "generator", "freedom", "seconds", "keep_words", "shots")


@dataclass(frozen=True)
class Text:
    response: str
    reasoning: str = ""
    warnings: list[str] = field(default_factory=list)
    report: list[str] = field(default_factory=list)
    error: str = ""

    @classmethod
    def of(cls, result: Result) -> "Text":
        report = result.metadata.get("report")
        lines = list(map(str, report)) if isinstance(report, list) else []
        return cls(result.response, result.reasoning, [*result.warnings], lines, result.error)

    @classmethod
    def stored(cls, fields: Mapping[str, Any]) -> "Text":
        text = cls(**fields)
        if not all(isinstance(one, str) for one in (text.response, text.reasoning, *text.warnings, *text.report)):
            raise TypeError
        return text

    def as_result(self, item: int) -> Result:
        from ...metadata import KEYS  # late, to keep the planner out of ComfyUI's start

        metadata: dict[str, Json] = {**dict.fromkeys(KEYS), "warnings": [*self.warnings], "kept": True}
        metadata |= {"report": [*self.report]} if self.report else {}
        metadata |= {"error": self.error} if self.error else {}
        return Result(item, (Reasoning(self.reasoning), Answer(self.response)), metadata, tuple(self.warnings))


@dataclass(frozen=True)
class Round:
    """What one run of a node wrote, with only the chosen version of each take."""

    inputs: str  # digest of all that the model was given. Blank where a run does not look for the round again
    count: int  # how many variations were asked for
    takes: list[list[Text]]
    typed: dict[str, Json] = field(default_factory=dict, compare=False)  # the inputs that the page watches for changes

    @classmethod
    def of(cls, texts: Sequence[Text], inputs: str, count: int, typed: dict[str, Json]) -> "Round":
        """Sorts a run's texts into takes. A lone item lacks the variations that could not be used."""
        takes = min(count, len(texts))
        return cls(inputs, count, [list(texts[take::takes]) for take in range(takes)], typed)

    def is_whole_for(self, items: int) -> bool:
        has_its_takes = len(self.takes) == self.count or (items == 1 and 0 < len(self.takes) < self.count)
        return has_its_takes and all(len(take) == items and not any(one.error for one in take) for take in self.takes)

    def results(self) -> list[Result]:
        texts = (text for variations in zip(*self.takes, strict=True) for text in variations)
        return [text.as_result(item) for item, text in enumerate(texts)]

    def as_stored(self, use: str) -> dict[str, Any]:
        """Gives the round as the page stores it. `use` is the node's id in the run, as a subgraph can be used twice."""
        takes = [{"versions": [{"answers": list(map(asdict, take))}], "chosen": 0} for take in self.takes]
        return {"use": use, "inputs": self.inputs, "count": self.count, "typed": self.typed, "takes": takes}


def typed_in(lists: Mapping[str, Sequence[object]]) -> dict[str, Json]:
    values = {name: lists[name][0] for name in _SHAPING if len(lists.get(name, ())) == 1}
    return {name: value for name, value in values.items() if isinstance(value, str | int | float)}


def round_for(properties: Any, inputs: str) -> Round | None:
    """Finds the last round for the inputs of that digest. A workflow can hold anything, so a damaged one is none."""
    with contextlib.suppress(TypeError, LookupError, AttributeError, ValueError):
        for fields in reversed(_rounds_in(properties)):
            if fields["inputs"] == inputs:
                versions = (take["versions"][take["chosen"]] for take in fields["takes"])
                takes = [list(map(Text.stored, version["answers"])) for version in versions]
                return Round(inputs, fields["count"], takes, fields["typed"])
    return None


def first_report_for(properties: Any, response: str) -> list[str]:
    """Finds the take that has this text among its versions, and gives the report on the one that the model wrote."""
    with contextlib.suppress(TypeError, LookupError, AttributeError, ValueError):
        for take in (take for fields in reversed(_rounds_in(properties)) for take in fields["takes"]):
            versions = [list(map(Text.stored, version["answers"])) for version in take["versions"]]
            for item in zip(*versions, strict=False):
                if any(text.response == response for text in item):
                    return list(item[0].report)
    return []


def for_sharing(properties: Any, uses: Sequence[str], new: dict[str, Any] | None = None) -> None:
    """Leaves in a PNG's record the latest round of each use, and those that the user has worked on."""
    with contextlib.suppress(TypeError, LookupError, AttributeError, ValueError):
        rounds = [*_rounds_in(properties), *([new] if new else [])]
        latest = [*{fields["use"]: fields for fields in rounds if fields["use"] in uses}.values(), *rounds[-1:]]
        wanted = [fields for fields in rounds if fields.get("was_kept") or any(fields is one for one in latest)]
        if wanted:
            properties[PROPERTY] = {"format": _FORMAT, "rounds": wanted}
            properties.pop(_RELEASED_VARIATIONS, None)


def _rounds_in(properties: Any) -> list[Any]:
    if PROPERTY in properties:
        return list(properties[PROPERTY]["rounds"])
    return [
        Round.of(list(map(Text.stored, old["answers"])), old["inputs"], old["count"], typed={}).as_stored(use)
        for use, old in properties.get(_RELEASED_VARIATIONS, {}).items()
    ]
