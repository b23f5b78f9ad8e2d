"""Fits one build and its context to one device: number type, quantisation, the GPU's share and the cache's size."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..backends.engine import Support
from ..backends.installations import Installation
from ..backends.registry import EngineInfo
from ..core.errors import DoesNotFitError
from ..core.options import ModelOptions
from ..core.values import GIB, Device, LoadSpec, Room, gib, round_up
from ..llm_profiles import Estimate, Profile, Snapshot, estimate, working_bytes
from ..resident_manager import Claim
from .demand import Demand

BASE_CONTEXT = 4096
_LEAST_CONTEXT = 1024
_MOST_BATCH_TOKENS = 32_768
_CONTEXT_STEP = 256
# The most of the room that 8-bit weights may take: they are slower than 4-bit ones, and not worth a full GPU.
_MOST_SHARE_IN_8_BITS = 0.85
_SPLIT_SHARES = (1.0, 0.75, 0.5, 0.25)  # shares of the GPU's room; the later ones are for when memory runs out


@dataclass(frozen=True)
class Variant:
    """One way to load a build."""

    precision: str = "auto"
    bits: int = 0
    gpu_bytes: int = 0  # the bytes on the GPU, if the rest is to stay in system memory

    @property
    def value_bytes(self) -> int:
        return 4 if self.precision == "float32" else 2


@dataclass(frozen=True)
class Plan:
    choice: "Choice"
    claim: Claim
    cache_tokens: int  # the cache's size, for all the requests that run together
    ceiling: int  # the longest request that this choice could ever take
    rows: int
    gpu_share: float  # the share of the model's memory that is on the GPU
    reason: str
    warnings: tuple[str, ...]
    notes: tuple[str, ...] = ()  # warnings about how the run came to this plan

    @property
    def memory(self) -> int:
        return self.claim.at_load + self.claim.in_use

    def room(self, resident: LoadSpec) -> Room:
        tokens = resident.context or self.cache_tokens
        item_tokens = min(tokens, self.ceiling)
        return Room(item_tokens, tokens, self.rows, self.claim.spec.memory_cap)


@dataclass(frozen=True)
class Choice:
    """A build on an engine on a device.

    Whether it fits goes by the device's size, so that what is downloaded does not depend on what else is open.
    How it is then loaded goes by the memory that is free.
    """

    profile: Profile
    installation: Installation
    support: Support
    device: Device
    options: ModelOptions
    reserve: int
    working_set: int  # the most that the device should hold
    available: int | None = None  # bytes that a model could have now, from `Machine.available`
    gpu: str = ""  # the engine's own name for the device, where it sees several
    spill: int = 0  # system memory that can hold what the GPU cannot
    can_quantise: bool = False
    speculative: str = "off"
    may_try_head: bool = False  # whether mtp may get a trial on this machine, if there is room
    adapter: tuple[Snapshot, str] | None = None
    drafter: Snapshot | None = None
    compiled: bool = False
    instead_of: Profile | None = None  # the usual build, if this is a smaller one
    reason: str = ""  # why it was chosen, if there is more to say than how it fits
    stays_undrafted: str = ""  # why this model should do without a drafter from now on
    warnings: tuple[str, ...] = ()

    @property
    def engine(self) -> EngineInfo:
        return self.installation.engine

    @property
    def snapshots(self) -> list[Snapshot]:
        snapshots = [self.profile.snapshot]
        if self.adapter:
            adapter, _ = self.adapter
            snapshots.append(adapter)
        if self.drafter:
            snapshots.append(self.drafter)
        return snapshots

    @property
    def capacity(self) -> int:
        return min(self.device.total - self.reserve, self.working_set)

    @property
    def free_capacity(self) -> int:
        return self.capacity if self.available is None else min(self.capacity, self.available - self.reserve)

    def fits(self, *, whole: bool = False) -> bool:
        variants = self._fitting(self._base_context(), self.capacity)
        if whole:
            return any(not variant.gpu_bytes for variant in variants)
        return bool(variants)

    def fits_now(self) -> bool:
        return bool(self._fitting(self._base_context(), self.free_capacity))

    def plans(self, demand: Demand) -> Iterator[Plan]:
        """Yield the best plan, and then ever smaller ones: fewer rows, then fewer bits or less on the GPU."""
        asked = self.options.context_length
        longest = self.profile.shape.context
        ceiling = self._longest(min(asked or longest, longest), self.capacity)
        needed = ceiling if asked else min(round_up(demand.tokens, _LEAST_CONTEXT), ceiling)
        tokens = max(needed, self._base_context())
        room = self.free_capacity
        variants = self._fitting(tokens, room)
        if not variants:
            # Other programs hold the memory, and the system may yet page them out. The manager warns of it.
            variants = self._fitting(tokens, self.capacity)[-1:]
            room = self.capacity
        for variant in variants:
            yield self._plan(variant=variant, demand=demand, needed=needed, ceiling=ceiling, room=room)
            for rows in _halves(min(demand.items, demand.rows)):
                yield self._plan(
                    variant=variant,
                    demand=replace(demand, items=rows, rows=rows),
                    needed=needed,
                    ceiling=ceiling,
                    room=room,
                )

    def refusal(self) -> DoesNotFitError:
        profile = self.profile
        context = self._base_context()
        *_, smallest = self._variants(context, self.capacity)
        least = self._estimate(smallest, context)
        advice = []
        shorter = self._longest(context, self.capacity)
        if shorter >= _LEAST_CONTEXT:
            advice.append(f"a context_length of {shorter // _CONTEXT_STEP * _CONTEXT_STEP:,} or less")
        spare = self.capacity + self.spill - least.cache - least.overhead
        if spare > GIB // 4:
            advice.append(f"a smaller model or quantisation, with weights up to {gib(spare)}")
        if self.device.pool != "system" and self.options.device == "auto" and profile.format != "gguf":
            advice.append("a GGUF build, which can share its layers with the CPU")
        return DoesNotFitError(
            f"{profile.label} does not fit on {self.device.name} ({self.device.label}). It needs {gib(least.total)}: "
            f"{gib(least.weights)} of weights, {gib(least.cache)} for a context of {context:,} tokens and "
            f"{gib(least.overhead)} of overhead. The device has {gib(self.device.total)}, of which "
            f"{gib(self.device.total - self.capacity)} is kept in reserve.",
            ways_out=(*advice, "Run on Modal"),
        )

    def _plan(self, variant: Variant, demand: Demand, needed: int, ceiling: int, room: int) -> Plan:
        """Size one plan. Its context is rounded well up, so that a slightly longer request finds the model resident."""
        together = self._batch_tokens(variant, demand, room)
        next_power_of_two = 1 << (needed - 1).bit_length()
        roomy = min(max(BASE_CONTEXT, self.engine.roomy_context, next_power_of_two), ceiling)
        step = BASE_CONTEXT if self.engine.fixed_context and together > roomy else _CONTEXT_STEP
        cache_tokens = self._longest(round_up(max(roomy, together), step), room, variant)
        spec = self._spec(variant, cache_tokens, room)
        share = 0.0 if self.device.kind == "cpu" else spec.memory / self._estimate(variant, cache_tokens).total
        if self.may_try_head:
            spec = self._with_a_trial(spec, room)
        if self.engine.fixed_context:
            # Where memory limits the batch, a resident that is nearly as large will do: what is free wavers.
            least_context = max(needed, min(together, cache_tokens * 9 // 10))
            at_load = spec.memory
            working = 0
        else:
            least_context = 0
            at_load = self._on_device(variant, 0)
            batched = max(together - BASE_CONTEXT, 0) if demand.items > 1 else 0
            working = batched * working_bytes(self.profile, variant.value_bytes)
        sizeless = replace(
            spec, context=0, gpu_layers=-1, compiled=False, memory=0, cache_memory=0, memory_cap=0, reserve=0, slots=0
        )
        identity = (replace(sizeless, tries_head=False), self.options.gpu_layers, self.options.vllm_mode)
        claim = Claim(
            spec=spec,
            identity=identity,
            least_context=least_context,
            at_load=at_load,
            in_use=spec.memory - at_load + working,
            reserve=self.reserve,
        )
        warnings = (*self.warnings, *self._compromises(variant, share, cache_tokens))
        return Plan(
            choice=self,
            claim=claim,
            cache_tokens=cache_tokens,
            ceiling=ceiling,
            rows=demand.rows,
            gpu_share=share,
            reason=self.reason or self._reason(spec),
            warnings=warnings,
        )

    def _with_a_trial(self, spec: LoadSpec, room: int) -> LoadSpec:
        """Allow a trial of the head if memory is to spare, so that it never costs a layer or a token of context."""
        memory = spec.memory + self.profile.shape.drafting_bytes(spec.context)
        return spec if spec.split or memory > room else replace(spec, tries_head=True, memory=memory)

    def _batch_tokens(self, variant: Variant, demand: Demand, room: int) -> int:
        if "batch" not in self.engine.abilities:
            return 0
        together = min(demand.tokens * demand.items, _MOST_BATCH_TOKENS)
        token_bytes = self.profile.shape.cache_bytes(BASE_CONTEXT, variant.value_bytes) // BASE_CONTEXT + 1
        if not self.engine.fixed_context:  # such an engine prefills a batch at once, which takes working memory too
            spare = max(room - self._on_device(variant, BASE_CONTEXT), 0)
            token_bytes += working_bytes(self.profile, variant.value_bytes)
            return min(together, BASE_CONTEXT + spare // token_bytes)
        together = max(together, self.profile.shape.tokens_for_slots(demand.items))
        if variant.gpu_bytes:  # on a split model, the cache takes the place of weights
            most_cache_bytes = variant.gpu_bytes // 4
            return min(together, most_cache_bytes // token_bytes)
        return together

    def _base_context(self) -> int:
        return min(self.options.context_length or BASE_CONTEXT, self.profile.shape.context)

    def _longest(self, most: int, room: int, variant: Variant | None = None) -> int:
        """The most tokens that fit in `room`: with `variant`, or else with any."""

        def too_long(tokens: int) -> bool:
            if variant:
                return not self._holds(variant, tokens, room)
            return not self._fitting(tokens, room)

        # The index of the first length that is too long is the length before it.
        return bisect.bisect_left(range(1, most + 1), x=True, key=too_long)

    def _fitting(self, tokens: int, room: int) -> list[Variant]:
        return [variant for variant in self._variants(tokens, room) if self._holds(variant, tokens, room)]

    def _variants(self, tokens: int, room: int) -> Iterator[Variant]:
        """Yield the ways to load this build, best first."""
        if self.profile.format == "gguf":
            yield Variant()
            yield from self._splits(tokens, room)
            return
        for bits in self._bit_widths():
            for precision in self._precisions():
                yield Variant(precision, bits)

    def _splits(self, tokens: int, room: int) -> Iterator[Variant]:
        """Yield variants with ever less of a GGUF on the GPU."""
        whole = self._estimate(Variant(), tokens).total
        unmovable = self._unmovable(tokens)
        if not self.spill or self.options.gpu_layers >= 0 or room <= unmovable:
            return
        movable = min(room, whole) - unmovable
        for share in _SPLIT_SHARES:
            gpu_bytes = unmovable + int(movable * share)
            if gpu_bytes < whole:
                yield Variant(gpu_bytes=gpu_bytes)

    def _bit_widths(self) -> list[int]:
        """Return the bit widths to try, best first. 0 leaves the weights as they are stored."""
        if not self.can_quantise:
            return [0]
        if self.options.quantization == "auto" and self.device.kind != "cpu":
            return [0, 8, 4]
        return [self.options.bits]

    def _precisions(self) -> list[str]:
        if self.device.kind != "cpu" or self.options.precision != "auto":
            return [self.options.precision]
        if "cpu_bfloat16" in self.support.features:
            return ["bfloat16"]
        # A CPU that has to emulate bfloat16 is faster in float32, which takes twice the memory.
        return ["float32", "bfloat16"]

    def _estimate(self, variant: Variant, tokens: int) -> Estimate:
        need = estimate(
            profile=self.profile,
            tokens=tokens,
            runtime=self.engine.runtime,
            value_bytes=variant.value_bytes,
            bits=variant.bits,
        )
        extra_bytes = sum(snapshot.size for snapshot in self.snapshots[1:])  # the adapter and the drafter
        is_drafting = self.speculative == "mtp" and self.profile.format == "gguf"
        states = self.profile.shape.drafting_bytes(tokens) if is_drafting else 0
        return replace(need, weights=need.weights + extra_bytes, cache=need.cache + states)

    def _unmovable(self, tokens: int) -> int:
        """Return the bytes that stay on the GPU however few layers do."""
        return self._estimate(Variant(), tokens).overhead + self.profile.projector_bytes

    def _on_device(self, variant: Variant, tokens: int) -> int:
        total = self._estimate(variant, tokens).total
        layers = self.profile.shape.layers + 1
        if not self.engine.splits or self.options.gpu_layers < 0 or self.device.pool == "system":
            return min(variant.gpu_bytes or total, total)
        unmovable = self._unmovable(tokens)
        return unmovable + (total - unmovable) * min(self.options.gpu_layers, layers) // layers

    def _holds(self, variant: Variant, tokens: int, room: int) -> bool:
        on_device = self._on_device(variant, tokens)
        if variant.bits == 8 and self.options.quantization == "auto" and on_device > _MOST_SHARE_IN_8_BITS * room:
            return False
        return on_device <= room and self._estimate(variant, tokens).total - on_device <= self.spill

    def _gpu_layers(self, variant: Variant, tokens: int) -> int:
        if not self.engine.splits:
            return -1
        if self.device.kind == "cpu":
            return 0
        if not variant.gpu_bytes or "fits" in self.support.features:
            return self.options.gpu_layers
        unmovable = self._unmovable(tokens)
        layers = self.profile.shape.layers + 1
        movable = self._estimate(variant, tokens).total - unmovable
        return layers * (variant.gpu_bytes - unmovable) // movable

    def _spec(self, variant: Variant, tokens: int, room: int) -> LoadSpec:
        profile = self.profile
        options = self.options
        folder = self.profile.snapshot.folder
        head = profile.head.files[0].name if profile.head else ""
        lora = ""
        if self.adapter:
            adapter, file_name = self.adapter
            lora = str(adapter.folder / file_name)
        return LoadSpec(
            engine=self.engine.name,
            label=profile.label,
            path=profile.path,
            device=self.device,
            stamp=" ".join(snapshot.stamp() for snapshot in self.snapshots),
            program=self.installation.program,
            gpu=self.gpu,
            projector=str(folder / profile.projector) if profile.projector else "",
            precision=variant.precision,
            bits=variant.bits,
            context=tokens if self.engine.fixed_context else 0,
            gpu_layers=self._gpu_layers(variant, tokens),
            split=bool(variant.gpu_bytes),
            min_image_tokens=options.min_image_tokens,
            max_image_tokens=options.max_image_tokens,
            lora=lora,
            lora_strength=options.lora_strength if self.adapter else 1.0,
            speculative=self.speculative,
            drafter=str(self.drafter.folder / head) if self.drafter else "",
            compiled=self.compiled,
            memory=self._on_device(variant, tokens),
            cache_memory=self._estimate(variant, tokens).cache,
            memory_cap=variant.gpu_bytes or room,
            reserve=self.reserve,
            slots=profile.shape.slots(tokens),
        )

    def _reason(self, spec: LoadSpec) -> str:
        if self.device.kind != "cpu":
            return f"{'Part' if spec.split else 'All'} of it fits on {self.device.name}."
        if self.options.device == "cpu":
            return "It runs on the CPU, as asked."
        return "No engine could use a GPU for it."

    def _compromises(self, variant: Variant, share: float, tokens: int) -> Iterator[str]:
        label = self.profile.label
        card = self.device.name
        if variant.bits and self.options.quantization == "auto":
            yield f"{label} is loaded in {variant.bits} bits so that it fits on {card}."
        if not variant.gpu_bytes:
            return
        if "fits" not in self.support.features:
            yield f"About {share:.0%} of {label} fits on {card}. The rest runs on the CPU, which is slower."
        elif self.profile.shape.expert_parameters:  # for a model without experts, the engine reports its true layers
            yield f"About {share:.0%} of {label} fits on {card}. Some of its experts stay in system memory."
        if share < 0.9 and self.capacity >= self._estimate(variant, tokens).total > self.free_capacity:
            yield f"Other programs hold part of the memory of {card}. With them closed, all of {label} would fit."


def _halves(count: int) -> Iterator[int]:
    while count > 1:
        count //= 2
        yield count
