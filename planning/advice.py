"""What the user is told about a plan, or the lack of one, and what they can do about it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ..backends.installations import Installation, InstalledEngines
from ..backends.registry import EngineInfo
from ..core.commands import pip_command, where_to_install
from ..core.errors import DoesNotFitError, EngineUnavailableError, HubError, LLMError, UnsupportedError
from ..core.options import ModelOptions
from ..core.values import Device
from ..models.sources.gguf_names import bits_of
from .machine import Machine
from .sizing import Choice

_MAKERS = {"nvidia": "NVIDIA", "amd": "AMD", "radeon": "AMD", "intel": "Intel"}


def how_to_use_gpu(installation: Installation, gpu: Device, python: str) -> str:
    engine = installation.engine
    if engine.has_server_program:
        if installation.program and not installation.is_managed:
            return (
                f"{installation.program} is your own build. Replace it, or install the fast engine {where_to_install()}"
            )
        return f"Install the fast engine {where_to_install()}"
    if packages := engine.gpu_builds.get(_maker_of(gpu)):
        return f"Install: {pip_command(packages, python)}"
    return f"A GGUF model can use it. Install the fast engine {where_to_install()}"


def _maker_of(gpu: Device) -> str:
    if gpu.kind == "cuda":
        return "NVIDIA"
    return next((maker for word, maker in _MAKERS.items() if word in gpu.name.lower()), "")


def about_choice(choice: Choice, machine: Machine, python: Callable[[EngineInfo], str]) -> Iterator[str]:
    if choice.device.kind == "cpu" and choice.options.device == "auto":
        if usable := machine.gpus_for(choice.support):
            gpu, _ = usable[0]
            yield f"{gpu.name} has too little free memory for any of this model, so it runs on the CPU."
        elif idle := machine.any_gpu():
            remedy = how_to_use_gpu(choice.installation, idle, python(choice.engine))
            yield f"This {choice.engine.name} has no GPU support, so the {idle.name} is idle. {remedy}"
    if usual := choice.instead_of:
        yield (
            f"The usual {usual.quantization} build does not fit on {choice.device.name}, so this is the smaller "
            f"{choice.profile.quantization}, which answers a little less well. To have the usual one, set model to "
            f"{usual.label}."
        )
    for name in _unused_options(choice):
        yield (
            f"{name} = {getattr(choice.options, name)} does not apply to {choice.profile.label} on "
            f"{choice.engine.name} ({choice.device.label})."
        )


def about_refusal(problem: LLMError, installation: Installation) -> list[str]:
    """Return the warnings for a refusal.

    Most are routine: only a failure of the Hub or an engine's program gets one.
    """
    if isinstance(problem, HubError):
        return [f"Another build was tried first: {problem}"]
    if isinstance(problem, EngineUnavailableError) and installation.program:
        return [str(problem)]
    return []


def does_not_fit(choice: Choice) -> DoesNotFitError:
    refusal = choice.refusal()
    could_quantise = choice.engine.quantises and not choice.profile.quantization and choice.device.pool != "system"
    if could_quantise and not choice.can_quantise and replace(choice, can_quantise=True).fits():
        return DoesNotFitError(
            refusal.cause, (f"fewer bits, after {pip_command('-U bitsandbytes')}", *refusal.ways_out)
        )
    return refusal


def no_such_gpu(
    options: ModelOptions, installation: Installation, machine: Machine, engines: InstalledEngines
) -> UnsupportedError:
    asked = f"device is {options.device}, but"
    if usable := machine.gpus_for(engines.support(installation)):
        listed = ", ".join(f"{device.label} ({device.name})" for device, _ in usable)
        return UnsupportedError(f"{asked} {installation.engine.name} has only {listed}. Set device to auto.")
    gpu = machine.any_gpu()
    if not gpu:
        return UnsupportedError(f"{asked} no GPU was found on this machine. Set device to auto.")
    remedy = how_to_use_gpu(installation, gpu, engines.python(installation.engine))
    return UnsupportedError(f"{asked} this {installation.engine.name} cannot use the {gpu.name}. {remedy}")


def _unused_options(choice: Choice) -> list[str]:
    options = choice.options
    is_gguf = choice.profile.format == "gguf"
    unused = {
        "gpu_layers": _ignores_gpu_layers(choice),
        "projector": options.projector != "auto" and not is_gguf,
        "precision": options.precision != "auto" and is_gguf,
        "quantization": not _has_asked_quantization(choice),
        "vllm_mode": options.vllm_mode != "auto" and not choice.engine.compiles,
        "context_length": options.context_length > choice.profile.shape.context,
    }
    return [name for name, is_unused in unused.items() if is_unused]


def _ignores_gpu_layers(choice: Choice) -> bool:
    asked = choice.options.gpu_layers
    if choice.device.kind == "cpu":
        return asked > 0
    return asked >= 0 and not choice.engine.splits


def _has_asked_quantization(choice: Choice) -> bool:
    options = choice.options
    stored = choice.profile.quantization
    if options.gguf_build:
        return options.gguf_build in (stored, stored.removeprefix("UD-"), choice.profile.weights)
    if options.bits:
        return choice.can_quantise or bits_of(stored) == options.bits
    return options.quantization == "auto" or not stored or stored in ("F16", "BF16", "F32")
