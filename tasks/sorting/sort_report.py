"""What a sorting run found and did, in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...dataset.report_lines import duration, named
from ...dataset.text import encoded
from .moving import Moved
from .verdicts import BLURRY, DUPLICATE, UNWANTED, SortVerdict

_HEADINGS = {BLURRY: "Blurry", DUPLICATE: "Near duplicates", UNWANTED: "Fail the criteria", "": "Dropped by you"}
_MOST_PROBLEMS = 200


@dataclass
class SortReport:
    folder: Path
    verdicts: Sequence[SortVerdict] = ()
    moved: Moved | None = None
    videos: Sequence[str] = ()
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unsaved: str = ""  # why Review will not have the verdicts
    worth_retrying: bool = False  # whether the engine failed, rather than a file
    seconds: float = 0

    def __str__(self) -> str:
        return encoded("\n".join(self._lines())).decode()

    def _lines(self) -> Iterator[str]:
        dropped = [verdict for verdict in self.verdicts if verdict.is_dropped]
        kept = len(self.verdicts) - len(dropped)
        yield f"Keep {kept}, drop {len(dropped)} in {self.folder} ({duration(self.seconds)})."
        if self.moved:
            yield str(self.moved)
        elif dropped:
            yield "Nothing was moved. To move them, run again with apply, or do it in Review."
        for reason, heading in _HEADINGS.items():
            if names := [_with_detail(verdict) for verdict in dropped if verdict.reason == reason]:
                yield f"{heading} ({len(names)}): {named(names)}."
        if overruled := [verdict.name for verdict in self.verdicts if verdict.reason and not verdict.is_dropped]:
            yield f"Kept by you ({len(overruled)}): {named(overruled)}."
        if self.problems:
            yield f"Could not be judged, and stay ({len(self.problems)}):"
            yield from self.problems[:_MOST_PROBLEMS]
        if self.videos:
            yield f"Videos are not sorted, and stay ({len(self.videos)}): {named(self.videos)}."
        if self.unsaved:
            yield f"Review cannot show these verdicts, since nothing can be saved in the folder: {self.unsaved}."
        yield from self.notes


def _with_detail(verdict: SortVerdict) -> str:
    return f"{verdict.name} [{verdict.detail}]" if verdict.detail else verdict.name
