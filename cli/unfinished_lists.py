"""Keeps the finished prompts of a list that was stopped, or had a bad row, until the same command has made the rest."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.events import Answer, Result
from ..core.storage import read_record, write_record
from ..tasks.asking import Done
from ..tasks.write.order import Order


@contextlib.contextmanager
def carried_on(
    home: Path, ideas: Path, flags: Mapping[str, object], orders: Sequence[Order], count: int
) -> Iterator[Done]:
    """Gives what the last run finished, by place. Rows are known by their words, so one can be mended alone."""
    path = home / "unfinished-lists" / f"{_digest(ideas.resolve())}.json"
    stamps = [_stamp(value) for flag in flags.values() for value in (flag if isinstance(flag, list) else [flag])]
    guides = {order.guide.name: order.guide for order in orders}
    shared = _digest([sorted(flags.items()), stamps, orders[0].cast])
    of_guides = {name: _digest(guide) for name, guide in guides.items()}
    keys = [
        _digest([shared, of_guides[order.guide.name], order.question.prompt, order.options, variation])
        for order in orders
        for variation in range(count)
    ]
    earlier = _read(path)
    done = {at: _result(at, earlier[key]) for at, key in enumerate(keys) if key in earlier}
    try:
        yield done
    finally:
        if 0 < len(done) < len(keys):
            write_record(path, {"prompts": {keys[at]: [one.response, one.metadata] for at, one in done.items()}})
        elif done:
            path.unlink(missing_ok=True)


def _read(path: Path) -> Any:
    """Reads the stored prompts. A damaged record counts as empty, which only costs writing them again."""
    with contextlib.suppress(ValueError):
        return read_record(path).get("prompts", {})
    return {}


def _result(at: int, stored: Any) -> Result:
    response, metadata = stored
    return Result(at, (Answer(response),), metadata, tuple(metadata.get("warnings") or ()))


def _stamp(flag: object) -> int:
    return flag.stat().st_mtime_ns if isinstance(flag, Path) and flag.exists() else 0


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
