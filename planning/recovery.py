"""Finds the next plan in the ranking that may not fail in the same way as the last."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..core.errors import EngineError, HubRefusedError, LLMError, OutOfMemoryError
from ..core.values import GIB
from .builds import Builds
from .ranking import Refusal
from .sizing import Choice, Plan

_SMALL_DOWNLOAD = GIB  # nothing larger is fetched on the chance that it helps
_CLEARLY_SMALLER = 0.9
RAN_OUT = "Memory ran out once. Idle models were unloaded, and it was run again in less memory."


@dataclass(frozen=True)
class Setback:
    error: LLMError
    was_loaded: bool


def recover(setback: Setback, plan: Plan, ranking: Iterable[Plan | Refusal], builds: Builds) -> Plan | None:
    """Return the next plan, with a warning that says what happened, or None if the error stands."""
    candidates = (entry for entry in ranking if isinstance(entry, Plan))
    if isinstance(setback.error, OutOfMemoryError):
        return _with_note(_smaller(plan, candidates), RAN_OUT)
    if setback.was_loaded:  # requests were under way, and would only bring down the next engine too
        return None
    later = _after(plan.choice, candidates)
    if plan.choice.drafter:
        return _without_drafter(setback.error, plan, later)
    if isinstance(setback.error, EngineError | HubRefusedError):
        return _stand_in(setback.error, plan, later, builds)
    return None


def _without_drafter(error: LLMError, failed: Plan, later: Iterator[Plan]) -> Plan | None:
    """Return the next plan without a drafter. Only a drafter that nobody asked for is dropped, so nothing warns."""
    options = failed.choice.options
    if options.engine != "auto" or options.speculative != "auto":
        return None
    reason = f"Speculative decoding is not available: {error}"
    return next((replace(other, reason=reason) for other in later if not other.choice.drafter), None)


def _stand_in(error: LLMError, failed: Plan, later: Iterator[Plan], builds: Builds) -> Plan | None:
    """Return a plan with another engine or build, if it needs little or no download."""
    for other in later:
        is_same_download = isinstance(error, HubRefusedError) and other.choice.profile == failed.choice.profile
        if not is_same_download and builds.bytes_to_download(other.choice.snapshots) < _SMALL_DOWNLOAD:
            return _with_note(other, f"{_label(failed)} failed, so this is {_label(other)}. The failure: {error}")
    return None


def _label(plan: Plan) -> str:
    return f"{plan.choice.profile.label} on {plan.choice.support.version}"


def _is_same_route(one: Choice, other: Choice) -> bool:
    return (one.installation, one.profile.path, one.drafter) == (other.installation, other.profile.path, other.drafter)


def _after(failed: Choice, candidates: Iterator[Plan]) -> Iterator[Plan]:
    from_failed = itertools.dropwhile(lambda plan: not _is_same_route(plan.choice, failed), candidates)
    return (plan for plan in from_failed if not _is_same_route(plan.choice, failed))


def _smaller(failed: Plan, candidates: Iterator[Plan]) -> Plan | None:
    from_failed = itertools.dropwhile(lambda plan: not _is_same_route(plan.choice, failed.choice), candidates)
    same_files = itertools.takewhile(lambda plan: _is_same_route(plan.choice, failed.choice), from_failed)
    no_larger = [plan for plan in same_files if plan.rows <= failed.rows and plan.memory <= failed.memory]
    # An engine that takes its memory on loading has to load again for each try, so its steps must be real ones.
    tries_are_cheap = not failed.choice.engine.fixed_context
    for plan in no_larger:
        if plan.memory < _CLEARLY_SMALLER * failed.memory or (tries_are_cheap and plan.rows < failed.rows):
            return plan
    return next((plan for plan in reversed(no_larger) if plan.rows < failed.rows), None)


def _with_note(plan: Plan | None, warning: str) -> Plan | None:
    if plan is None:
        return None
    return replace(plan, notes=(warning,))
