"""The little that planning remembers of earlier runs. Planning only reads it; a run that starts writes it."""

import contextlib
import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import StorageError
from ..core.storage import read_record, write_record

REPEAT_RUNS = 3


@dataclass(frozen=True)
class PastRuns:
    home: Path | None = None
    undrafted: dict[str, str] = field(default_factory=dict)  # models that stay without a drafter, each with why

    def runs(self, reference: str) -> int:
        """How often a model has run on an engine that compiles, counted up to REPEAT_RUNS."""
        if not self.home:
            return 0
        with contextlib.suppress(ValueError, StorageError):
            record = read_record(_path(self.home, reference))
            return int(str(record.get("runs", 0)))
        return 0

    def count_run(self, reference: str) -> None:
        if not self.home:
            return
        runs = self.runs(reference)
        if runs < REPEAT_RUNS:
            with contextlib.suppress(StorageError):
                write_record(_path(self.home, reference), {"runs": runs + 1})


def _path(home: Path, reference: str) -> Path:
    return home / "engines" / f"vllm-runs-{hashlib.sha256(reference.encode()).hexdigest()[:16]}.json"
