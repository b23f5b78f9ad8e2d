"""A chat template is a stranger's program. The helper tries it, before the weights come and an engine runs it."""

import dataclasses

from ..backends.chat.trial import try_template
from ..core import limits, wire
from ..core.errors import ModelError
from ..core.process.isolated import Budget, isolated
from ..core.values import Chat
from ..core.watcher import Watcher
from ..llm_profiles import Profile
from ..llm_staging import require_room, stage
from ..planning.sizing import Choice

_TRIED = set[tuple[str, str]]()


def stage_with_sound_template(choice: Choice, limit_gib: float, watcher: Watcher) -> None:
    require_room(choice.snapshots, limit_gib)
    profile = choice.profile
    if (identity := (profile.path, profile.snapshot.stamp())) not in _TRIED:
        _in_the_helper(profile, None, watcher)
        _TRIED.add(identity)
    for snapshot in choice.snapshots:
        stage(snapshot, watcher)


def rendered(profile: Profile, request: Chat, watcher: Watcher) -> str:
    return "".join(_in_the_helper(profile, wire.encode(request), watcher))


def _in_the_helper(profile: Profile, request: bytes | None, watcher: Watcher) -> list[str]:
    if not profile.header:
        small = tuple(file for file in profile.snapshot.files if not file.name.endswith(".safetensors"))
        stage(dataclasses.replace(profile.snapshot, files=small), watcher)
    origin = dataclasses.asdict(profile.header) if profile.header else profile.path
    budget = Budget(
        f"The chat template of {profile.label}", limits.TEMPLATE_SECONDS, "Choose another model.", ModelError
    )
    return isolated(try_template, origin, request, budget=budget, watcher=watcher)
