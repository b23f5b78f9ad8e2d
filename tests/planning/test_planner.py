"""Which build, engine and device a model gets on machines that we describe."""

from dataclasses import replace

import pytest
from support.machines import FRESH_NVIDIA, MAC, NO_GPU, WITH_RUNTIME, Installed, machine
from support.samples import gguf_file, model_files, projector_file, safetensors, write_files

from resident_llm.backends.engine import Gpu
from resident_llm.core import hardware
from resident_llm.core.commands import pip_command
from resident_llm.core.errors import (
    DoesNotFitError,
    EngineError,
    EngineUnavailableError,
    HubRefusedError,
    InputError,
    OutOfMemoryError,
    UnsupportedError,
)
from resident_llm.core.options import ModelOptions
from resident_llm.core.settings import Folders, Settings
from resident_llm.core.values import GIB, Device, Job
from resident_llm.core.watcher import Watcher
from resident_llm.llm_resolver import Resolver
from resident_llm.planning import builds as builds_module
from resident_llm.planning.builds import Estimated
from resident_llm.planning.demand import Demand
from resident_llm.planning.history import PastRuns
from resident_llm.planning.machine import default_reserve
from resident_llm.planning.planner import Planner, faster_name
from resident_llm.planning.recovery import Setback, recover

TEXT = {
    "num_hidden_layers": 32, "hidden_size": 2560, "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256,
    "full_attention_interval": 4, "max_position_embeddings": 262_144,
    "linear_num_value_heads": 32, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
}  # fmt: skip
HEADER = {
    "block_count": 32, "embedding_length": 2560, "attention__head_count_kv": 4, "attention__key_length": 256,
    "full_attention_interval": 4, "context_length": 262_144, "ssm__inner_size": 4096, "ssm__state_size": 128,
}  # fmt: skip


@pytest.fixture
def choose(hub, home):
    """The default model, with files the size of the real ones."""
    qwen = {"model_type": "qwen3_5", "text_config": TEXT, "vision_config": {}}
    hub.add("Qwen/Qwen3.5-4B", model_files(weights=safetensors(4_660_000_000, 970_000_000), **qwen))
    hub.add(
        "mlx-community/Qwen3.5-4B-4bit",
        model_files(weights=safetensors(1_520_000_000), quantization={"bits": 4}, **qwen),
    )
    builds = {
        f"Qwen3.5-4B-{name}.gguf": gguf_file(size * 1e9, **HEADER)
        for name, size in (("Q2_K", 1.6), ("Q3_K_M", 2.2), ("Q4_K_M", 2.83), ("Q8_0", 4.5))
    }
    hub.add("unsloth/Qwen3.5-4B-MTP-GGUF", builds | {"mmproj-F16.gguf": projector_file(0.67e9, 2560)})
    hub.add("big/model", model_files(70 * 10**9, text_config=TEXT))

    experts = {"num_experts": 256, "moe_intermediate_size": 512, "num_hidden_layers": 40, "hidden_size": 2048}
    hub.add("big/experts", model_files(weights=safetensors(35_950_000_000, 1_460_000_000), text_config=TEXT | experts))
    mixture = {**HEADER, "expert_count": 256, "expert_feed_forward_length": 512}
    for repository, header in (("big/experts-GGUF", mixture), ("big/dense-GGUF", HEADER)):
        sizes = (("Q3_K_M", 16.4), ("Q4_K_M", 22))
        hub.add(repository, {f"m-{name}.gguf": gguf_file(size * 1e9, **header) for name, size in sizes})

    def plan(gpu, gpus, model="qwen3.5-4b", needs=("image",), tokens=1600, items=1, on=None, settings=None, **options):
        described = machine(gpu, **(on or {}))
        engines = gpus if isinstance(gpus, Installed) else Installed(settings or Settings(), home, gpus=gpus)
        plan.planner = Planner(engines, Resolver(Folders(home, any_path=True), Watcher()), lambda: described)
        plan.builds = plan.planner.inspect(job := Job(model, ModelOptions(**options)))
        plan.demand = Demand(job.options, frozenset(needs), tokens, items, 16)
        return plan.planner.best(plan.builds, plan.demand)

    def after(failed, error, was_loaded=False):
        ranking = plan.planner.rank(plan.builds, plan.demand)
        return recover(Setback(error, was_loaded), failed, ranking, plan.builds)

    plan.after = after
    return plan


GGUF = "unsloth/Qwen3.5-4B-MTP-GGUF"


