"""vLLM beyond the conformance suite: the arguments, against the release in Modal's image."""

import json
import os
import sys
from dataclasses import replace

import pytest
from support import assets

from resident_llm.backends.vllm.arguments import ENTRY, server_arguments
from resident_llm.core.values import GIB, Device, LoadSpec
from resident_llm.targets.modal.contract import VLLM

GPU = Device("cuda", "L4", 24 * GIB)
PARSE = f"""
import importlib, json, sys, vllm, vllm.platforms
from vllm.platforms.cpu import CpuPlatform
vllm.platforms.current_platform = CpuPlatform()
entry = importlib.import_module({ENTRY!r})
async def instead_of_serving(parsed):
    global arguments
    arguments = parsed
entry.run_server = instead_of_serving
entry.main()
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest as Request
parsed = [arguments.enforce_eager, arguments.kv_cache_memory_bytes]
print(json.dumps([vllm.__version__, *parsed, list(Request.model_fields)]))
"""


@pytest.mark.full
@pytest.mark.extra_engine
def test_the_pinned_release_takes_our_arguments_and_request_fields():
    python = os.environ["RESIDENT_LLM_VLLM_PYTHON"]
    release = assets.built(
        f"vllm-{VLLM}",
        lambda folder: assets.run(
            sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", folder, f"vllm=={VLLM}"
        ),
    )
    spec = LoadSpec(
        "vllm", "m", str(assets.snapshot("smollm2-135m")), GPU, context=8192, memory=6 * GIB, cache_memory=GIB
    )
    words = server_arguments(spec, 8000, 8192, (str(assets.adapters() / "peft"), 4))
    output = assets.run(python, "-c", PARSE, *words, env={**os.environ, "PYTHONPATH": str(release)}, cwd=release)
    version, eager, cache, fields = json.loads(output.splitlines()[-1])
    assert (version, eager) == (VLLM, True) and GIB < cache < 2 * GIB
    sent = (
        "chat_template_kwargs add_special_tokens return_token_ids stop_token_ids mm_processor_kwargs "
        "media_io_kwargs min_p top_k repetition_penalty"
    )
    assert set(sent.split()) <= set(fields)
    assert "--enforce-eager" not in server_arguments(replace(spec, compiled=True), 8000, 8192, None)
