"""Ranks the ways to run a model. It writes nothing, and reads only through the builds and engines that it is given.

The order: all of it on a GPU, then part of it, then the CPU. Within each, a build that is already here beats a
download, a quantised build beats a plain one, and the faster engine comes first.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..backends.engine import Support
from ..backends.installations import Installation, InstalledEngines
from ..backends.registry import ENGINES, EngineInfo
from ..core.commands import pip_command
from ..core.errors import EngineUnavailableError, HubError, InputError, LLMError, ModelError, UnsupportedError
from ..core.values import GIB, SPECIALITIES, Device
from ..llm_profiles import Profile
from ..local_apple import require_portable_format, working_set
from ..models.sources.gguf_names import bits_of
from . import advice
from .builds import Builds
from .demand import Demand, require_abilities, require_senses
from .drafters import with_drafters
from .history import REPEAT_RUNS
from .machine import Machine, default_reserve
from .prediction_heads import with_its_head
from .projector_type import with_the_faster_projector
from .sizing import Choice, Plan

_LARGE_BATCH = 16
_DESKTOP = GIB  # what a desktop and ComfyUI itself commonly hold of a card
_LEAST_BITS = 3  # a build with fewer bits is too damaged to be chosen automatically


@dataclass(frozen=True)
class Route:
    format: str
    installation: Installation


@dataclass(frozen=True)
class Refusal:
    """Why a route cannot be taken."""

    error: LLMError


def plans(builds: Builds, demand: Demand, engines: InstalledEngines, machine: Machine) -> Iterator[Plan | Refusal]:
    """Yield plans and refusals, best first. A build or an engine is looked at only when its turn comes."""
    return _Ranker(builds, demand, engines, machine).rank()


def best(ranking: Iterable[Plan | Refusal]) -> Plan:
    """Return the first plan, or else raise the most telling refusal. A missing engine is the least telling."""
    errors = []
    for entry in ranking:
        if isinstance(entry, Plan):
            return entry
        errors.append(entry.error)
    raise min(errors, key=lambda error: isinstance(error, EngineUnavailableError))


def routes(builds: Builds, demand: Demand, engines: InstalledEngines, machine: Machine) -> list[Route]:
    options = demand.options
    allowed = _allowed_engines(demand, engines, machine)
    pairs = [(form, engine) for engine in allowed for form in engine.formats if form in builds.formats]
    if not pairs:
        able = [engine.name for engine in ENGINES.values() if set(builds.formats) & set(engine.formats)]
        raise UnsupportedError(
            f"{builds.name} has {' and '.join(builds.formats)} weights, which the {options.engine} engine does not run "
            f"here. Set engine to {' or '.join(able)}, or choose another build of the model."
        )
    able_pairs = [(form, engine) for form, engine in pairs if demand.abilities <= engine.abilities]
    if not able_pairs:
        _, first_engine = pairs[0]
        require_abilities(first_engine, demand.abilities)
    # A build that was fetched for the GPU would take many times a GGUF's memory on the CPU.
    leaves_gpu_idle = options.device == "cpu" and len(machine.devices) > 1
    prefers_downloaded = machine.keeps_downloads and not leaves_gpu_idle

    def rank(pair: tuple[str, EngineInfo]) -> tuple[bool, int, bool]:
        form, engine = pair
        ignores_bits = bool(options.bits) and form == "safetensors" and not engine.quantises
        has_head_start = prefers_downloaded and builds.is_downloaded(form)
        return not has_head_start, machine.formats.index(form), ignores_bits

    return [
        Route(form, installation)
        for form, engine in sorted(able_pairs, key=rank)
        for installation in engines.installations(engine)
    ]


def _allowed_engines(demand: Demand, engines: InstalledEngines, machine: Machine) -> list[EngineInfo]:
    options = demand.options
    if options.engine != "auto":
        return [ENGINES[options.engine]]
    allowed = [engine for engine in engines.offered() if engine.chosen_on in ("", machine.devices[0].kind)]
    if options.speculative in ("auto", "off"):  # an engine that drafts is then reached through its twin
        return [engine for engine in allowed if not engine.uses_drafters]
    return allowed


@dataclass
class _Ranker:
    builds: Builds
    demand: Demand
    engines: InstalledEngines
    machine: Machine

    def rank(self) -> Iterator[Plan | Refusal]:
        self._require_device()
        if len(self.builds.formats) == 1:  # check the only build now, so that no engine is started for nothing
            [form] = self.builds.formats
            require_senses(self.builds.profiles(form)[0], self.demand.senses)
        elif "speech" in self.demand.needs:  # a catalogue model, which the error is to name as it was typed
            raise UnsupportedError(f"{self.builds.name} is not a Whisper model. Choose auto, or whisper-small.")
        remaining = routes(self.builds, self.demand, self.engines, self.machine)
        notes: list[str] = []
        too_large: dict[Route, Choice] = {}
        for tier in (self._whole_on_gpu, self._split, self._on_cpu):
            for route in list(remaining):
                try:
                    choice = tier(route)
                    if choice and choice.fits():
                        remaining.remove(route)
                        yield from self._plans(choice, notes)
                    elif choice:
                        too_large[route] = choice
                except (EngineUnavailableError, UnsupportedError, HubError) as problem:
                    remaining = [other for other in remaining if other != route]
                    notes += advice.about_refusal(problem, route.installation)
                    yield Refusal(problem)
        for choice in too_large.values():
            yield Refusal(advice.does_not_fit(choice))
        if remaining and not too_large:  # these routes work, but not on the device that was asked for
            yield Refusal(
                advice.no_such_gpu(self.demand.options, remaining[0].installation, self.machine, self.engines)
            )

    def _whole_on_gpu(self, route: Route) -> Choice | None:
        choices = self._on_gpu(route)
        if not choices:
            return None
        usual = choices[0]
        if usual.fits(whole=True):
            return usual
        # A mixture loses little with its idle experts in system memory, and more in a smaller build.
        if usual.profile.shape.expert_parameters and "fits" in usual.support.features and usual.fits():
            return usual
        if not usual.spill:
            return _first_that_fits(choices)
        if self._is_here(usual):  # splitting it beats a second download of the same model
            choices = [choice for choice in choices if self._is_here(choice)]
        # A smaller build that would be split all the same, once the desktop has its share, is the worst of both.
        return next((choice for choice in choices if _fits_beside_the_desktop(choice)), None)

    def _split(self, route: Route) -> Choice | None:
        return _first_that_fits([choice for choice in self._on_gpu(route) if choice.spill])

    def _on_cpu(self, route: Route) -> Choice | None:
        wanted = self.demand.options.device
        gpu = self._gpu(route)
        if gpu:
            device, _ = gpu
            # Only an engine that is made to share with the CPU is moved there from a GPU that is too small.
            if not route.installation.engine.splits or device.pool == "system":
                return None
        if wanted not in ("auto", "cpu"):
            return None
        return _first_that_fits(self._choices(route, self.machine.cpu))

    def _on_gpu(self, route: Route) -> list[Choice]:
        gpu = self._gpu(route)
        return self._choices(route, *gpu) if gpu else []

    def _gpu(self, route: Route) -> tuple[Device, str] | None:
        wanted = self.demand.options.device
        if wanted == "cpu":
            return None
        for device, handle in self.machine.gpus_for(self.engines.support(route.installation)):
            if wanted in ("auto", "gpu", device.kind, device.label):
                return device, handle
        return None

    def _is_here(self, choice: Choice) -> bool:
        return self.machine.keeps_downloads and not self.builds.bytes_to_download([choice.profile.snapshot])

    def _choices(self, route: Route, device: Device, gpu: str = "") -> list[Choice]:
        """Return a route's choices on a device: the usual build, and then smaller ones."""
        support = self.engines.support(route.installation)
        usual, *smaller = self.builds.profiles(route.format)
        first = self._placed(self._choice(usual, route.installation, support, device), device, gpu)
        choices = [first]
        for profile in smaller:
            if bits_of(profile.quantization) >= _LEAST_BITS:
                choices.append(self._placed(replace(first, profile=profile, instead_of=usual), device, gpu))
        return choices

    def _choice(self, profile: Profile, installation: Installation, support: Support, device: Device) -> Choice:
        engine = installation.engine
        options = self.demand.options
        require_senses(profile, self.demand.senses)
        require_abilities(engine, profile.modalities & SPECIALITIES)
        require_portable_format(profile, engine, device)
        self._require_architecture(profile, engine, support)
        quantisable = engine.quantises and not profile.quantization and "tags" not in profile.modalities
        has_bitsandbytes = "bitsandbytes" in support.features
        if quantisable and options.bits and not has_bitsandbytes:
            raise EngineUnavailableError(f"Loading in {options.quantization} needs: {pip_command('-U bitsandbytes')}")
        may_quantise_here = device.kind != "mps" or bool(options.bits)
        looks_up = options.speculative in ("auto", "lookup") and "lookup" in engine.abilities
        looks_up &= "text" in profile.modalities
        return Choice(
            profile=profile,
            installation=installation,
            support=support,
            device=device,
            options=options,
            reserve=0,
            working_set=0,
            can_quantise=quantisable and has_bitsandbytes and may_quantise_here,
            speculative="lookup" if looks_up else "off",
            adapter=self.builds.adapter(engine.adapter_format),
            compiled=engine.compiles and self._repays_compiling(profile, device),
        )

    def _placed(self, choice: Choice, device: Device, gpu: str = "") -> Choice:
        machine = self.machine
        typed = self.demand.options.memory_reserve_gib
        reserve_gib = typed if typed >= 0 else machine.reserve_gib
        reserve = int(reserve_gib * GIB) if reserve_gib >= 0 else default_reserve(device)
        available = machine.available(device)
        for resident in machine.residents:  # a copy that is loaded evidently fits, however the measurements waver
            if available is not None and (resident.path, resident.device) == (choice.profile.path, device):
                available = max(available, resident.memory + reserve)
        splits = choice.engine.splits and device.pool != "system"
        return replace(
            choice,
            device=device,
            gpu=gpu,
            reserve=reserve,
            working_set=working_set(device, choice.support),
            available=available,
            spill=machine.cpu.total - default_reserve(machine.cpu) if splits else 0,
        )

    def _plans(self, choice: Choice, notes: Sequence[str]) -> Iterator[Plan]:
        if choice.spill and not choice.fits_now() and choice.options.device == "auto":  # crowded out of the GPU
            on_cpu = self._placed(choice, self.machine.cpu)
            if on_cpu.fits():
                choice = on_cpu
        choice = with_the_faster_projector(choice, self.builds, self.machine)
        choice = with_its_head(choice, self.builds)
        for option in with_drafters(
            choice=choice,
            demand=self.demand,
            builds=self.builds,
            support=self.engines.support,
            history=self.machine.history,
        ):
            warnings = (*notes, *option.warnings, *advice.about_choice(option, self.machine, self.engines.python))
            yield from replace(option, warnings=warnings).plans(self.demand)

    def _repays_compiling(self, profile: Profile, device: Device) -> bool:
        """Whether the engine should compile. A resident server is never rebuilt, so this applies to its next start."""
        mode = self.demand.options.vllm_mode
        if mode != "auto":
            return mode == "throughput"
        is_used_much = self.demand.items >= _LARGE_BATCH or self.machine.history.runs(profile.reference) >= REPEAT_RUNS
        return is_used_much and device.kind != "cpu"  # compiling gains its speed from CUDA graphs

    def _require_architecture(self, profile: Profile, engine: EngineInfo, support: Support) -> None:
        if support.architectures is None or profile.architecture in support.architectures:
            return
        if profile.remote_code:
            raise ModelError(
                f"{profile.label} is refused: it needs code from its repository, which is never run. "
                "Choose a GGUF build of it."
            )
        raise UnsupportedError(
            f"{support.version} cannot chat with the architecture {profile.architecture!r} of {profile.label}. "
            f"If the model is new, update with: {pip_command(f'--upgrade {engine.name}', self.engines.python(engine))}"
        )

    def _require_device(self) -> None:
        wanted = self.demand.options.device
        known = ["auto"]
        for device in self.machine.devices:
            known += [device.label, device.kind]
        if wanted not in known and wanted.partition(":")[0] != "gpu":
            raise InputError(
                f"This machine has no device {wanted!r}. Set device to one of {', '.join(dict.fromkeys(known))}."
            )


def _fits_beside_the_desktop(choice: Choice) -> bool:
    return replace(choice, reserve=choice.reserve + _DESKTOP).fits(whole=True)


def _first_that_fits(choices: Sequence[Choice]) -> Choice | None:
    """Return the first choice that fits, or else the smallest, so that the refusal can give its figures."""
    if not choices:
        return None
    return next((choice for choice in choices if choice.fits()), choices[-1])
