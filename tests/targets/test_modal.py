"""Run on Modal, through the real SDK and its container entry point, against a service on loopback."""

import contextlib
import os
import re
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
from support import assets, llama_builds
from support.any_remote import (
    ENDLESS,
    FRANCE,
    TEXT_MODEL,
    AnyRemoteTarget,
    add_text_model,
    once_streaming,
    tag_there,
    transcribe_there,
)
from support.comfy import Comfy, NodeError, wait_for
from support.command_line import cli
from support.hub import Hub
from support.mirror import TAG, Mirror, cpu_archive
from support.modal_rig import Rig
from support.proxy import Proxy
from support.samples import colour, model_files, request, safetensors

from resident_llm.backends.llama_cpp.install.releases import builds_of
from resident_llm.backends.process.worker import child_environment
from resident_llm.core.errors import (
    ConsentError,
    DoesNotFitError,
    EngineUnavailableError,
    InputError,
    RemoteError,
    StoppedError,
    UnsupportedError,
)
from resident_llm.core.events import Delta
from resident_llm.core.options import ModelOptions
from resident_llm.core.settings import Folders, Settings, load_settings, read_toml
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher
from resident_llm.dispatch import Feed
from resident_llm.llm_resolver import Resolver
from resident_llm.planning.demand import Demand
from resident_llm.targets.modal import contract, llama_cpp_image, sdk
from resident_llm.targets.modal.credentials import is_signed_in
from resident_llm.targets.modal.gpus import choose_gpu
from resident_llm.targets.remote.chunks import next_chunk
from resident_llm.tasks.generate import items as generate
from resident_llm.tasks.question import Question

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Modal's containers are Linux")
GGUF = Job(TEXT_MODEL, run_on_modal=True)
ENGINE_APP = "ap-resident-llm-llama-cpp"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder, plain = tmp_path_factory.mktemp("modal"), assets.snapshot("smollm2-135m")
    llama_builds.cpu()  # compiled now, and not while a call waits
    rig, hub = Rig(folder), Hub()
    add_text_model(hub)
    hub.add("tests/smollm2", {path.name: path.read_bytes() for path in plain.glob("[!.]*")})
    rig.hub = hub
    with pytest.MonkeyPatch.context() as patch:
        own = {
            "HF_ENDPOINT": hub.url,
            "HF_HUB_CACHE": folder / "hf",
            "RESIDENT_LLM_HOME": folder / "home",
            "RESIDENT_LLM_SETTINGS": folder / "settings.toml",
        }
        for key, value in {**rig.environment, **own}.items():
            patch.setenv(key, str(value))
        yield rig
    rig.close()
    hub.close()


@pytest.fixture
def rig(service, monkeypatch):
    monkeypatch.setenv("RESIDENT_LLM_MODAL_CONSENT", "true")
    service.repair()
    service.rpcs.clear()
    return service


@pytest.fixture
def ask(pipeline):
    return lambda asked=FRANCE, job=GGUF, watcher=Watcher(): pipeline.answer(job, [asked], watcher)[0]


@pytest.fixture
def there(rig):
    return SimpleNamespace(
        target="modal",
        hub=rig.hub,
        job=lambda model: Job(model, run_on_modal=True),
        flags=lambda model: ("--modal", "--model", model),
        server=str(llama_builds.cpu() / "llama-server"),
    )


def leave_deployed_and_cold(rig, ask):
    ask()
    # An answer arrives just before its call closes, and a call whose container dies is run again.
    wait_for(lambda: not rig.open_calls(), 10)
    rig.scale_to_zero()


def test_nothing_is_sent_until_the_user_agrees(service, ask):
    with pytest.raises(ConsentError, match="nothing was sent"):
        ask()
    assert "Nothing was run" in cli("modal", "check", status=1)
    assert service.rpcs == [] and not load_settings().modal_consent


def test_a_failed_deploy_shows_its_log(rig, ask):
    rig.unbuildable, rig.apps = "llama-b", {}
    with pytest.raises(RemoteError, match=r"(?s)Deploying to Modal failed.*No matching distribution"):
        ask()


def test_an_account_without_a_card_hears_so_before_any_engine_is_built(rig, ask):
    rig.has_no_card, rig.apps, rig.images = True, {}, {}
    with pytest.raises(RemoteError, match=r"No GPU was rented.*payment method"):
        ask()
    assert rig.images and "llama" not in str(rig.images)


