"""The nodes in a real ComfyUI, with real models, over its HTTP API."""

import json
import shutil
import time

import av
import pytest
import skimage.data
from PIL import Image as Pillow
from support import assets
from support.comfy import NodeError, wait_for
from support.samples import write_pdf, write_video

CAT = {"cat": {"class_type": "LoadImage", "inputs": {"image": "cat.png"}}}
COLOUR = "What colour is this image? Answer with one word."
SEEING = {"model": "smolvlm-256m", "max_new_tokens": 12}


def test_the_starter_model_sees_a_cat_and_stays_resident(comfy):
    comfy.unload()
    node = comfy.node("ResidentLLMGenerate", prompt="What animal is this?", model="smolvlm-256m", images=["cat", 0])
    run = comfy.run(
        {
            **CAT,
            "llm": node,
            "text": comfy.node("ProbeValue", value=["llm", 0]),
            "json": comfy.node("ProbeValue", value=["llm", 2]),
        }
    )
    metadata = json.loads(run.values("json")[0])
    assert "cat" in run.values("text")[0].lower()
    assert (metadata["revision"], metadata["cache_hit"]) == ("d039ab0d4b9311b617e8ffec1d06c8464364aeb3", False)
    [second] = comfy.ask(CAT, prompt="What colour are its eyes?", images=["cat", 0], **SEEING)
    assert second["metadata"]["cache_hit"] is True and second["metadata"]["cached_tokens"] > 60


def test_batches_and_lists_give_one_answer_each_in_order(comfy):
    entries = [[64, 64, [[1, 0, 0], [0, 0.6, 0], [0, 0, 1]]], [30, 200, [[1, 1, 0, 1]]], [1, 1, [[0]]]]
    graph = {"images": comfy.node("ProbeImages", entries=json.dumps(entries))}
    answers = comfy.ask(graph, prompt=COLOUR, images=["images", 0], **SEEING)
    assert [answer["response"].lower().strip(" .") for answer in answers[:4]] == ["red", "green", "blue", "yellow"]
    assert len(answers) == 5 and answers[0]["metadata"]["batch_size"] == 5
    for images_as, counts in (("together", (5, 0)), ("video", (0, 2))):
        [answer] = comfy.ask(
            graph, images=["images", 0], images_as=images_as, video_frames=2, **SEEING | {"max_new_tokens": 1}
        )
        assert (answer["metadata"]["image_count"], answer["metadata"]["video_frame_count"]) == counts


def test_a_scanned_page_reaches_the_model_as_an_image(comfy):
    write_pdf(comfy.input / "scan.pdf", [Pillow.open(assets.CAT)])
    graph = {"files": comfy.node("ResidentLLMFiles", paths="scan.pdf")}
    [answer] = comfy.ask(graph, prompt="What animal is shown?", files=["files", 0], max_image_side=512, **SEEING)
    assert "cat" in answer["response"].lower() and answer["metadata"]["image_count"] == 1


@pytest.mark.parametrize("engine", ["llama.cpp", pytest.param("llama-cpp-python", marks=pytest.mark.extra_engine)])
def test_a_gguf_and_its_projector_see_a_cat(comfy, engine):
    graph = {**CAT, "options": comfy.node("ResidentLLMModelOptions", engine=engine)}
    common = {"model": "local:smolvlm-Q8_0.gguf", "model_options": ["options", 0]}
    [first] = comfy.ask(graph, prompt="What animal is this?", images=["cat", 0], **common)
    [second] = comfy.ask(graph, prompt="Say hello.", **common)
    assert "cat" in first["response"].lower() and first["metadata"]["engine"] == engine
    assert second["metadata"]["cache_hit"] is True