@pytest.mark.parametrize(
    ("gpu", "gpus", "expected"),
    [
        (("cuda", 8), FRESH_NVIDIA, ("transformers", "cuda", "Qwen/Qwen3.5-4B", 4)),
        (("cuda", 10), FRESH_NVIDIA, ("transformers", "cuda", "Qwen/Qwen3.5-4B", 8)),
        (("cuda", 12), FRESH_NVIDIA, ("transformers", "cuda", "Qwen/Qwen3.5-4B", 0)),
        (("cuda", 24), FRESH_NVIDIA, ("transformers", "cuda", "Qwen/Qwen3.5-4B", 0)),
        (("cuda", 8), WITH_RUNTIME, ("llama.cpp", "cuda", "unsloth/Qwen3.5-4B-MTP-GGUF:Q4_K_M", 0)),
        (("cuda", 4.8), WITH_RUNTIME, ("llama.cpp", "cuda", "unsloth/Qwen3.5-4B-MTP-GGUF:Q4_K_M", 0)),
        (
            ("cuda", 8),
            {**FRESH_NVIDIA, "llama-cpp-python": "any"},
            ("llama-cpp-python", "cuda", "unsloth/Qwen3.5-4B-MTP-GGUF:Q4_K_M", 0),
        ),
        (("mps", 16), MAC, ("mlx-vlm", "mps", "mlx-community/Qwen3.5-4B-4bit", 0)),
        (
            ("mps", 16),
            {"llama.cpp": "mps", "transformers": "mps"},
            ("llama.cpp", "mps", "unsloth/Qwen3.5-4B-MTP-GGUF:Q4_K_M", 0),
        ),
        (
            None,
            {"llama.cpp": None, "transformers": None},
            ("llama.cpp", "cpu", "unsloth/Qwen3.5-4B-MTP-GGUF:Q4_K_M", 0),
        ),
        (None, {"llama.cpp": None, "transformers": "gpu"}, ("transformers", "gpu", "Qwen/Qwen3.5-4B", 0)),
    ],
)
def test_the_default_model_fits_and_uses_the_gpu(choose, gpu, gpus, expected):
    claim = choose(gpu, gpus).claim
    assert (claim.spec.engine, claim.spec.device.kind, claim.spec.label, claim.spec.bits) == expected
    assert claim.at_load + claim.in_use + claim.reserve <= claim.spec.device.total


def test_what_is_not_chosen_is_neither_fetched_nor_started(choose, hub, home):
    engines = Installed(Settings(), home, gpus=WITH_RUNTIME)
    assert choose(("cuda", 8), engines).reason == "All of it fits on Test GPU."
    assert set(engines.asked) == {"llama.cpp"} and not any("/Qwen/" in path for path, _ in hub.requests)


def test_the_catalogues_figures_plan_as_the_files_do(choose):
    for gpus in (WITH_RUNTIME, FRESH_NVIDIA):
        by_files = choose(("cuda", 8), gpus)
        by_figures = choose.planner.best(Estimated("qwen3.5-4b"), choose.demand)
        assert by_figures.claim.spec.label == by_files.claim.spec.label
        assert by_figures.memory == pytest.approx(by_files.memory, rel=0.01)


def test_a_cpu_only_llama_cpp_on_a_gpu_machine_is_pointed_out(choose):
    plan = choose(("cuda", 12), FRESH_NVIDIA, GGUF)
    assert plan.choice.device.kind == "cpu"
    assert "Test GPU is idle" in plan.warnings[0] and "Install the fast engine with: " in plan.warnings[0]
    assert choose(("cuda", 12), FRESH_NVIDIA, GGUF, device="cpu").warnings == ()


def test_an_amd_or_intel_card_is_known_from_torchs_build(monkeypatch):
    for build, name in (("rocm7.2", "AMD GPU"), ("xpu", "Intel GPU")):
        monkeypatch.setattr(hardware.importlib.metadata, "version", lambda package, build=build: f"2.14.1+{build}")
        assert hardware.gpu_of_another_maker.__wrapped__().name == name


def test_advice_fits_the_maker_and_the_cause(choose):
    def advice(gpu=None, gpus=NO_GPU, **more):
        return choose(gpu, gpus, "Qwen/Qwen3.5-4B", **more).warnings[0]

    assert advice(("cuda", 24)).endswith("/whl/cu130")
    assert advice(on={"other": "Intel(R) Arc(TM) A770"}).endswith("/whl/xpu")
    assert "pip" not in (amd := advice(on={"other": "AMD Radeon RX 6600"})) and "fast engine" in amd
    assert "vllm[audio]" in advice(("cuda", 24), {"vllm": None}, engine="vllm")
    with pytest.raises(UnsupportedError, match="no GPU was found on this machine"):
        choose(None, NO_GPU, GGUF, device="gpu")
    with pytest.raises(UnsupportedError, match=r"cannot use the Test GPU.*Install the fast engine"):
        choose(("cuda", 8), NO_GPU, GGUF, device="gpu")


