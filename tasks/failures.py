"""What flows on when some items of a run have failed. The good ones must not be lost, nor lose their places."""

from collections.abc import Mapping

from ..core.errors import LLMError
from ..core.events import Answer, Result
from ..metadata import KEYS


def flowing_on(found: Mapping[int, Result], errors: Mapping[int, LLMError], count: int) -> list[Result]:
    """Gives the results in order, each item's `count` variations together. Raises if there is none."""
    total = len(found) + len(errors)
    if errors and not found:
        error = errors[min(errors)]
        error.args = (f"All {total // count} items failed. Item 1: {error}",) if total > count else error.args
        raise error
    if total == count:
        return [_with_failure_warnings(found[at], errors, count) for at in sorted(found)]
    return [found.get(at) or placeholder(at, f"{_name(at, total, count)}: {errors[at]}") for at in range(total)]


def placeholder(item: int, error: str) -> Result:
    """Holds a failed item's place, since later nodes pair lists by place."""
    return Result(item, (Answer(""),), {**dict.fromkeys(KEYS), "error": error}).with_warning(error)


def _name(at: int, total: int, count: int) -> str:
    item, variation = divmod(at, count)
    return f"Item {item + 1} of {total // count}" + (f", variation {variation + 1}" if count > 1 else "")


def _with_failure_warnings(result: Result, errors: Mapping[int, LLMError], count: int) -> Result:
    """Warns on each of a lone item's variations, since the node shows one at a time."""
    for reason in dict.fromkeys(map(str, errors.values())):
        result = result.with_warning(f"A variation was left out, so you get {count - len(errors)} of {count}. {reason}")
    return result
