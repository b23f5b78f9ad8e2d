"""Which build, engine and device a model gets on machines that we describe."""

from dataclasses import dataclass

import pytest
from support.samples import gguf_file, model_files, projector_file, safetensors

from resident_llm.backends.engine import Support
from resident_llm.backends.registry import Engines
from resident_llm.core import hardware
from resident_llm.core.errors import DoesNotFitError, EngineUnavailableError, InputError, UnsupportedError
from resident_llm.core.settings import Folders, Settings, pip_command
from resident_llm.core.values import GIB, Device, Job, ModelOptions
from resident_llm.core.watcher import Watcher
from resident_llm.hosting import Host
from resident_llm.llm_resolver import Resolver
from resident_llm.pipeline import Pipeline
from resident_llm.planning import planner as planner_module
from resident_llm.planning.planner import Demand, Planner
from resident_llm.planning.sizing import default_reserve

TEXT = {
    "num_hidden_layers": 32, "hidden_size": 2560, "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256,
    "full_attention_interval": 4, "max_position_embeddings": 262_144,
    "linear_num_value_heads": 32, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
}  # fmt: skip
HEADER = {
    "block_count": 32, "embedding_length": 2560, "attention__head_count_kv": 4, "attention__key_length": 256,
    "full_attention_interval": 4, "context_length": 262_144, "ssm__inner_size": 4096, "ssm__state_size": 128,
}  # fmt: skip


@dataclass(frozen=True)
class Installed(Engines):
    gpus: dict = None  # engine name to the kind of GPU that its build drives, or None

    def support(self, engine, watcher):
        if engine.name not in self.gpus:
            raise EngineUnavailableError(f"Install it with: {self.install_command(engine)}")
        kind = self.gpus[engine.name]
        return Support(
            engine.name, [(kind, "GPU", (11 if kind == "mps" else 16) * GIB)] if kind else [], features=["bitsandbytes"]
        )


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
        for name, size in (("Q2_K", 1.6), ("Q3_K_M", 2.2), ("Q4_K_M", 2.74), ("Q8_0", 4.5))
    }
    hub.add("unsloth/Qwen3.5-4B-GGUF", builds | {"mmproj-F16.gguf": projector_file(0.67e9, 2560)})
    hub.add("big/model", model_files(70 * 10**9, text_config=TEXT))

    def choice(gpu, gpus, model="qwen3.5-4b", ram=32, needs=("image",), **options):
        devices = [
            *([Device(gpu[0], "Test GPU", int(gpu[1] * GIB))] if gpu else []),
            Device("cpu", "Test CPU", ram * GIB),
        ]
        planner = Planner(Installed(Settings(), home, gpus), Resolver(Folders(home), Watcher()), devices)
        return planner.choose(Job(model, ModelOptions(**options)), Demand(frozenset(needs), 1600))

    return choice


FRESH_NVIDIA = {"llama.cpp": None, "transformers": "cuda"}
MAC = dict.fromkeys(("mlx-vlm", "mlx-dspark", "llama.cpp", "transformers"), "mps")
CUDA_BUILDS = {"llama.cpp": "cuda", "transformers": "cuda"}