def test_an_intel_card_is_given_to_transformers_by_its_own_name(choose):
    spec = choose(None, {"transformers": [Gpu("gpu", "Intel(R) Arc(TM) A770", 16 * GIB, "xpu:0")]}).claim.spec
    assert (spec.engine, spec.device.label, spec.gpu) == ("transformers", "gpu:0", "xpu:0")


def test_the_card_that_is_named_reaches_llama_cpp(choose):
    two = {"llama.cpp": [Gpu("gpu", "AMD", 16 * GIB, "Vulkan1"), Gpu("gpu", "Intel", 8 * GIB, "Vulkan0")]}
    assert [choose(None, two, device=name).claim.spec.gpu for name in ("auto", "gpu:1")] == ["Vulkan1", "Vulkan0"]
    with pytest.raises(UnsupportedError, match=r"only gpu:0 \(AMD\), gpu:1 \(Intel\)"):
        choose(None, two, device="gpu:2")
    laptop = {"llama.cpp": [Gpu("gpu", "Intel UHD", 16 * GIB, "Vulkan0"), Gpu("gpu", "Test GPU", 8 * GIB, "Vulkan1")]}
    spec = choose(("cuda", 8), laptop).claim.spec
    assert (spec.device.label, spec.gpu) == ("cuda:0", "Vulkan1")


def test_the_plan_and_the_cap_follow_what_is_free(choose):
    alone, crowded = (choose(("cuda", 12), FRESH_NVIDIA, on={"free": free}) for free in (12, 8))
    assert (alone.claim.spec.bits, crowded.claim.spec.bits) == (0, 4)
    assert crowded.memory <= crowded.claim.spec.memory_cap == 8 * GIB - crowded.claim.reserve


def test_what_is_free_changes_how_a_gguf_is_loaded_but_not_which(choose):
    roomy, crowded, full = (choose(("cuda", 8), WITH_RUNTIME, on={"free": free}) for free in (7, 4, 1))
    assert {plan.claim.spec.label for plan in (roomy, crowded, full)} == {f"{GGUF}:Q4_K_M"}
    assert not roomy.claim.spec.split and crowded.claim.spec.split and crowded.memory == 3.5 * GIB
    assert "Other programs hold" in crowded.warnings[0]
    assert full.choice.device.kind == "cpu" and "too little free memory" in full.warnings[0]


def test_a_resident_is_not_given_up_because_the_free_memory_wavers(choose):
    first = choose(("cuda", 8), WITH_RUNTIME, on={"free": 5.3})
    again = choose(("cuda", 8), WITH_RUNTIME, on={"free": 4.6, "residents": [first.claim.spec]})
    assert (
        again.claim.identity
        == first.claim.identity
        != choose(("cuda", 8), WITH_RUNTIME, on={"free": 4.6}).claim.identity
    )


def test_auto_means_the_same_whatever_came_before(choose):
    fresh = choose(("cuda", 12), FRESH_NVIDIA)
    for earlier in (
        choose(("cuda", 12), FRESH_NVIDIA, quantization="4bit"),
        choose(("cuda", 12), FRESH_NVIDIA, tokens=30_000),
    ):
        assert earlier.claim.spec.bits
        assert (
            choose(("cuda", 12), FRESH_NVIDIA, on={"residents": [earlier.claim.spec], "free": 12}).claim == fresh.claim
        )


def test_experts_are_counted_whole_and_go_to_system_memory_first(choose):
    with pytest.raises(DoesNotFitError, match=r"needs 6\d\.\d GiB"):
        choose(("cuda", 24), WITH_RUNTIME, "big/experts", needs=())
    plan = choose(("cuda", 20), WITH_RUNTIME, "big/experts-GGUF", needs=())
    assert (plan.choice.profile.quantization, plan.claim.spec.split, plan.claim.spec.gpu_layers) == ("Q4_K_M", True, -1)
    assert "experts stay in system memory" in plan.warnings[0]


