"""Picks the projector that suits the device: a CPU that computes in bfloat16 encodes pictures faster with BF16."""

from dataclasses import replace

from ..llm_profiles import Profile
from .builds import Builds
from .machine import Machine
from .sizing import Choice


def with_the_faster_projector(choice: Choice, builds: Builds, machine: Machine) -> Choice:
    """Choose the BF16 projector where it is faster, unless that costs a second download, now or back on a GPU."""
    usual = choice.profile
    if not usual.bfloat16_projector:
        return choice
    retyped = usual.with_projector(usual.bfloat16_projector)

    def is_here(profile: Profile) -> bool:
        files = tuple(file for file in profile.snapshot.files if file.name == profile.projector)
        return machine.keeps_downloads and not builds.bytes_to_download([replace(profile.snapshot, files=files)])

    is_faster = choice.device.kind == "cpu" and "cpu_bfloat16" in choice.support.features
    if is_here(usual):
        takes_it = is_faster and is_here(retyped)
    else:
        takes_it = is_here(retyped) or (is_faster and not machine.any_gpu())
    return replace(choice, profile=retyped) if takes_it else choice