@pytest.mark.parametrize(
    ("gpu", "gpus", "expected"),
    [
        (("cuda", 8), FRESH_NVIDIA, ("transformers", "cuda", "Qwen/Qwen3.5-4B", 4)),
        (("cuda", 10), FRESH_NVIDIA, ("transformers", "cuda", "Qwen/Qwen3.5-4B", 8)),
        (("cuda", 12), FRESH_NVIDIA, ("transformers", "cuda", "Qwen/Qwen3.5-4B", 0)),
        (("cuda", 24), FRESH_NVIDIA, ("transformers", "cuda", "Qwen/Qwen3.5-4B", 0)),
        (("cuda", 8), CUDA_BUILDS, ("llama.cpp", "cuda", "unsloth/Qwen3.5-4B-GGUF:Q4_K_M", 0)),
        (("cuda", 4.8), CUDA_BUILDS, ("llama.cpp", "cuda", "unsloth/Qwen3.5-4B-GGUF:Q3_K_M", 0)),
        (
            ("cuda", 8),
            {**FRESH_NVIDIA, "llama-cpp-python": "any"},
            ("llama-cpp-python", "cuda", "unsloth/Qwen3.5-4B-GGUF:Q4_K_M", 0),
        ),
        (("mps", 16), MAC, ("mlx-vlm", "mps", "mlx-community/Qwen3.5-4B-4bit", 0)),
        (
            ("mps", 16),
            {"llama.cpp": "mps", "transformers": "mps"},
            ("llama.cpp", "mps", "unsloth/Qwen3.5-4B-GGUF:Q4_K_M", 0),
        ),
        (None, {"llama.cpp": None, "transformers": None}, ("llama.cpp", "cpu", "unsloth/Qwen3.5-4B-GGUF:Q4_K_M", 0)),
        (None, {"llama.cpp": None, "transformers": "gpu"}, ("transformers", "gpu", "Qwen/Qwen3.5-4B", 0)),
    ],
)
def test_the_default_model_fits_and_uses_the_gpu(choose, gpu, gpus, expected):
    claim = choose(gpu, gpus).plan(1600).claim
    assert (claim.spec.engine, claim.spec.device.kind, claim.spec.label, claim.spec.bits) == expected
    assert claim.at_load + claim.in_use + claim.reserve <= claim.spec.device.total


def test_a_cpu_only_llama_cpp_on_a_gpu_machine_is_pointed_out(choose):
    choice = choose(("cuda", 12), FRESH_NVIDIA, "unsloth/Qwen3.5-4B-GGUF")
    assert choice.device.kind == "cpu"
    assert (
        "Test GPU is idle" in choice.warnings[0]
        and "-m pip install xllamacpp --force-reinstall --index-url" in choice.warnings[0]
    )
    assert choose(("cuda", 12), FRESH_NVIDIA, "unsloth/Qwen3.5-4B-GGUF", device="cpu").warnings == ()


def test_an_idle_amd_card_is_pointed_out(choose, monkeypatch):
    monkeypatch.setattr(hardware.importlib.metadata, "version", lambda package: "2.14.1+rocm7.2")
    [warning] = choose(None, {"llama.cpp": None}, "unsloth/Qwen3.5-4B-GGUF").warnings
    assert "AMD GPU is idle" in warning and warning.endswith("/vulkan")


def test_a_copy_in_fewer_bits_serves_lighter_requests_too(choose):
    choice = choose(("cuda", 12), FRESH_NVIDIA)
    long = choice.plan(30_000).claim
    assert choice.plan(500).claim.identity != long.identity == choice.beside([long.spec]).plan(500).claim.identity


def test_after_running_out_a_model_is_sized_by_what_is_free(choose):
    class Crowded(Host):
        def free_memory(self, device):
            return 6 * GIB

    choice = choose(("cuda", 12), FRESH_NVIDIA)
    assert Pipeline(Crowded())._after_running_out(choice).plan(1600).claim.spec.bits == 4


def test_the_cpu_gets_the_gguf_though_the_gpus_build_is_here(choose, monkeypatch):
    monkeypatch.setattr(planner_module, "has_weights", lambda home, repository: repository == "Qwen/Qwen3.5-4B")
    assert choose(("cuda", 12), CUDA_BUILDS).engine.name == "transformers"
    assert choose(("cuda", 12), CUDA_BUILDS, device="cpu").engine.name == "llama.cpp"


def test_an_adapters_format_chooses_the_build(choose, hub):
    config = {"adapter_config.json": b"{}"}
    hub.add("a/small", model_files(vision_config={}))
    hub.add("a/peft", {**config, "adapter_model.safetensors": safetensors(10)})
    hub.add("a/mlx", {**config, "adapters.safetensors": safetensors(10)})
    assert [choose(("mps", 32), MAC, "a/small", lora=f"a/{form}").engine.name for form in ("peft", "mlx")] == [
        "transformers",
        "mlx-vlm",
    ]
    assert choose(("cuda", 24), CUDA_BUILDS, lora="a/peft").engine.name == "transformers"
    with pytest.raises(UnsupportedError, match="MLX adapter"):
        choose(("cuda", 24), CUDA_BUILDS, lora="a/mlx")


def test_lookup_on_a_mac_stays_with_the_mlx_build(choose):
    choice = choose(("mps", 16), MAC, needs=(), speculative="lookup")
    assert (choice.engine.name, choice.profile.format) == ("mlx-dspark", "mlx")


