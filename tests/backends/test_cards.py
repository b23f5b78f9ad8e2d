"""What real cards, drivers and systems do to an engine, replayed in their own words around a real llama-server."""

import contextlib
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from support import ROOT, assets, llama_builds
from support.mirror import TAG, Mirror, cpu_archive, tarball
from support.ports import reserved_port
from support.samples import colour, request, write_files

from resident_llm.backends import exits
from resident_llm.backends.engine import is_out_of_memory
from resident_llm.backends.llama_cpp import launch
from resident_llm.backends.llama_cpp.install import releases
from resident_llm.core import graphics_drivers, hardware
from resident_llm.core.errors import EngineError, StoppedError
from resident_llm.core.settings import load_settings, save_setting
from resident_llm.core.values import GIB, Device, Job, LoadSpec
from resident_llm.core.watcher import Watcher
from resident_llm.hosting import Host
from resident_llm.pipeline import Pipeline
from resident_llm.planning.builds import Estimated
from resident_llm.planning.demand import Demand
from resident_llm.planning.planner import Planner

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the builds are packed as Linux's are")
CARD = Device("cuda", "Test GPU", 8 * GIB, capability=8.6)
CUDA, VULKAN, CPU = "ubuntu-cuda-12.8-x64.tar.gz", "ubuntu-vulkan-x64.tar.gz", "ubuntu-x64.tar.gz"
LISTS_A_CARD = """#!/bin/sh
if [ "$1" = --list-devices ]; then echo "  CUDA0: Test GPU (8192 MiB, 8000 MiB free)"; exit; fi
if [ "$LLAMA_ARG_MODEL" ] && %s; then echo "no kernel image is available" >&2; exit 1; fi
exec "${0%%/*}/real" "$@"
"""


class WithACard(Host):
    def devices(self):
        return CARD, hardware.devices()[-1]


def build(fails_if="false"):
    real = (llama_builds.cpu() / "llama-server").read_bytes()
    return tarball(llama_builds.cpu(), ("llama-server", (LISTS_A_CARD % fails_if).encode()), ("real", real))


@pytest.fixture
def mirror(home, tmp_path, monkeypatch):
    def publish(tag, cuda):
        libraries = {f"cudart-llama-{tag}-bin-{CUDA}": tarball(None, ("libcudart.so.12", b"x"), top="cudart")}
        made.publish({CUDA: cuda, VULKAN: build(), CPU: build(), **libraries}, tag)

    with contextlib.closing(Mirror(tmp_path / "pins.toml")) as made:
        made.release = publish
        monkeypatch.setattr(releases, "PINNED", made.pins)
        platform = releases.Platform("ubuntu", "x64", CARD, (13, 0), (2, 39))
        monkeypatch.setattr(releases.Platform, "here", lambda gpu: platform)
        monkeypatch.setenv("RESIDENT_LLM_RUNTIME_MIRROR", made.address)
        save_setting("runtime_consent", True)
        yield made


def runtime(watcher=Watcher()):
    planning = Pipeline(WithACard()).planning
    return planning.runtime(planning.planner(load_settings(), watcher))


@pytest.mark.parametrize("has_a_new_driver", [False, True])
def test_an_update_that_fails_its_trial_costs_no_working_build(mirror, monkeypatch, has_a_new_driver):
    mirror.release(TAG, build())
    working = runtime().install().installed
    mirror.release("b99999", build(fails_if="true"))
    if has_a_new_driver:
        monkeypatch.setattr(hardware, "fingerprint", lambda: ["a newer driver"])
    [warning] = runtime().install_for_a_run(runtime().offer())
    assert "no kernel image" in warning and f"goes on with llama.cpp {TAG} for CUDA" in warning
    assert runtime().installed().folder == working.folder and runtime().offer() is None
    assert not mirror.downloads(VULKAN)


