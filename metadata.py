"""The metadata that comes with each response."""

from collections.abc import Sequence
from dataclasses import replace

from .backends.process.worker import Worker
from .core.events import Json, Result
from .core.values import GIB, Chat, OnMessages, Operation, Passage, number_ranges
from .llm_inputs import media_summary
from .models.recommended import RECOMMENDABLE
from .planning.sizing import Choice, Plan
from .resident_manager import Lease, Resident

KEYS = (
    "engine", "target", "device", "repository", "revision", "cache_hit", "input_tokens", "cached_tokens",
    "output_tokens", "reasoning_tokens", "finish_reason", "reasoning_parser", "load_seconds",
    "generation_seconds", "total_seconds", "time_to_first_token_seconds", "tokens_per_second", "image_count",
    "video_frame_count", "file_count", "memory_total_gib", "memory_free_before_gib", "memory_free_after_gib",
    "resident_models", "comfy_models", "warnings", "model", "quantization", "precision", "context_length",
    "batch_size", "engine_reason", "speculative", "drafter", "drafter_revision", "draft_acceptance", "lora",
    "lora_revision", "vllm_mode", "modal_gpu", "cold_start", "gpu_seconds",
    "engine_version", "gpu_layers", "sampling", "sampling_source", "kept", "report", "passages", "tool_calls",
    "written_ahead",
)  # fmt: skip


def _gib(size: int | None) -> float | None:
    return None if size is None else round(size / GIB, 2)


def describe_operation(
    result: Result, operation: Operation, fields: dict[str, Json], warnings: Sequence[str] = ()
) -> Result:
    images, frames, _ = media_summary(operation)
    counts: dict[str, Json] = {"image_count": images, "video_frame_count": frames, "file_count": operation.file_count}
    if isinstance(operation, Chat):
        used: dict[str, Json] = {
            name: getattr(operation.sampling, name) for name in (*RECOMMENDABLE, "frequency_penalty")
        }
        fields = {**fields, "sampling": used, "sampling_source": operation.sampling_source or None}
    warnings = [*warnings, *operation.warnings]
    if sent := _passages_sent(operation):
        counts["passages"] = {**sent}
        warnings += [f"Of {file}, the model was sent only passages from {places}." for file, places in sent.items()]
    return replace(result, metadata={**fields, **counts, **result.metadata}, warnings=(*warnings, *result.warnings))


def _passages_sent(operation: Operation) -> dict[str, str]:
    """Name the places of the passages that were sent, by file. Empty if no passage was left out."""
    asking = operation.messages[-1].parts if isinstance(operation, OnMessages) else ()
    passages = [part for part in asking if isinstance(part, Passage)]
    if not passages or len(passages) >= passages[0].among:
        return {}
    numbers: dict[tuple[str, str], set[int]] = {}
    for passage in passages:
        numbers.setdefault((passage.file, passage.unit), set()).update(range(passage.first, passage.last + 1))
    return {
        file: f"{unit if len(sent) == 1 else f'{unit}s'} {number_ranges(sent)}"
        for (file, unit), sent in numbers.items()
    }


def describe_files(choice: Choice) -> dict[str, Json]:
    snapshot = choice.profile.snapshot
    fields: dict[str, Json] = {
        "repository": snapshot.label,
        "revision": snapshot.commit or None,
        "model": choice.profile.reference,
    }
    if choice.adapter:
        adapter, _ = choice.adapter
        fields["lora"] = adapter.label
        fields["lora_revision"] = adapter.commit or None
    if choice.drafter:
        fields["drafter"] = choice.drafter.label
        fields["drafter_revision"] = choice.drafter.commit or None
    return fields


def describe_lease(
    result: Result,
    operation: Operation,
    *,
    plan: Plan,
    warnings: Sequence[str],
    lease: Lease[Worker],
    free: tuple[int | None, int | None],
    residents: Sequence[Resident[Worker]],
) -> Result:
    choice = plan.choice
    spec = lease.resident.spec
    quantization = f"{spec.bits}bit" if spec.bits else choice.profile.quantization
    free_before, free_after = free
    fields: dict[str, Json] = {
        **describe_files(choice),
        "engine": spec.engine,
        "engine_version": choice.support.version,
        "engine_reason": plan.reason,
        "target": "local",
        "device": spec.device.label,
        "quantization": quantization or None,
        "context_length": plan.room(spec).item_tokens,
        "speculative": spec.speculative,
        "cache_hit": lease.cache_hit,
        "load_seconds": round(lease.load_seconds, 3),
        "memory_total_gib": _gib(spec.device.total),
        "memory_free_before_gib": _gib(free_before),
        "memory_free_after_gib": _gib(free_after),
        "resident_models": [resident.spec.label for resident in residents],
    }
    return describe_operation(result, operation, fields, (*warnings, *lease.warnings, *lease.resident.worker.warnings))


def finished(result: Result, seconds: float, host_models: list[Json] | None) -> Result:
    """Complete a result's metadata, so that every key is there. What was not measured is null."""
    last: dict[str, Json] = {
        "total_seconds": round(seconds, 3),
        "comfy_models": host_models,
        "warnings": list(result.warnings),
    }
    return replace(result, metadata={**dict.fromkeys(KEYS), **result.metadata, **last})