def test_first_use_deploys_one_engine_and_stages_on_a_cpu_and_the_second_does_neither(rig, ask):
    rig.unbuildable = "vllm"
    events, first_container = [], len(rig.containers)
    started_while_staging = set()

    def emit(event):
        events.append(getattr(event, "stage", ""))
        if events[-1] == "download":
            started_while_staging.update(
                (container.name, container.gpu) for container in rig.containers[first_container:]
            )

    first = ask(watcher=Watcher(emit))
    assert "Paris" in first.response and {"deploy", "download", "load"} <= set(events)
    assert started_while_staging == {("stage", "")}
    assert set(rig.apps) == {"ap-resident-llm", "ap-resident-llm-llama-cpp"} and "torch" not in str(rig.images)
    assert "vllm" not in str(rig.images) and first.metadata["engine_version"].startswith("llama-server")
    assert "VolumeCommit" in rig.rpcs[rig.rpcs.index("FunctionBindParams") :]  # CUDA's cache
    expected = {
        "target": "modal",
        "modal_gpu": "T4",
        "cold_start": True,
        "repository": GGUF.model,
        "revision": rig.hub.heads[GGUF.model],
    }
    assert expected.items() <= first.metadata.items() and first.metadata["gpu_seconds"] > 0
    rig.rpcs.clear()
    second = ask()
    assert (second.metadata["cold_start"], second.metadata["cache_hit"]) == (False, True)
    assert "AppPublish" not in rig.rpcs and rig.rpcs.count("FunctionMap") == 1


def test_changed_code_deploys_again_and_only_listed_files_ship(rig, ask):
    leave_deployed_and_cold(rig, ask)
    rig.apps[ENGINE_APP].tags["code"] = "older"
    ask()
    assert rig.apps[ENGINE_APP].tags["code"] == contract.code_version()
    shipped = {file.filename for files in rig.mounts.values() for file in files}
    assert shipped == {f"/root/resident_llm/{path.as_posix()}" for path in contract.shipped_files()}


def test_stop_ends_the_remote_work(rig, ask):
    ask()
    [container] = (container for container in rig.running() if container.gpu)
    with pytest.raises(StoppedError):
        ask(ENDLESS, watcher=once_streaming()[0])
    assert container.served[-1].cancelled and container in rig.running()
    engines = psutil.Process(container.process.pid).children()
    wait_for(lambda: sum(process.cpu_percent(0.3) for process in engines) < 5, 15)
    assert ask().metadata["cache_hit"]


def test_withdrawing_the_agreement_ends_the_remote_work(rig, ask, monkeypatch):
    ask()
    [container] = (container for container in rig.running() if container.gpu)
    withdrawing, _ = once_streaming(lambda: monkeypatch.setenv("RESIDENT_LLM_MODAL_CONSENT", "false"))
    with pytest.raises(RemoteError, match="You withdrew"):
        ask(ENDLESS, watcher=withdrawing)
    assert container.served[-1].cancelled


def test_stop_during_a_cold_start_cancels_the_call(rig, ask):
    leave_deployed_and_cold(rig, ask)
    rig.no_capacity = True
    with pytest.raises(StoppedError):
        ask(watcher=Watcher(stopped=lambda: bool(rig.open_calls())))
    wait_for(lambda: not rig.open_calls(), 10)


def test_a_killed_container_recovers_without_doubled_text(rig, ask):
    watcher, events = once_streaming(rig.scale_to_zero)
    result = ask(request("Tell a story.", max_new_tokens=80), watcher=watcher)
    deltas = [event for event in events if isinstance(event, Delta)]
    [restart] = (at for at, delta in enumerate(deltas) if delta.restart)
    assert "".join(delta.text for delta in deltas[restart:]).strip() == result.response


def test_a_container_that_dies_at_its_start_is_given_up(rig, ask):
    leave_deployed_and_cold(rig, ask)
    rig.left_out = "psutil"
    with pytest.raises(RemoteError, match="keeps dying"):
        ask()
    wait_for(lambda: not rig.open_calls(), 10)
    assert any("No module named 'psutil'" in (one.root / "log").read_text() for one in rig.containers[-3:])
    rig.scale_to_zero()