@pytest.mark.full
def test_a_video_is_described_also_after_a_trim(comfy):
    photos = [Pillow.fromarray(photo).resize((480, 320)) for photo in (skimage.data.chelsea(), skimage.data.coffee())]
    write_video(comfy.input / "clip.mp4", [(n / 5, photos[n >= 40].rotate(n % 10 / 2)) for n in range(50)])
    graph = {
        "video": comfy.node("LoadVideo", file="clip.mp4"),
        "end": comfy.node("Video Slice", video=["video", 0], start_time=8.2),
    }
    common = {"prompt": "What does this video show?", "model": "smolvlm2-256m", "video_frames": 2}
    [whole], [end] = (comfy.ask(graph, video=[source, 0], **common) for source in ("video", "end"))
    assert "cat" in whole["response"].lower() and whole["metadata"]["video_frame_count"] == 2
    assert "cat " not in end["response"].lower() and any(word in end["response"].lower() for word in ("coffee", "cup"))
    made = {**CAT, "video": comfy.node("CreateVideo", images=["cat", 0])}
    assert "cat" in comfy.ask(made, video=["video", 0], **common)[0]["response"].lower()


def test_a_fact_is_answered_from_a_pdf_and_the_cache_follows_the_file(comfy):
    graph = {
        "files": comfy.node("ResidentLLMFiles", paths=["name", 0]),
        "name": comfy.node("PrimitiveString", value="fact é.pdf"),
    }
    runs = []
    for city, seed in (("Lisbon", 0), (None, 0), (None, 2**64 - 1), ("Oslo", 2**64 - 1)):
        if city:
            write_pdf(comfy.input / "fact é.pdf", [f"The festival takes place in {city}."])
        runs.append(
            comfy.run(
                {
                    **graph,
                    "llm": comfy.generate(prompt="Where does the festival take place?", files=["files", 0], seed=seed),
                }
            )
        )
    assert ["llm" in run.cached for run in runs] == [False, True, False, False]
    assert "Lisbon" in runs[0].answers("llm")[0]["response"] and "Oslo" in runs[3].answers("llm")[0]["response"]


def test_cores_files_chain_with_ours(comfy):
    (comfy.input / "note.txt").write_text("Nothing here.")
    graph = {
        "core": comfy.node("ProbeCoreFile", text="The dog is called Rufus."),
        "files": comfy.node("ResidentLLMFiles", paths="note.txt", files=["core", 0]),
    }
    [answer] = comfy.ask(graph, prompt="What is the dog called?", files=["files", 0])
    assert "Rufus" in answer["response"] and answer["metadata"]["file_count"] == 2


def test_a_model_in_the_second_root_under_llm_is_found(comfy):
    comfy.second_root.mkdir()
    shutil.copy(assets.gguf_folder() / "smollm2-Q8_0.gguf", comfy.second_root / "田中.gguf")
    assert "Paris" in comfy.ask(prompt="What is the capital of France?", model="local:田中.gguf")[0]["response"]
    folders = {entry["name"]: entry["folders"] for entry in comfy.get("/experiment/models")}
    assert folders["llm"] == [str(comfy.second_root)] and len(folders["LLM"]) == 2


def test_history_branches_without_being_changed(comfy):
    names = comfy.node("ProbeList", entries=json.dumps(["The dog is called Rufus.", "The dog is called Boris."]))
    graph = {"names": names, "first": comfy.generate(prompt=["names", 0], max_new_tokens=8)}
    graph |= {
        branch: comfy.generate(prompt="What is the dog called?", history=["first", 3], seed=seed)
        for seed, branch in enumerate("ab")
    }
    run = comfy.run(graph)
    a, b = run.answers("a"), run.answers("b")
    assert "Rufus" in a[0]["response"] and "Boris" in a[1]["response"]
    assert (
        a[0]["metadata"]["input_tokens"] == b[0]["metadata"]["input_tokens"] and a[0]["metadata"]["cached_tokens"] > 20
    )
    assert [resident["model"] for resident in comfy.residents()].count("local:smollm2-Q8_0.gguf") == 1


