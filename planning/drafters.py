"""Whether a model gets a drafter, and with it the engine that drafts. Today that is only on Apple Silicon."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ..backends.engine import Support
from ..backends.installations import Installation
from ..backends.registry import ENGINES
from ..core.errors import EngineUnavailableError, ModelError, UnsupportedError
from ..local_apple import registered_drafters
from .builds import Builds
from .demand import NOUNS, Demand
from .history import PastRuns
from .sizing import Choice

_NO_DRAFTER = "No drafter is registered for this model."


def with_drafters(
    choice: Choice, demand: Demand, builds: Builds, support: Callable[[Installation], Support], history: PastRuns
) -> Iterator[Choice]:
    """Yield the choice with a drafter if it should have one, and then without one if it may."""
    if choice.engine.uses_drafters:
        yield _as_asked(choice, builds)
        return
    if not choice.engine.faster_twin or choice.options.engine != "auto":
        yield choice
        return
    twin = Installation(ENGINES[choice.engine.faster_twin])
    needed = set(demand.abilities)
    if demand.items > 1:
        needed.add("batch")
    # A model that has needed the plain engine stays on it, so that a mixed graph loads it again at most once.
    if lacking := sorted(needed - twin.engine.abilities):
        stays = f"This model has needed {choice.engine.name} before, and changing engine would load it again."
        yield replace(choice, reason=f"{twin.engine.name} does not take {NOUNS[lacking[0]]}.", stays_undrafted=stays)
    elif reason := history.undrafted.get(choice.profile.path):
        yield replace(choice, reason=reason)
    elif choice.options.speculative == "off":
        yield replace(choice, reason="Speculative decoding is switched off.")
    else:
        yield from _if_it_has_a_drafter(choice, twin, builds, support)


def _if_it_has_a_drafter(
    choice: Choice, twin: Installation, builds: Builds, support: Callable[[Installation], Support]
) -> list[Choice]:
    try:
        on_twin = replace(choice, installation=twin, support=support(twin))
        drafters = registered_drafters(choice.profile, on_twin.support)
        if not drafters:
            return [replace(choice, reason=_NO_DRAFTER)]
        mode, repository = next(iter(drafters.items()))
        if not choice.profile.snapshot.repository and not builds.has_drafter(repository):
            reason = f"For a local model, {repository} is fetched only with engine on {twin.engine.name}."
            return [replace(choice, reason=reason)]
        return [_drafted(on_twin, mode, repository, builds), choice]
    except (EngineUnavailableError, ModelError, UnsupportedError) as problem:
        reason = f"Speculative decoding is not available: {problem}"
        # `stays_undrafted` saves asking the Hub again for each request.
        return [replace(choice, reason=reason, stays_undrafted=reason)]


def _as_asked(choice: Choice, builds: Builds) -> Choice:
    asked = choice.options.speculative
    drafters = registered_drafters(choice.profile, choice.support)
    mode = next(iter(drafters), "lookup") if asked == "auto" else asked
    if mode in ("off", "lookup"):
        return replace(choice, speculative=mode, reason=_NO_DRAFTER if asked == "auto" else "")
    if mode not in drafters:
        raise UnsupportedError(f"No {mode} drafter is registered for {choice.profile.label}. Set speculative to auto.")
    try:
        return _drafted(choice, mode, drafters[mode], builds)
    except UnsupportedError as problem:
        if asked != "auto":
            raise
        return replace(choice, speculative="lookup", reason=str(problem))


def _drafted(choice: Choice, mode: str, repository: str, builds: Builds) -> Choice:
    reason = f"A {mode} drafter is registered and fits."
    drafted = replace(choice, speculative=mode, drafter=builds.drafter(repository), reason=reason)
    if not drafted.fits():
        raise UnsupportedError(f"The drafter {repository} does not fit in memory beside the model.")
    return drafted