def test_the_worker_gets_its_settings_and_cannot_write_to_the_weights(rig, ask, pipeline, monkeypatch):
    leave_deployed_and_cold(rig, ask)
    monkeypatch.setenv("RESIDENT_LLM_BATCH_SIZE", "2")
    monkeypatch.setenv("RESIDENT_LLM_STALL_SECONDS", "777")
    ask()
    [container] = (container for container in rig.running() if container.gpu)
    [engine] = (child for child in psutil.Process(container.process.pid).children() if "--child" in child.cmdline())
    there = engine.environ()
    assert (there["RESIDENT_LLM_BATCH_SIZE"], there["RESIDENT_LLM_STALL_SECONDS"]) == ("2", "777.0")
    assert there["CUDA_CACHE_PATH"].startswith(f"{container.root}/volumes/caches/")
    words = [engine.cmdline()[0], "-c", f"open('{container.root}/volumes/weights/new', 'w')"]
    assert "Read-only" in subprocess.run(words, env=there, capture_output=True, text=True).stderr
    rig.scale_to_zero()


def test_the_time_limit_ends_a_call_and_an_idle_container_goes(rig, ask, monkeypatch):
    monkeypatch.setenv("RESIDENT_LLM_MODAL_RUN_SECONDS", "10")
    monkeypatch.setenv("RESIDENT_LLM_MODAL_IDLE_SECONDS", "2")
    with pytest.raises(RemoteError, match="Raise modal_run_seconds"):
        ask(replace(ENDLESS, sampling=replace(ENDLESS.sampling, max_new_tokens=8000)))
    wait_for(lambda: rig.containers[-1] not in rig.running(), 60)


def test_a_chunk_is_capped_by_its_bytes():
    heavy = request("?", replace(colour("red"), png=bytes(12 * 2**20)))
    huge = request("?", replace(colour("red"), png=bytes(40 * 2**20)))
    feed = Feed([heavy] * 3 + [huge] + [FRANCE] * 40, window=32)
    assert [len(next_chunk(feed)) for _ in range(6)] == [2, 1, 1, 32, 8, 0]


def test_vllm_is_compiled_only_for_a_run_that_repays_it(rig, pipeline):
    def mode_sent(count, **options):
        job = Job("tests/smollm2", ModelOptions(precision="float16", **options), run_on_modal=True)

        def emit(event):  # no container is needed to see what is sent
            rig.no_capacity = "T4" in getattr(event, "detail", "")

        def sent():
            inputs = (call.input for call in list(rig.calls.values())[first:])
            return re.findall(
                rb'"vllm_mode": ?"(\w+)"', b"".join(one.args or rig.blobs[one.args_blob_id] for one in inputs)
            )

        first = len(rig.calls)
        with pytest.raises(StoppedError):
            generate.ask(pipeline, job, [Question("Hello.")] * count, Watcher(emit, lambda: bool(sent())))
        wait_for(lambda: not rig.open_calls(), 10)
        return sent()[0].decode()

    modes = [mode_sent(1), mode_sent(32), mode_sent(500), mode_sent(1, vllm_mode="throughput")]
    assert modes == ["eager", "eager", "throughput", "throughput"]


def test_a_worker_that_keeps_running_out_of_memory_retires(rig, ask):
    ask()
    [old] = (container for container in rig.running() if container.gpu)

    def kill_its_engine(event):  # as the system does when memory runs out
        if isinstance(event, Delta) and event.text and rig.open_calls(container=old):
            with contextlib.suppress(psutil.Error):
                for process in psutil.Process(old.process.pid).children():
                    if "--child" in process.cmdline():
                        process.kill()

    result = ask(
        replace(ENDLESS, sampling=replace(ENDLESS.sampling, max_new_tokens=150)), watcher=Watcher(kill_its_engine)
    )
    assert result.metadata["cold_start"] and old.retiring
    wait_for(lambda: old not in rig.running(), 60)


def test_64_requests_over_two_containers_keep_their_order(rig, pipeline, monkeypatch):
    monkeypatch.setenv("RESIDENT_LLM_MODAL_MAX_CONTAINERS", "2")
    rig.scale_to_zero()
    requests = [request("a " * number + "?", max_new_tokens=1) for number in range(1, 65)]
    counts = [result.metadata["input_tokens"] for result in pipeline.answer(GGUF, requests, Watcher())]
    assert counts == list(range(counts[0], counts[0] + 64))
    assert [len(container.served) for container in rig.running()] == [1, 1]
    options = rig.options[rig.running()[0].function_id]
    assert (options.concurrency_limit, options.timeout_secs, options.task_idle_timeout_secs) == (2, 1800, 120)
    rig.scale_to_zero()