def test_a_json_field_sets_another_nodes_integer(comfy):
    graph = {
        "schema": comfy.node(
            "ResidentLLMSchema", fields="width: integer 70..90\nmood: calm | tense\ntags: list 2..2 of a | b"
        ),
        "llm": comfy.generate(prompt="Describe a picture.", schema=["schema", 0], max_new_tokens=80),
        "width": comfy.node("ResidentLLMJSONField", json=["llm", 0], path="width"),
        "tags": comfy.node("ResidentLLMJSONField", json=["llm", 0], path="tags"),
        "image": comfy.node("EmptyImage", width=["width", 1], height=8),
        "shape": comfy.node("ProbeValue", value=["image", 0]),
        "each": comfy.node("ProbeValue", value=["tags", 4]),
    }
    run = comfy.run(graph)
    answer = json.loads(run.answers("llm")[0]["response"])
    assert run.values("shape") == [[1, 8, answer["width"], 3]] and run.values("each") == answer["tags"]
    graph["image"]["inputs"]["width"] = ["tags", 1]
    for _ in range(2):  # a list is no number, and no 0 stands in for it
        run = comfy.finish(comfy.queue(graph))
        assert "shape" not in run.outputs and "image" not in run.cached


def test_a_new_node_with_a_preset_asks_about_the_image_alone(comfy):
    node = comfy.node("ResidentLLMGenerate", model="local:smolvlm-Q8_0.gguf", preset="caption-short", temperature=0)
    node["inputs"]["images"] = ["cat", 0]
    run = comfy.run({**CAT, "llm": node})
    assert "cat" in run.outputs["llm"]["text"][0].lower() and "lighthouse" not in run.outputs["llm"]["text"][0]


def test_variations_are_one_batch_and_a_kept_answer_needs_no_model(comfy):
    answers = comfy.ask(variations=3, temperature=1, keep_words="ohwx")
    assert len({answer["response"] for answer in answers}) == 3 and all("ohwx" in one["response"] for one in answers)
    comfy.unload()
    [kept] = comfy.ask(kept_answer="Mine,\n{as typed}", model="no such model", run_on_modal=True)
    assert (kept["response"], kept["metadata"]["kept"], comfy.residents()) == ("Mine,\n{as typed}", True, [])


def test_captions_that_the_engine_failed_are_tried_again(comfy):
    (comfy.input / "retry").mkdir()
    shutil.copy(assets.CAT, comfy.input / "retry")
    (comfy.input / "retry" / "done.txt").write_text("mine")
    graph = {
        "sampling": comfy.node("ResidentLLMSampling", logit_bias="999999: 1"),
        "caption": comfy.node(
            "ResidentLLMCaptionFolder", folder="retry", model="smolvlm-256m", sampling=["sampling", 0]
        ),
    }
    with pytest.raises(NodeError, match=r"(?s)failed 1.*cat.png.*999999"):
        comfy.run(graph)
    shutil.copy(assets.CAT, comfy.input / "retry" / "done.png")
    assert ["caption" in comfy.run(graph).cached for _ in range(2)] == [False, False]


def test_the_sampling_node_reaches_the_engine(comfy):
    graph = {"sampling": comfy.node("ResidentLLMSampling", logit_bias='" cat": 100', stop_strings="t c")}
    assert comfy.ask(graph, sampling=["sampling", 0])[0]["response"] == "ca"


def test_bad_input_is_an_error_that_names_the_cause(comfy):
    with av.open(str(comfy.input / "a.wav"), "w") as container:
        frame = av.AudioFrame("s16", "mono", 8000)
        frame.sample_rate = 8000
        container.mux(container.add_stream("pcm_s16le", 8000, layout="mono").encode(frame))
    graph = {
        **CAT,
        "nan": comfy.node("ProbeImages", entries="[[4, 4, [[NaN, 0, 0]]]]"),
        "two": comfy.node("ProbeList", entries='["a", "b"]'),
        "three": comfy.node("ProbeList", entries="[1, 2, 3]"),
        "hot": comfy.node("ProbeList", entries="[NaN]"),
        "sound": comfy.node("LoadAudio", audio="a.wav"),
        "outside": comfy.node("ResidentLLMFiles", paths="../settings.toml"),
    }
    for inputs, reason in (
        ({"model": " "}, "name is blank"),
        ({"model": str(assets.gguf_folder() / "smollm2-Q8_0.gguf")}, "not a model name"),
        ({"model": "local:smolm2-Q8_0.gguf"}, "Did you mean local:smollm2-Q8_0.gguf"),
        ({"prompt": " "}, "prompt is blank"),
        ({"temperature": ["hot", 0]}, "temperature must be between"),
        ({"images": ["cat", 0]}, "does not take images"),
        ({"audio": ["sound", 0]}, "does not take audio"),
        ({"images": ["nan", 0]}, "NaN"),
        ({"prompt": ["two", 0], "seed": ["three", 0]}, "prompt has 2, seed has 3"),
        ({"files": ["outside", 0]}, "allowed_folders"),
    ):
        with pytest.raises(NodeError, match=reason):
            comfy.ask(graph, **inputs)