def test_a_smaller_build_is_named_and_is_not_fetched_beside_the_usual_one(choose, monkeypatch):
    [warning] = choose(("cuda", 20), WITH_RUNTIME, "big/dense-GGUF", needs=()).warnings
    assert "smaller Q3_K_M" in warning and "set model to big/dense-GGUF:Q4_K_M" in warning

    def others(snapshots):
        return [(it, file) for it in snapshots for file in it.files if "Q4" not in file.name]

    monkeypatch.setattr(builds_module, "files_to_download", others)
    plan = choose(("cuda", 20), WITH_RUNTIME, "big/dense-GGUF", needs=())
    assert plan.choice.profile.quantization == "Q4_K_M" and plan.claim.spec.split


@pytest.mark.parametrize(("gpus", "items"), [(WITH_RUNTIME, 1), (WITH_RUNTIME, 16), (FRESH_NVIDIA, 1)])
def test_after_running_out_each_plan_is_smaller_until_none_is_left(choose, gpus, items):
    tried = [choose(("cuda", 12), gpus, items=items)]
    while plan := choose.after(tried[-1], OutOfMemoryError()):
        assert (plan.memory, plan.rows) < (tried[-1].memory, tried[-1].rows)
        assert plan.claim.spec.path == tried[0].claim.spec.path
        tried.append(plan)
    assert tried[1].memory < 0.9 * tried[0].memory
    assert 3 <= len(tried) <= 7 and (tried[-1].claim.spec.split or tried[-1].claim.spec.bits == 4)


def test_a_failed_load_never_starts_a_large_download(choose):
    plan = choose(("cuda", 24), WITH_RUNTIME)
    assert choose.after(plan, EngineError()) is None and choose.after(plan, HubRefusedError()) is None


def test_the_starter_takes_its_gguf_or_else_its_plain_weights(choose, hub):
    plain, quantised = "d039ab0d4b9311b617e8ffec1d06c8464364aeb3", "b9e4379657e1450d04d02eec8e345667265b0a00"
    hub.add("HuggingFaceTB/SmolVLM-256M-Instruct", model_files(vision_config={}), plain)
    without = choose(None, NO_GPU, "smolvlm-256m")
    assert without.choice.profile.format == "safetensors" and "Another build was tried" in without.warnings[0]
    files = {"SmolVLM-256M-Instruct-Q8_0.gguf": gguf_file(), "mmproj-SmolVLM-256M-Instruct-f16.gguf": projector_file()}
    hub.add("ggml-org/SmolVLM-256M-Instruct-GGUF", files, quantised)
    plan = choose(None, NO_GPU, "smolvlm-256m")
    assert plan.choice.profile.format == "gguf"
    for error in (HubRefusedError("gone"), EngineError("gone")):
        fallback = choose.after(plan, error)
        assert fallback.choice.profile.format == "safetensors" and "gone" in fallback.notes[0]
    assert choose.after(plan, EngineError(), was_loaded=True) is None


def test_a_batch_gets_a_context_for_all_its_rows(choose):
    one, folder = (choose(("cuda", 12), WITH_RUNTIME, items=items) for items in (1, 16))
    assert one.claim.spec.context < 16 * 1600 <= folder.claim.least_context <= folder.claim.spec.context
    assert one.claim.identity == folder.claim.identity


def test_downloaded_plain_weights_are_kept_to_but_the_faster_build_is_named(choose, monkeypatch):
    monkeypatch.setattr(builds_module, "has_weights", lambda home, repository: repository == "Qwen/Qwen3.5-4B")
    for model in ("qwen3.5-4b", "Qwen/Qwen3.5-4B"):
        plan = choose(("cuda", 12), WITH_RUNTIME, model)
        assert plan.choice.engine.name == "transformers"
        assert faster_name(choose.planner.faster_build(plan, choose.demand)) == "qwen3.5-4b:Q4_K_M"
    assert choose(("cuda", 12), WITH_RUNTIME, "qwen3.5-4b:Q4_K_M").choice.engine.name == "llama.cpp"
    assert choose(("cuda", 12), WITH_RUNTIME, device="cpu").choice.engine.name == "llama.cpp"
    plan = choose(("cuda", 12), WITH_RUNTIME, quantization="none")
    assert choose.planner.faster_build(plan, choose.demand) is None