def test_a_command_is_quoted_only_if_it_has_to_be():
    assert pip_command("x", r"C:\ComfyUI\python_embeded\python.exe").startswith("C:")
    assert pip_command("x", r"C:\My Art\python.exe").startswith(r'"C:\My Art\python.exe" -m')


def test_gpu_layers_are_chosen_to_fit(choose):
    plans = [choose(("cuda", size), CUDA_BUILDS, "unsloth/Qwen3.5-4B-GGUF:Q8_0").plan(1600) for size in (4, 6, 8)]
    layers = [plan.claim.spec.gpu_layers for plan in plans]
    assert 0 < layers[0] < layers[1] < 32 and layers[2] == -1
    assert f"Only {layers[0]} of 32 layers" in plans[0].warnings[0] and plans[2].warnings == ()


def test_what_can_never_fit_is_refused_with_numbers_and_advice(choose):
    with pytest.raises(
        DoesNotFitError, match=r"needs 3\d\.\d GiB.*has 8.0 GiB.*smaller model or quantisation.*Run on Modal"
    ):
        choose(("cuda", 8), FRESH_NVIDIA, "big/model", needs=(), ram=512)
    with pytest.raises(DoesNotFitError, match=r"context of 262,144 tokens.*a context_length of \d\d,\d+ or less"):
        choose(("cuda", 8), FRESH_NVIDIA, "Qwen/Qwen3.5-4B", context_length=262_144)


def test_the_context_grows_in_steps(choose):
    choice = choose(("cuda", 24), CUDA_BUILDS)
    assert [choice.plan(tokens).claim.spec.context for tokens in (600, 3000, 4096, 4200, 30_000)] == [
        4096,
        4096,
        4096,
        8192,
        32_768,
    ]
    assert choice.plan(600, items=16).pool >= 16 * 600


def test_recurrent_state_and_a_batchs_prefill_are_counted(choose):
    for gpus in (CUDA_BUILDS, FRESH_NVIDIA):
        assert choose(("cuda", 8), gpus).profile.shape.state_bytes == 48 * 2**20
    small, large = (choose(("cuda", size), FRESH_NVIDIA).plan(1600, items=16) for size in (8, 24))
    assert 4096 < small.pool < large.pool == 16 * 1600
    assert small.claim.at_load + small.claim.in_use <= small.choice.capacity * 1.02


def test_an_unavailable_build_gives_way_to_the_next_with_a_warning(choose, hub):
    hub.refusals["unsloth/Qwen3.5-4B-GGUF"] = (403, "")
    choice = choose(("cuda", 24), CUDA_BUILDS)
    assert choice.engine.name == "transformers" and "refused access" in choice.warnings[0]


def test_options_are_honoured_refused_or_warned_about(choose):
    assert "gpu_layers = 5 does not apply" in choose(("cuda", 24), FRESH_NVIDIA, gpu_layers=5).warnings[0]
    assert choose(("cuda", 24), FRESH_NVIDIA, quantization="4bit").plan(1).claim.spec.bits == 4
    assert choose(("cuda", 24), FRESH_NVIDIA, memory_reserve_gib=14).plan(1).claim.spec.bits == 8
    with pytest.raises(UnsupportedError, match=r"Set engine to .*transformers"):
        choose(None, FRESH_NVIDIA, "Qwen/Qwen3.5-4B", engine="llama.cpp")
    with pytest.raises(InputError, match="no device 'cuda:1'"):
        choose(("cuda", 8), FRESH_NVIDIA, device="cuda:1")
    with pytest.raises(EngineUnavailableError, match="-m pip install xllamacpp"):
        choose(None, {}, "unsloth/Qwen3.5-4B-GGUF")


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


def test_gpus_are_numbered_as_cuda_sees_them():
    found = [("small", 8, "GPU-a"), ("large", 24, "GPU-b")]
    for visible, order, expected in (
        (None, None, ["large", "small"]),
        ("1", "PCI_BUS_ID", ["large"]),
        ("GPU-a", None, ["small"]),
        ("", None, []),
        ("-1", None, []),
    ):
        assert [device.name for device in hardware.visible_gpus(found, visible, order)] == expected
