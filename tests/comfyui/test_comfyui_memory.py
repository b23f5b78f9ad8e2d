"""Memory comes back in a real ComfyUI, and nothing is left behind."""

import itertools
import sys

import psutil
import pytest
from PIL import Image as Pillow
from support import assets
from support.comfy import Comfy, NodeError, is_running, wait_for

SEEDS = itertools.count(1000)


def load(comfy, **inputs):
    return comfy.ask(seed=next(SEEDS), max_new_tokens=1, **inputs)[0]["metadata"]


def children(comfy):
    return [process for process in comfy.process.children(recursive=True) if is_running(process)]


def free_memory(comfy, size):
    comfy.run({"free": comfy.node("ProbeFreeMemory", size=size, nonce=next(SEEDS))})


WAYS = {
    "/free": lambda comfy: comfy.post("/free", {"unload_models": True}),
    "free_memory": lambda comfy: free_memory(comfy, 10**8),
    "keep_model_loaded": lambda comfy: load(comfy, keep_model_loaded=False),
    "LLM Unload": lambda comfy: comfy.run({"unload": comfy.node("ResidentLLMUnload")}),
    "the route": Comfy.unload,
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_unloading_ends_the_child(comfy, way):
    comfy.unload()
    load(comfy)
    free_memory(comfy, -(10**9))
    assert children(comfy)
    WAYS[way](comfy)
    wait_for(lambda: not children(comfy), 30)
    assert not load(comfy)["cache_hit"]


def test_unload_passes_its_value_on_and_leaves_the_graph_cached(comfy):
    graph = {
        "llm": comfy.generate(seed=next(SEEDS)),
        "unload": comfy.node("ResidentLLMUnload", value=["llm", 0]),
        "after": comfy.node("ProbeValue", value=["unload", 0]),
    }
    run = comfy.run(graph)
    assert run.values("after") == [run.answers("llm")[0]["response"]] and not children(comfy)
    assert "after" in comfy.run(graph).cached


def test_comfyui_gives_up_its_own_models_when_we_need_room(comfy):
    comfy.unload()
    comfy.run({"model": comfy.node("ProbeLoadModel", nonce=next(SEEDS))})
    assert load(comfy)["comfy_models"] == ["Linear"]
    comfy.unload()
    device = comfy.get("/resident_llm/status")["devices"][0]
    # So large a reserve that the model fits the device, but not what is free now.
    graph = {"options": comfy.node("ResidentLLMModelOptions", memory_reserve_gib=device["total"] / 2**30 - 1)}
    assert load(comfy, graph=graph, model_options=["options", 0])["comfy_models"] == []


def test_windows_figure_for_free_memory_is_corrected_only_while_a_model_is_resident(comfy):
    def seen(torch_says=900, driver_says=200):
        probe = comfy.node("ProbeWindowsFreeMemory", nonce=next(SEEDS), torch_says=torch_says, driver_says=driver_says)
        return comfy.run({"probe": probe}).values("probe")

    load(comfy)
    assert seen() == [210]
    assert seen(2**33, driver_says=0) == [2**33 - sum(resident["bytes"] for resident in comfy.residents())]
    comfy.unload()
    assert seen() == [900]


def test_a_warmed_model_is_resident_and_evictable(comfy):
    comfy.unload()
    assert comfy.post("/resident_llm/warm", {"model": "local:smollm2-Q8_0.gguf"}).ok and children(comfy)
    WAYS["/free"](comfy)
    wait_for(lambda: not children(comfy), 30)


@pytest.mark.parametrize("cycles", [len(WAYS), pytest.param(20, marks=pytest.mark.full)])
def test_cycles_of_loading_leave_nothing_behind(comfy, cycles):
    def cycle(way):
        load(comfy)
        way(comfy)
        wait_for(lambda: not comfy.process.children(), 30)

    def handles():
        return comfy.process.num_handles() if sys.platform == "win32" else comfy.process.num_fds()

    cycle(Comfy.unload)
    memory, threads, files = comfy.process.memory_info().rss, comfy.process.num_threads(), handles()
    for way in itertools.islice(itertools.cycle(WAYS.values()), cycles):
        cycle(way)
    assert comfy.process.memory_info().rss < memory + 100 * 10**6
    wait_for(lambda: comfy.process.num_threads() <= threads and handles() <= files, 10)


def test_a_crashed_engine_fails_the_node_and_the_next_run_works(comfy):
    import signal

    comfy.unload()
    load(comfy)
    graph = {
        "sampling": comfy.node("ResidentLLMSampling", logit_bias="2: -100"),
        "llm": comfy.generate(sampling=["sampling", 0], max_new_tokens=3000),
    }
    prompt_id = comfy.queue(graph)
    [resident] = wait_for(lambda: [resident for resident in comfy.residents() if resident["busy"]])
    psutil.Process(resident["id"]).send_signal(getattr(signal, "SIGSEGV", signal.SIGTERM))
    assert "crashed" in comfy.finish(prompt_id).messages["execution_error"]["exception_message"]
    assert load(comfy)["output_tokens"] == 1


def test_a_killed_captioning_run_carries_on_and_no_child_outlives_comfyui(tmp_path):
    comfy, names = (
        Comfy(tmp_path, environment={"RESIDENT_LLM_BATCH_SIZE": "2"}),
        ["red", "green", "blue"] * 2,
    )
    (folder := comfy.input / "set é").mkdir()
    for number, name in enumerate(names):
        Pillow.new("RGB", (100 + number, 100), name).save(folder / f"{number:02}.png")
    question = {
        "prompt": "What colour is this image? Answer with one word.",
        "preset": "none",
        "temperature": 0,
        "max_new_tokens": 5,
    }
    with comfy:
        graph = {
            "caption": comfy.node(
                "ResidentLLMCaptionFolder", folder="set é", model="smolvlm-256m", trigger_word="ohwx", **question
            )
        }
        comfy.queue(graph)
        wait_for(lambda: len(list(folder.glob("*.txt"))) >= 2, 600)
        tree = children(comfy)
    assert tree and wait_for(lambda: not any(map(is_running, tree)), 20)
    earlier = {path: path.stat().st_mtime_ns for path in folder.glob("*.txt")}
    with comfy:
        assert (
            f"Captioned {len(names) - len(earlier)}, skipped {len(earlier)}, failed 0"
            in comfy.run(graph).answers("caption")[0]["response"]
        )
        assert "caption" in comfy.run(graph).cached
        assert [(folder / f"{number:02}.txt").read_text().lower().strip(".") for number in range(len(names))] == [
            f"ohwx, {name}" for name in names
        ]
        assert len(earlier) < len(names) and earlier == {path: path.stat().st_mtime_ns for path in earlier}
        (folder / "00.txt").unlink()
        assert "Captioned 1," in comfy.run(graph).answers("caption")[0]["response"]


def test_every_node_loads_when_the_engines_libraries_are_broken(comfy, tmp_path):
    for library in ("xllamacpp", "llama_cpp", "modal"):
        (tmp_path / f"{library}.py").write_text("raise ImportError('DLL load failed')")
    with Comfy(tmp_path / "base", environment={"PYTHONPATH": str(tmp_path)}) as broken:
        (broken.models / "LLM" / "smollm2-Q8_0.gguf").symlink_to(assets.gguf_folder() / "smollm2-Q8_0.gguf")
        assert broken.nodes.keys() == comfy.nodes.keys()
        with pytest.raises(NodeError, match=r"DLL load failed.* -m pip install xllamacpp"):
            broken.ask()