def test_a_build_that_no_longer_works_does_give_way(mirror, monkeypatch):
    mirror.release(TAG, build(fails_if='[ "$NEW_CARD" ]'))
    runtime().install()
    mirror.release("b99999", build(fails_if="true"))
    monkeypatch.setenv("NEW_CARD", "yes")
    monkeypatch.setattr(hardware, "fingerprint", lambda: ["another card"])
    runtime().install_for_a_run(runtime().offer())
    assert runtime().installed().title == "llama.cpp b99999 for Vulkan"


def test_stop_during_the_trial_keeps_the_download(mirror):
    mirror.release(TAG, build())
    events = []
    with pytest.raises(StoppedError):
        runtime(Watcher(events.append, lambda: "trying it out" in str(events))).install()
    requests = len(mirror.requests)
    assert runtime().install().installed and len(mirror.requests) == requests


def test_a_box_gets_torch_only_if_llama_cpp_cannot_use_its_card(mirror, monkeypatch):
    from resident_llm.box.engines import missing_engine  # Windows cannot import it

    monkeypatch.setattr(Planner, "inspect", lambda planner, job: Estimated(job.model))
    planning = Pipeline(WithACard()).planning
    mirror.publish({CPU: cpu_archive()})  # as on Ubuntu 22.04 in a container
    assert missing_engine(planning, Job("qwen3.5-4b"), Demand(), Watcher()) == "transformers"
    mirror.release("b99999", build())
    assert missing_engine(planning, Job("qwen3.5-4b"), Demand(), Watcher()) == ""


def test_a_new_driver_for_an_amd_card_changes_the_fingerprint(tmp_path):
    manifest = "usr/share/vulkan/icd.d/radeon_icd.x86_64.json"
    write_files(tmp_path, {"sys/class/drm/card0/device/vendor": b"0x1002\n", manifest: b"{}"})
    before = graphics_drivers.versions.__wrapped__(tmp_path)
    os.utime(tmp_path / manifest, (0, 86400))
    assert before and graphics_drivers.versions.__wrapped__(tmp_path) != before


def test_smart_app_control_is_named_when_it_blocks_the_program():
    assert exits.blames_the_system(exits.describe_refusal(SimpleNamespace(winerror=4551, strerror="Blocked")))
    assert not exits.blames_the_system(exits.describe_refusal(PermissionError(13, "Permission denied")))


FAILS_ONCE = """#!{python}
import http.client, http.server, json, os, subprocess, sys
from pathlib import Path

if "LLAMA_ARG_PORT" not in os.environ:
    os.execv("{real}", sys.argv)
server = subprocess.Popen(["{real}", *sys.argv[1:]], env={{**os.environ, "LLAMA_ARG_PORT": "{port}"}})

class Relay(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/completion" and not Path("{mark}").exists():
            Path("{mark}").touch()
            status, reply = 500, json.dumps({{"error": {{"code": 500, "message": "{message}"}}}}).encode()
        else:
            far = http.client.HTTPConnection("127.0.0.1", {port})
            far.request(self.command, self.path, body, dict(self.headers))
            response = far.getresponse()
            status, reply = response.status, response.read()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(reply)
    do_POST = do_GET

http.server.ThreadingHTTPServer(("127.0.0.1", int(os.environ["LLAMA_ARG_PORT"])), Relay).serve_forever()
"""


@pytest.fixture
def failing_once(tmp_path, home, monkeypatch):
    def install(message):
        fields = {"real": llama_builds.cpu() / "llama-server", "port": reserved_port(), "mark": tmp_path / "failed"}
        (tmp_path / "llama-server").write_text(FAILS_ONCE.format(python=sys.executable, message=message, **fields))
        (tmp_path / "llama-server").chmod(0o755)
        monkeypatch.setenv("RESIDENT_LLM_LLAMA_SERVER", str(tmp_path / "llama-server"))
        return Job(str(assets.gguf_folder() / "smolvlm-Q8_0.gguf"))

    return install


@pytest.mark.parametrize(
    "message",
    [
        "failed to process mtmd chunk",
        "Compute error.",
        "decode() failed: vk::Device::allocateMemory: ErrorOutOfDeviceMemory",
    ],
)
def test_a_server_that_runs_out_of_memory_and_lives_on_is_recovered_from(failing_once, pipeline, message):
    asked = request("What colour is this image? Answer with one word.", colour("blue"))
    [result] = pipeline.answer(failing_once(message), [asked], Watcher())
    assert "blue" in result.response.lower() and "Memory ran out once" in str(result.warnings)