def test_an_adapters_format_chooses_the_build(choose, hub):
    config = {"adapter_config.json": b"{}"}
    hub.add("a/small", model_files(vision_config={}))
    hub.add("a/peft", {**config, "adapter_model.safetensors": safetensors(10)})
    hub.add("a/mlx", {**config, "adapters.safetensors": safetensors(10)})
    engines = [choose(("mps", 32), MAC, "a/small", lora=f"a/{form}").choice.engine.name for form in ("peft", "mlx")]
    assert engines == ["transformers", "mlx-vlm"]
    assert choose(("cuda", 24), WITH_RUNTIME, lora="a/peft").choice.engine.name == "transformers"
    with pytest.raises(UnsupportedError, match="MLX adapter"):
        choose(("cuda", 24), WITH_RUNTIME, lora="a/mlx")


def test_a_head_is_tried_only_in_memory_that_is_to_spare(choose, hub):
    hub.add("with/head", {"m-Q4_K_M.gguf": gguf_file(5e9, **HEADER, nextn_predict_layers=1, tensors=100)})

    def plan(free, program="llama-server", **options):
        settings = Settings(llama_server=program)
        return choose(("cuda", 12), WITH_RUNTIME, "with/head", (), on={"free": free}, settings=settings, **options)

    plain, roomy = plan(12, speculative="lookup"), plan(12)
    tight = plan((plain.memory + plain.claim.reserve) / GIB + 0.1)
    assert roomy.claim.spec.tries_head and roomy.memory > plain.memory + GIB // 4
    assert (tight.claim.spec.tries_head, tight.memory, tight.claim.spec.split) == (False, plain.memory, False)
    assert tight.claim.identity == roomy.claim.identity  # or wavering memory would load it again
    assert not any(other.claim.spec.tries_head for other in (plain, plan(4), plan(12, program="")))


def test_lookup_on_a_mac_stays_with_the_mlx_build(choose):
    choice = choose(("mps", 16), MAC, needs=(), speculative="lookup").choice
    assert (choice.engine.name, choice.profile.format) == ("mlx-dspark", "mlx")


def test_vllm_compiles_for_a_batch_or_repeat_use_and_planning_does_not_count(choose, home):
    history = PastRuns(home)

    def plan(**more):
        return choose(("cuda", 24), {"vllm": "cuda"}, engine="vllm", on={"history": history}, **more)

    first, stored = plan(), sorted(home.rglob("*"))
    assert [plan().claim.spec.compiled for _ in range(5)] == [False] * 5 and sorted(home.rglob("*")) == stored
    assert plan(items=16).claim.spec.compiled and not plan(items=16, vllm_mode="eager").claim.spec.compiled
    for compiled in (False, False, True):
        history.count_run(first.choice.profile.reference)
        assert plan().claim.spec.compiled == compiled
    assert plan().claim.identity == first.claim.identity  # so a resident server is never rebuilt


def test_options_have_one_spelling():
    for typed, meant in (("Auto", "auto"), (" ", "auto"), ("4Bit", "4bit"), ("8-bit", "8bit"), ("q5_k_m ", "Q5_K_M")):
        assert ModelOptions(quantization=typed).quantization == meant
    assert ModelOptions(device=" CPU", projector="None", lora=" ") == ModelOptions(device="cpu", projector="none")
    with pytest.raises(InputError, match="not 'banana'"):
        ModelOptions(quantization="banana")


def test_a_quantization_that_the_file_is_not_in_is_pointed_out(choose, tmp_path):
    local = str(write_files(tmp_path, {"m-Q8_0.gguf": gguf_file()}) / "m-Q8_0.gguf")
    for model in (local, f"{GGUF}:Q8_0"):
        for asked in ("auto", "8bit", "q8_0", "4bit", "Q4_K_M", "none"):
            warnings = choose(None, NO_GPU, model, needs=(), quantization=asked).warnings
            assert (f"quantization = {asked} does not apply" in str(warnings)) == (asked in ("4bit", "Q4_K_M", "none"))


def test_a_command_is_quoted_only_if_it_has_to_be():
    assert pip_command("x", r"C:\ComfyUI\python_embeded\python.exe").startswith("C:")
    assert pip_command("x", r"C:\My Art\python.exe").startswith(r'"C:\My Art\python.exe" -m')


def test_layers_are_counted_only_for_an_engine_that_cannot_fit_itself(choose, home):
    wheel = Installed(Settings(), home, gpus=WITH_RUNTIME, features=())
    plans = [choose(("cuda", size), wheel, f"{GGUF}:Q8_0") for size in (4, 6, 8)]
    layers = [plan.claim.spec.gpu_layers for plan in plans]
    assert 0 < layers[0] < layers[1] < 32 and layers[2] == -1
    assert "The rest runs on the CPU" in plans[0].warnings[0] and plans[2].warnings == ()
    fitting = choose(("cuda", 4), WITH_RUNTIME, f"{GGUF}:Q8_0").claim.spec
    assert fitting == replace(plans[0].claim.spec, gpu_layers=-1)