def test_the_token_goes_to_the_stager_only_when_it_is_needed_and_never_as_a_calls_input(rig, ask, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret_for_tests")
    ask()
    assert "hf_secret" not in str(rig.queues)
    rig.hub.add("tests/gated", rig.hub.commits[rig.hub.heads[GGUF.model]])
    rig.hub.gated.add("tests/gated")
    assert "Paris" in ask(job=replace(GGUF, model="tests/gated")).response
    kept = [call.input.args or rig.blobs[call.input.args_blob_id] for call in rig.calls.values()]
    assert b"hf_secret" not in b"".join(kept) and "hf_secret" not in str(rig.secrets)


def test_every_kind_of_modals_credentials_counts_and_stays_out_of_the_engines(tmp_path, monkeypatch):
    monkeypatch.delenv("MODAL_TOKEN_ID", raising=False)
    monkeypatch.setenv("MODAL_CONFIG_PATH", str(tmp_path / "modal.toml"))
    for text, expected in (
        ("[default]\nloglevel = 'INFO'", False),
        ("[a]\ntoken_id = 'ak-1'", False),
        ("[a]\ntoken_id = 'ak-1'\nactive = true", True),
        ("[", False),
    ):
        (tmp_path / "modal.toml").write_text(text)
        assert is_signed_in() is expected
    monkeypatch.setenv("MODAL_ACCESS_TOKEN", "made-up-access")
    assert is_signed_in() and "made-up-access" not in child_environment({}).values()


def test_a_local_model_is_uploaded_once_and_a_running_worker_sees_it(rig, ask):
    ask()
    job = replace(GGUF, model=str(assets.gguf_folder() / "smolvlm-Q8_0.gguf"))
    seen = ask(request("What colour is this image? Answer with one word.", colour("blue")), job)
    assert "blue" in seen.response.lower() and not seen.metadata["cold_start"]
    ask(job=job)
    assert rig.rpcs.count("VolumePutFiles") == 1


class TestOnModal(AnyRemoteTarget):
    pass


def test_speech_is_transcribed_and_a_picture_tagged_there(there, pipeline):
    transcribe_there(there, pipeline)
    tag_there(there, pipeline)


def test_an_old_python_is_told_so(rig, ask, monkeypatch):
    monkeypatch.setattr(sdk, "sys", SimpleNamespace(version_info=(3, 10, 14)))
    with pytest.raises(EngineUnavailableError, match=r"needs Python 3\.11"):
        ask()


@pytest.mark.parametrize(
    "engine", ["transformers", pytest.param("vllm", marks=[pytest.mark.extra_engine, pytest.mark.full])]
)
def test_the_other_engines_answer(rig, ask, engine):
    rig.scale_to_zero()
    result = ask(job=Job("tests/smollm2", ModelOptions(engine, precision="float32"), run_on_modal=True))
    assert "Paris" in result.response and result.metadata["engine"] == engine
    assert engine != "vllm" or "VolumeCommit" in rig.rpcs  # its compile caches
    rig.scale_to_zero()


def test_one_workflow_answers_the_same_with_the_toggle_off_and_on(service, tmp_path):
    with Comfy(
        tmp_path / "base",
        environment={"RESIDENT_LLM_HOME": os.environ["RESIDENT_LLM_HOME"], "PYTHONPROFILEIMPORTTIME": "1"},
    ) as comfy:
        off, on = (
            {"llm": comfy.generate(model=GGUF.model, prompt="Tell a story.", run_on_modal=toggle)}
            for toggle in (False, True)
        )
        [here] = comfy.run(off).answers("llm")
        with pytest.raises(NodeError, match="ConsentError"):
            comfy.run(on)
        assert "modal_proto" not in comfy.log
        comfy.post("/resident_llm/modal_consent", {"agreed": True})
        [there] = comfy.run(on).answers("llm")
        assert there["response"] == here["response"] and (here["metadata"]["target"], there["metadata"]["target"]) == (
            "local",
            "modal",
        )
        calls = len(service.calls)
        assert "llm" in comfy.run(on).cached and len(service.calls) == calls and "modal_proto" in comfy.log


def test_the_commands(service, tmp_path):
    own = {"RESIDENT_LLM_SETTINGS": str(tmp_path / "settings.toml")}
    cli("modal", "stop", **own)
    assert "Agreed to costs: no" in (shown := cli("modal", "status", **own)) and "is not deployed" in shown
    service.unbuildable = "vllm"
    assert "The deploy failed for vllm." in cli("modal", "deploy", status=1, **own) and ENGINE_APP in service.apps
    service.repair()
    assert "Agreed to costs: yes" in (shown := cli("modal", "status", **own)) and "up to date" in shown
    assert "loaded on a T4" in cli("modal", "warm", "--model", GGUF.model, **own)
    checked = cli("modal", "check", "--yes", "--engine", "llama.cpp", "--model", GGUF.model, "--gpu", "A10", **own)
    assert "llama.cpp on A10" in checked and "tokens/s" in checked
    assert "Stopped" in cli("modal", "stop", **own) and not service.running()


def test_it_deploys_through_a_proxy(rig):
    with Proxy() as proxy:
        behind = {"http_proxy": proxy.url, "https_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}
        assert "Deployed" in cli("modal", "deploy", "--engine", "llama.cpp", **behind)
    assert rig.url.removeprefix("http://") in proxy.targets


def test_the_image_gets_the_pinned_llama_cpp_or_fails(tmp_path):
    pinned = llama_cpp_image.build_for_modal()
    assert (pinned.tag, pinned.backend) == (TAG, "cuda") and [len(one.digest) for one in pinned.archives] == [64, 64]
    mirror = Mirror(tmp_path / "pins.toml")
    mirror.publish({"ubuntu-x64.tar.gz": cpu_archive()})
    [build] = builds_of(TAG, read_toml(mirror.pins).unwrap()["archives"])

    def install(build, folder):
        [line] = llama_cpp_image.install_commands(build, mirror.address, str(tmp_path / folder))
        return subprocess.run(line, shell=True).returncode == 0

    assert install(build, "good") and subprocess.run([tmp_path / "good" / "llama-server", "--version"]).returncode == 0
    assert not install(replace(build, archives=(replace(build.archives[0], digest="0" * 64),)), "bad")
    assert not (tmp_path / "bad" / "llama-server").exists()
    mirror.close()


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"MODAL_TOKEN_ID": ""}, "modal token new"),
        ({"MODAL_TOKEN_ID": "ak-wrong"}, "did not accept your token"),
        ({"MODAL_SERVER_URL": "http://127.0.0.1:9"}, "Check the connection"),
    ],
)
def test_no_token_and_no_network_say_what_to_do(rig, change, advice):
    assert advice in cli("run", "Hello.", "--model", GGUF.model, "--modal", status=1, **change)


