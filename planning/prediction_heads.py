"""Speculation with the head for multi-token prediction (MTP) that a model's makers trained with it."""

from dataclasses import replace

from ..core.errors import UnsupportedError
from ..llm_profiles import catalogue, catalogue_name_of
from .builds import Builds
from .sizing import Choice


def with_its_head(choice: Choice, builds: Builds) -> Choice:
    if choice.options.speculative == "mtp":
        return _with_the_head_asked_for(choice, builds)
    return replace(choice, may_try_head=_may_try_head(choice))


def _may_try_head(choice: Choice) -> bool:
    """Whether to try the model's head: only with `auto`, on a `llama-server` program, if it costs no download."""
    is_a_program = choice.profile.format == "gguf" and bool(choice.installation.program)
    return choice.options.speculative == "auto" and choice.profile.has_own_head and is_a_program


def _with_the_head_asked_for(choice: Choice, builds: Builds) -> Choice:
    profile = choice.profile
    if profile.has_own_head:
        return replace(choice, speculative="mtp")
    name = catalogue_name_of(profile.snapshot.repository)
    head = profile.head
    if profile.format != "gguf" and name and catalogue()[name].mlx_drafter:
        head = builds.drafter(catalogue()[name].mlx_drafter)
    if not head:
        where = " Builds that have one often say MTP in their name." if profile.format == "gguf" else ""
        raise UnsupportedError(f"{profile.label} has no head for mtp. Set speculative to auto.{where}")
    drafted = replace(choice, speculative="mtp", drafter=head)
    if not drafted.fits():
        raise UnsupportedError(f"The mtp head does not fit in memory beside {profile.label}. Set speculative to auto.")
    return drafted