def test_stop_is_an_interruption_with_two_nodes_and_status_answers_meanwhile(comfy):
    comfy.unload()
    comfy.ask(prompt="Hello.")
    endless = {"sampling": ["sampling", 0], "max_new_tokens": 3500}
    graph = {
        "sampling": comfy.node("ResidentLLMSampling", logit_bias="2: -100"),
        "a": comfy.generate(**endless),
        "b": comfy.generate(seed=1, **endless),
    }
    prompt_id = comfy.queue(graph)
    wait_for(lambda: [resident for resident in comfy.residents() if resident["busy"]])
    comfy.post("/interrupt")
    assert "execution_interrupted" in comfy.finish(prompt_id).messages
    assert comfy.ask(prompt="Hello again.")[0]["metadata"]["cache_hit"]


def test_pin_gives_the_build_that_an_adapter_needs(comfy):
    (comfy.models / "LLM" / "adapter").symlink_to(assets.adapters() / "peft")
    pinned = comfy.post("/resident_llm/pin", {"model": "smollm2-135m", "lora": "local:adapter"})
    refused = comfy.post("/resident_llm/pin", {"model": "local:smollm2-Q8_0.gguf", "lora": "local:adapter"})
    assert "@12fd25f7" in pinned.json()["model"] and "is a PEFT adapter" in refused.json()["error"]


def test_a_workflow_cannot_agree_to_the_runtime_and_with_no_page_it_is_not_held_up(comfy):
    graph = {"llm": comfy.generate(seed=12, runtime_consent=True)}
    prompt_id = comfy.post("/prompt", {"prompt": graph, "client_id": "script", "runtime_consent": True}).json()[
        "prompt_id"
    ]
    assert comfy.finish(prompt_id).answers("llm")[0]["metadata"]["warnings"][0].endswith("in the LLM sidebar.")
    assert comfy.get("/resident_llm/runtime")["consent"] is None


def test_routes_validate_their_bodies(comfy, tmp_path):
    allow = {"folder": str(tmp_path)}
    assert comfy.http.post(f"{comfy.url}/resident_llm/allow_folder", data=json.dumps(allow)).status_code == 400
    for route, body in (
        ("allow_folder", {"folder": "/"}),
        ("allow_folder", {"folder": "relative"}),
        ("unload", {"id": "x"}),
        ("pin", {"model": 5}),
        ("pin", {"model": "smolvlm-256m", "run_on_modal": "yes"}),
        ("pin", {"model": "smolvlm-256m", "context_length": "long"}),
        ("modal_consent", {}),
        ("runtime_consent", {"agreed": "yes"}),
        ("runtime_install", {"backend": "../sh"}),
    ):
        assert comfy.post(f"/resident_llm/{route}", body).status_code == 400
    assert (
        "@d039ab0d" in comfy.post("/resident_llm/pin", {"model": "smolvlm-256m", "run_on_modal": True}).json()["model"]
    )
    assert str(tmp_path) in comfy.post("/resident_llm/allow_folder", allow).json()["allowed_folders"]
    (tmp_path / "a.txt").write_text(f"{time.time()}")
    assert comfy.ask({"files": comfy.node("ResidentLLMFiles", paths=str(tmp_path / "a.txt"))}, files=["files", 0])