def test_the_smallest_gpu_that_fits_the_model_and_its_number_format(hub, home):
    def gpu(billions, cap="H100", config=None, tokens=1000, **options):
        hub.add(
            name := f"a/m{len(hub.heads)}",
            model_files(weights=safetensors(int(billions * 1e9)), **(config or {"dtype": "bfloat16"})),
        )
        choice, chosen = choose_gpu(
            Job(name, ModelOptions(**options)),
            Demand(tokens=tokens),
            Settings(modal_max_gpu=cap),
            Resolver(Folders(home), Watcher()),
        )
        return chosen, choice.engine.name

    assert [gpu(4), gpu(4, precision="float16"), gpu(14), gpu(30)] == [
        (name, "vllm") for name in ("L4", "T4", "L40S", "A100-80GB")
    ]
    assert gpu(4, memory_reserve_gib=20, gpu_layers=0, device="cpu")[0] == "L4"
    assert gpu(14, engine="transformers") == ("L40S", "transformers") and gpu(14, quantization="4bit") == (
        "L4",
        "transformers",
    )
    assert (
        gpu(10, config={"quantization_config": {"quant_method": "modelopt", "quant_algo": "NVFP4"}})[0]
        == "RTX-PRO-6000"
    )
    with pytest.raises(InputError, match="allows up to L4"):
        gpu(1, "L4", modal_gpu="H100")
    with pytest.raises(DoesNotFitError, match="allows up to L4"):
        gpu(30, "L4")
    with pytest.raises(DoesNotFitError, match="fp8, which a A10 does not support"):
        gpu(1, config={"quantization_config": {"quant_method": "fp8"}}, modal_gpu="A10")
    with pytest.raises(UnsupportedError, match="Modal has no mlx-vlm"):
        gpu(1, engine="mlx-vlm")


@pytest.mark.full
@pytest.mark.extra_engine
@pytest.mark.parametrize("image", contract.PACKAGES)
def test_each_images_packages_resolve(image, tmp_path):
    import uv

    (tmp_path / "wanted.txt").write_text("\n".join(contract.PACKAGES[image]))
    target = [
        "--python-version",
        contract.PYTHON,
        "--python-platform",
        "x86_64-manylinux_2_35",
        "--python",
        sys.executable,
    ]
    assert "huggingface-hub==" in assets.run(
        uv.find_uv_bin(), "pip", "compile", "--system-certs", *target, tmp_path / "wanted.txt"
    )