def test_any_other_error_of_the_server_stands(failing_once, pipeline):
    with pytest.raises(EngineError, match="failed to process TTS prompt"):
        pipeline.answer(failing_once("failed to process TTS prompt"), [request("Hello.")], Watcher())


@pytest.mark.parametrize(
    "log",
    [
        "ggml_vulkan: vk::Device::allocateMemory: ErrorOutOfDeviceMemory",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "terminate called after throwing an instance of 'std::bad_alloc'",
    ],
)
def test_a_crash_for_lack_of_memory_is_known_by_its_log(log):
    assert is_out_of_memory(EngineError("It crashed."), log)


def test_the_projector_counts_on_a_card_that_is_not_the_first(tmp_path, monkeypatch):
    listing = "  Vulkan0: Intel Graphics (16000 MiB, 9000 MiB free)\n  Vulkan1: Radeon (8192 MiB, 8000 MiB free)"
    monkeypatch.setattr(launch, "_output", lambda flag: listing)
    with (tmp_path / "mmproj.gguf").open("wb") as projector:
        projector.truncate(GIB)

    def margin(gpu):
        spec = LoadSpec("llama.cpp", "", "", CARD, gpu=gpu, projector=projector.name, reserve=GIB // 2)
        return launch._placement(spec)["FIT_TARGET"]

    assert (margin("Vulkan0"), margin("Vulkan1")) == (512, 512 + 1024 + 256)


@pytest.mark.parametrize(
    ("card", "expected"), [("gfx1030", "float16"), ("gfx1100", "bfloat16"), ("gfx90a", "bfloat16")]
)
def test_an_amd_card_gets_bfloat16_only_if_it_has_it(monkeypatch, card, expected):
    import torch

    from resident_llm.backends.transformers import loading

    monkeypatch.setattr(torch.version, "hip", "7.1")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(gcnArchName=card))
    assert loading._number_type(LoadSpec("", "", "", CARD), torch.device("cuda:0")) == getattr(torch, expected)


def test_without_flash_attention_no_kernel_is_asked_to_share_key_heads(monkeypatch):
    import torch
    from transformers.integrations import sdpa_attention

    from resident_llm.backends.transformers import loading

    def attend():
        with torch.profiler.profile(record_shapes=True) as profile:
            output, _ = sdpa_attention.sdpa_attention_forward(layer, query, key, key, None)
        [call] = (event for event in profile.events() if event.name == "aten::scaled_dot_product_attention")
        return output, call.input_shapes[1][1]

    layer, query, key = SimpleNamespace(num_key_value_groups=4), torch.rand(1, 8, 5, 16), torch.rand(1, 2, 5, 16)
    monkeypatch.setattr(sdpa_attention, "use_gqa_in_sdpa", sdpa_attention.use_gqa_in_sdpa)
    shared, heads_before = attend()
    loading._keep_attention_linear()
    copied, heads_after = attend()
    assert (heads_before, heads_after) == (2, 8) and torch.allclose(shared, copied, atol=1e-6)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    assert not loading._has_flash_attention(torch.device("cuda:0"))


def test_a_bitsandbytes_that_is_too_old_is_not_planned_with(tmp_path):
    old = {"bitsandbytes/__init__.py": b"", "bitsandbytes-0.43.0.dist-info/RECORD": b"bitsandbytes/__init__.py,,"}
    write_files(tmp_path, {**old, "bitsandbytes-0.43.0.dist-info/METADATA": b"Name: bitsandbytes\nVersion: 0.43.0"})
    words = (sys.executable, ROOT, "--child", "probe", ".backends.transformers.engine")
    said = assets.run(*words, env={**os.environ, "PYTHONPATH": str(tmp_path)}, stdin=subprocess.DEVNULL)
    assert '"features"' in said and "bitsandbytes" not in said.replace(str(tmp_path), "")
