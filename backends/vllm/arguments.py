"""The command line and environment of vLLM's server."""

import json
import os

from ...core.values import GIB, LoadSpec
from ..engine import LIKELIEST_TOKENS

ENTRY = "vllm.entrypoints.launchers.api_server.entry"
MODEL = "model"
ADAPTER = "adapter"
# We render the prompt ourselves; the messages only carry the media to vLLM's loaders.
PASS_THROUGH_TEMPLATE = "{{ rendered_prompt }}"
_MOST_SEQUENCES = 32
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 512)  # vLLM takes only certain values as the highest rank


def server_arguments(spec: LoadSpec, port: int, model_context: int, adapter: tuple[str, int] | None) -> list[str]:
    """Return the server's arguments. `adapter` is a LoRA's folder and its rank."""
    options = {
        "model": spec.path,
        "served-model-name": MODEL,
        "host": "127.0.0.1",
        "port": port,
        "dtype": spec.precision,
        "max-model-len": min(spec.context, model_context),
        "max-num-seqs": _MOST_SEQUENCES,
        "max-logprobs": LIKELIEST_TOKENS,
        # Left alone, vLLM takes the whole GPU. The margin is for padded pages and recurrent states.
        "kv-cache-memory-bytes": int(spec.cache_memory * 1.15) + GIB // 2,
        # With the cache size given, this is only the share that must be free at the start.
        "gpu-memory-utilization": _memory_share(spec),
        "generation-config": "vllm",
        "chat-template": PASS_THROUGH_TEMPLATE,
        "chat-template-content-format": "openai",
        "structured-outputs-config": json.dumps({"backend": "guidance", "disable_any_whitespace": True}),
        "allowed-media-domains": "none.invalid",
        "uvicorn-log-level": "warning",
    }
    flags = ["enable-prefix-caching", "enable-prompt-tokens-details", "skip-mm-profiling", "disable-log-stats"]
    flags.append("trust-request-mm-kwargs")  # we are its only client, and bound each image this way
    if not spec.compiled:
        flags.append("enforce-eager")
    if adapter:
        folder, rank = adapter
        options["lora-modules"] = f"{ADAPTER}={folder}"
        options["max-lora-rank"] = next((step for step in _LORA_RANKS if step >= rank), _LORA_RANKS[-1])
        flags.append("enable-lora")
    words = []
    for name, value in options.items():
        words += [f"--{name}", str(value)]
    return words + [f"--{flag}" for flag in flags]


def _memory_share(spec: LoadSpec) -> float:
    share = 0.9 * spec.memory / spec.device.total
    return round(min(max(share, 0.05), 0.92), 3)


def server_environment(spec: LoadSpec, key: str) -> dict[str, str]:
    private = {"VLLM_API_KEY": key, "VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
    loopback = {"VLLM_HOST_IP": "127.0.0.1", "VLLM_LOOPBACK_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    no_stray_modules = {"PYTHONSAFEPATH": "1"}  # `-m` would import from the temporary folder, where the server starts
    defaults = {}  # the user's own variables override these
    if spec.device.kind == "cpu":
        defaults = {"VLLM_CPU_OMP_THREADS_BIND": "nobind", "VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
    return {**defaults, **os.environ, **private, **loopback, **no_stray_modules}