def test_what_can_never_fit_is_refused_with_numbers_and_advice(choose):
    with pytest.raises(
        DoesNotFitError, match=r"needs 3\d\.\d GiB.*has 8.0 GiB.*smaller model or quantisation.*Run on Modal"
    ):
        choose(("cuda", 8), FRESH_NVIDIA, "big/model", needs=(), on={"ram": 512})
    with pytest.raises(DoesNotFitError, match=r"context of 262,144 tokens.*a context_length of \d\d,\d+ or less"):
        choose(("cuda", 8), FRESH_NVIDIA, "Qwen/Qwen3.5-4B", context_length=262_144)


def test_the_context_grows_in_steps(choose):
    plans = [choose(("cuda", 24), WITH_RUNTIME, tokens=tokens) for tokens in (600, 3000, 4096, 4200, 30_000)]
    assert [plan.claim.spec.context for plan in plans] == [4096, 4096, 4096, 8192, 32_768]


def test_recurrent_state_and_a_batchs_prefill_are_counted(choose):
    for gpus in (WITH_RUNTIME, FRESH_NVIDIA):
        assert choose(("cuda", 8), gpus).choice.profile.shape.state_bytes == 48 * 2**20
    small, large = (choose(("cuda", size), FRESH_NVIDIA, items=16) for size in (8, 24))
    assert 4096 < small.cache_tokens < large.cache_tokens == 16 * 1600
    assert small.memory <= small.choice.capacity * 1.02


def test_an_unavailable_build_gives_way_to_the_next_with_a_warning(choose, hub):
    hub.refusals[GGUF] = (403, "")
    plan = choose(("cuda", 24), WITH_RUNTIME)
    assert plan.choice.engine.name == "transformers" and "refused access" in plan.warnings[0]


def test_options_are_honoured_refused_or_warned_about(choose):
    assert "gpu_layers = 5 does not apply" in choose(("cuda", 24), FRESH_NVIDIA, gpu_layers=5).warnings[0]
    assert choose(("cuda", 24), FRESH_NVIDIA, quantization="4bit").claim.spec.bits == 4
    assert choose(("cuda", 24), FRESH_NVIDIA, memory_reserve_gib=14).claim.spec.bits == 8
    with pytest.raises(UnsupportedError, match=r"Set engine to .*transformers"):
        choose(None, FRESH_NVIDIA, "Qwen/Qwen3.5-4B", engine="llama.cpp")
    with pytest.raises(InputError, match="no device 'cuda:1'"):
        choose(("cuda", 8), FRESH_NVIDIA, device="cuda:1")
    with pytest.raises(EngineUnavailableError, match="-m pip install xllamacpp"):
        choose(None, {}, GGUF)


def test_a_mac_stays_within_metals_working_set_and_refuses_cuda_formats(choose, hub):
    hub.add("mlx/large", model_files(weights=safetensors(6 * 10**9), quantization={"bits": 4}))
    hub.add("cuda/awq", model_files(quantization_config={"quant_method": "awq"}))
    with pytest.raises(DoesNotFitError, match=r"16.0 GiB, of which 5.0 GiB"):
        choose(("mps", 16), MAC, "mlx/large", needs=())
    with pytest.raises(UnsupportedError, match=r"NVIDIA GPUs \(awq\).*mlx-community"):
        choose(("mps", 16), MAC, "cuda/awq", needs=())


def test_the_reserve_scales_with_the_device():
    reserves = [default_reserve(Device("cuda", "", size * GIB)) / GIB for size in (4, 8, 24, 80)]
    assert reserves == pytest.approx([0.5, 0.5, 1.44, 2])


@pytest.mark.parametrize(
    "files",
    [
        {"memory.max": 2 * GIB, "memory.current": GIB, "memory.stat": f"anon 5\ninactive_file {GIB // 2}"},
        {
            "memory/memory.limit_in_bytes": 2 * GIB,
            "memory/memory.usage_in_bytes": GIB,
            "memory/memory.stat": f"total_inactive_file {GIB // 2}",
        },
    ],
)
def test_a_containers_memory_limit_is_respected(tmp_path, files):
    (tmp_path / "memory").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(f"{content}\n")
    assert hardware.system_memory(tmp_path) == (2 * GIB, 3 * GIB // 2)
