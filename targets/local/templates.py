"""A chat template is untrusted code. A helper process tries it, before the weights come and an engine runs it."""

import dataclasses
from collections.abc import Callable, Collection, Iterator

from ...backends.chat.template import require_place
from ...backends.chat.without_engine import media_kinds, prompt_text
from ...core import limits, wire
from ...core.errors import ModelError
from ...core.process.isolated import Budget, isolated
from ...core.values import Chat
from ...core.watcher import Watcher
from ...llm_profiles import Profile
from ...llm_staging import require_room, stage
from ...planning.sizing import Choice

_KINDS: dict[tuple[str, str], list[str]] = {}  # the kinds of media that each tried template has a place for


def stage_with_sound_template(choice: Choice, needs: Collection[str], limit_gib: float, watcher: Watcher) -> None:
    require_room(choice.snapshots, limit_gib)
    require_sound_template(choice.profile, needs, watcher)
    for snapshot in choice.snapshots:
        stage(snapshot, watcher)


def require_sound_template(profile: Profile, needs: Collection[str], watcher: Watcher) -> None:
    if "text" not in profile.modalities:  # a model for speech has no chat template
        return
    identity = (profile.path, profile.snapshot.stamp())
    if identity not in _KINDS:
        _KINDS[identity] = _in_the_helper(media_kinds, profile, watcher)
    require_place({"image", "audio"} & set(needs), _KINDS[identity])


def rendered(profile: Profile, request: Chat, watcher: Watcher) -> str:
    return "".join(_in_the_helper(prompt_text, profile, watcher, wire.encode(request)))


def _in_the_helper(
    function: Callable[..., Iterator[str]], profile: Profile, watcher: Watcher, *more: object
) -> list[str]:
    if not profile.header:
        small = tuple(file for file in profile.snapshot.files if not file.name.endswith(".safetensors"))
        stage(dataclasses.replace(profile.snapshot, files=small), watcher)
    origin = dataclasses.asdict(profile.header) if profile.header else profile.path
    budget = Budget(
        work=f"The chat template of {profile.label}",
        seconds=limits.TEMPLATE_SECONDS,
        advice="Choose another model.",
        error=ModelError,
    )
    return isolated(function, origin, *more, budget=budget, watcher=watcher)
