"""Chooses the engine, the build and the smallest Modal GPU for a job, within the user's cap."""

from dataclasses import replace
from typing import Any

from ...backends.engine import Gpu, Support
from ...backends.installations import Installation
from ...backends.registry import ENGINES, EngineInfo
from ...core.errors import DoesNotFitError, InputError, UnsupportedError
from ...core.options import MODAL_GPUS
from ...core.settings import Settings, settings_path
from ...core.values import Device, Job
from ...llm_resolver import Resolver
from ...planning.builds import Builds, Inspected
from ...planning.demand import Demand
from ...planning.machine import Machine
from ...planning.ranking import best, plans, routes
from ...planning.sizing import Choice, Plan
from .contract import WORKERS

# Memory in GB, and CUDA compute capability. MODAL_GPUS has them from cheapest to dearest.
_GPUS = {
    "T4": (16, 7.5), "L4": (24, 8.9), "A10": (24, 8.6), "L40S": (48, 8.9), "A100-40GB": (40, 8.0),
    "A100-80GB": (80, 8.0), "RTX-PRO-6000": (96, 12.0), "H100": (80, 9.0), "H200": (141, 9.0),
    "B200": (192, 10.0),
}  # fmt: skip
_FOR_THIS_MACHINE: dict[str, Any] = {"device": "auto", "gpu_layers": -1, "memory_reserve_gib": -1}
_CAPABILITY = {"bfloat16": 8.0, "fp8": 8.9, "mxfp4": 8.0, "nvfp4": 10.0}


class _Images:
    """The engines as they are in Modal's images. An unknown architecture shows only there."""

    def offered(self) -> list[EngineInfo]:
        return [engine for engine in ENGINES.values() if engine.name in WORKERS]

    def installations(self, engine: EngineInfo) -> list[Installation]:
        return [Installation(engine)]

    def support(self, installation: Installation) -> Support:
        return Support(installation.engine.name, [Gpu("cuda", "", 0)], features=["bitsandbytes"])

    def python(self, engine: EngineInfo) -> str:
        return ""


def _rented(gpu: str) -> Machine:
    size, capability = _GPUS[gpu]
    card = Device("cuda", gpu, int(size * 1e9), capability=capability)
    no_spill = Device("cpu", "", 0)
    # Plain weights come first, since vLLM runs a batch fastest and a larger GPU can be had.
    return Machine((card, no_spill), formats=("safetensors", "gguf"), keeps_downloads=False)


def choose_gpu(job: Job, demand: Demand, settings: Settings, resolver: Resolver) -> tuple[Choice, str]:
    dearest = MODAL_GPUS.index(settings.modal_max_gpu)
    allowed = MODAL_GPUS[: dearest + 1]
    asked = job.options.modal_gpu
    cap = f"modal_max_gpu in {settings_path()} allows up to {settings.modal_max_gpu}"
    if asked not in ("auto", *allowed):
        raise InputError(f"This workflow asks for a {asked}, but {cap}. Set modal_gpu to auto, or raise the cap.")
    if job.options.engine not in ("auto", *WORKERS):
        raise UnsupportedError(f"Modal has no {job.options.engine} engine. Set engine to auto, {', '.join(WORKERS)}.")
    left_here = tuple(
        f"{name} = {getattr(job.options, name)} is for this machine, and does not apply on Modal."
        for name, default in _FOR_THIS_MACHINE.items()
        if getattr(job.options, name) != default
    )
    builds = Inspected(job, resolver)
    options_there = replace(job.options, **_FOR_THIS_MACHINE)
    demand = _with_engine(builds, replace(demand, options=options_there))
    candidates = allowed if asked == "auto" else [asked]
    problem = ""
    for gpu in candidates:
        try:
            plan = best(plans(builds, demand, _Images(), _rented(gpu)))
        except DoesNotFitError as error:
            problem = error.cause
            continue
        choice = plan.choice
        number_format = _number_format(choice)
        if choice.device.capability < _CAPABILITY.get(number_format, 0):
            problem = f"{choice.profile.label} is in {number_format}, which a {gpu} does not support."
        elif not _is_diminished(plan, demand) or gpu in (asked, allowed[-1]):
            return replace(choice, warnings=left_here), gpu  # the worker gives the plan's warnings itself
    raise DoesNotFitError(f"{problem} Choose another modal_gpu or a smaller model; {cap}.")


def _with_engine(builds: Builds, demand: Demand) -> Demand:
    """Settle the engine once for all GPUs, or a small GPU would be chosen at the price of a slower engine."""
    if list(builds.formats) == ["mlx"]:
        raise UnsupportedError(
            f"{builds.name} is an MLX build, which runs only on a Mac. For Modal, choose its original or a GGUF."
        )
    engines = [route.installation.engine for route in routes(builds, demand, _Images(), _rented(MODAL_GPUS[0]))]
    engine = next((engine for engine in engines if _takes_adapter(builds, engine)), engines[0])
    return replace(demand, options=replace(demand.options, engine=engine.name, device="cuda"))


def _takes_adapter(builds: Builds, engine: EngineInfo) -> bool:
    try:
        builds.adapter(engine.adapter_format)
    except UnsupportedError:
        return False
    return True


def _is_diminished(plan: Plan, demand: Demand) -> bool:
    """Whether a plan has fewer bits or a shorter context than wanted.

    Such a plan is accepted only on a GPU that the user named, or on the largest.
    """
    choice = plan.choice
    options = demand.options
    wanted = min(demand.tokens, options.context_length or choice.profile.shape.context)
    has_fewer_bits = plan.claim.spec.bits and not options.bits
    return bool(has_fewer_bits or plan.ceiling < wanted or choice.instead_of)


def _number_format(choice: Choice) -> str:
    if choice.profile.format == "gguf":
        return "gguf"
    if choice.profile.quantization in _CAPABILITY:
        return choice.profile.quantization
    return choice.profile.precision if choice.options.precision == "auto" else choice.options.precision
