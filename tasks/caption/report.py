"""Where a captioning run stands, in words."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ...core.errors import InputError
from ...core.events import Json, Warned
from ...core.watcher import Watcher
from ...dataset.items import LeftOut
from ...dataset.parts import AVOIDED, CUT_OFF, MADE_UP_SPEECH, WITHOUT_SPEECH
from ...dataset.report_lines import duration, left_out_lines, named, problem_line
from ..tagging.real_tags import LEFT_OUT, NOT_CHECKED
from .decision import Skip

_MOST_PROBLEMS = 200
_FLAWS = {
    CUT_OFF: "Cut off, and ended at a sentence or tag ({}); a higher max_new_tokens redoes them",
    MADE_UP_SPEECH: "Still quote speech that was not heard after a second try ({}); Review flags them",
    WITHOUT_SPEECH: "Written without their speech ({}); the next run redoes them, once the speech model runs",
    AVOIDED: "Still have a word to avoid after a second try ({}); Review flags them",
}


@dataclass
class Report:
    folder: Path
    written: int = 0
    last: str = ""
    waiting: dict[str, None] = field(default_factory=dict)  # the names of the items still to do, in order
    skips: dict[Skip, list[str]] = field(default_factory=dict)
    left_out: dict[LeftOut, list[str]] = field(default_factory=dict)
    flaws: dict[str, list[str]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: Counter[str] = field(default_factory=Counter)
    unreal_tags: Counter[str] = field(default_factory=Counter)  # tags that were left out as not real
    worth_retrying: bool = False  # whether the engine or the disk failed, rather than a file
    is_finished: bool = False
    seconds: float = 0

    @property
    def skipped(self) -> int:
        return sum(map(len, self.skips.values()))

    @contextlib.contextmanager
    def about(self, name: str, watcher: Watcher) -> Iterator[None]:
        """Notes an InputError of the block as a problem with `name`, and lets the run go on."""
        try:
            yield
        except InputError as error:
            self.add_problem(name, error, watcher)

    def note_tags(self, checks: Json) -> None:
        """Takes in what the report on one answer says of its tags."""
        for line in map(str, checks if isinstance(checks, list) else ()):
            if line.startswith(LEFT_OUT):
                self.unreal_tags.update(line.removeprefix(LEFT_OUT).split(", "))
            elif line == NOT_CHECKED and f"{line}." not in self.notes:
                self.notes.append(f"{line}.")

    def add_problem(self, name: str, error: Exception, watcher: Watcher) -> None:
        self.problems.append(problem_line(name, error))
        self.worth_retrying |= not isinstance(error, InputError)
        watcher.emit(Warned(self.problems[-1].encode("utf-8", "replace").decode()))

    def __str__(self) -> str:
        return "\n".join(self._lines()).encode("utf-8", "replace").decode()

    def _lines(self) -> Iterator[str]:
        yield (
            f"Captioned {self.written}, skipped {self.skipped}, failed {len(self.problems)} "
            f"in {self.folder} ({duration(self.seconds)})."
        )
        if self.waiting:
            ending = "The limit was reached" if self.is_finished else "The run did not finish"
            going_on = "Set limit to 0 for the rest." if self.is_finished else "Run again to carry on."
            after = f" after {self.last}" if self.last else ""
            yield f"{ending}{after}. Still to do ({len(self.waiting)}): {named(list(self.waiting))}. {going_on}"
        yield from self.notes
        if self.unreal_tags:
            yield f"{LEFT_OUT}{named([tag for tag, _ in self.unreal_tags.most_common()])}."
        yield from self.problems[:_MOST_PROBLEMS]
        if len(self.problems) > _MOST_PROBLEMS:
            yield f"… and {len(self.problems) - _MOST_PROBLEMS} more."
        yield from (f"{_FLAWS[flaw].format(len(names))}: {named(names)}." for flaw, names in self.flaws.items())
        yield from (f"Skipped ({len(names)}): {named(names)}. These {why.value}." for why, names in self.skips.items())
        yield from left_out_lines(self.left_out)
        yield from (f"Warning ({count}×): {warning}" for warning, count in self.warnings.most_common(10))
