"""LLM Write Prompt in a real ComfyUI: with an endpoint that answers as it is told to, and with text encoders."""

import contextlib
import json
import time

import pytest
from support import encoders
from support.comfy import Comfy, NodeError, wait_for
from support.command_line import cli
from support.writer import MODEL, PADDING, Writer

from resident_llm.comfyui.graph.generators import generator_for
from resident_llm.core.errors import InputError

WRITE = "ResidentLLMWritePrompt"
OUTPUTS = ("prompt", "negative", "lines", "report")
REFUSAL = "I'm sorry, I can't help with that."
BRIEF_GUIDE = 'negative = "blurry, snow"\n[modes.text]\nwords = [10, 20]\ntokens = 30\n[modes.edit]\nlike = "text"\n'


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    comfy = Comfy(tmp_path_factory.mktemp("write"))
    (comfy.models / "text_encoders").symlink_to(encoders.folder())
    (comfy.base / "guides").mkdir()
    (comfy.base / "guides" / "brief.toml").write_text(BRIEF_GUIDE)
    (comfy.base / "guides" / "maker.toml").write_text(f'rewriter = "{MODEL}"\nrules = "Our rules."\n{BRIEF_GUIDE}')
    with contextlib.closing(Writer()) as writer:
        (comfy.base / "settings.toml").write_text(writer.settings)
        with comfy:
            yield comfy, writer


@pytest.fixture
def comfy(studio):
    return studio[0]


@pytest.fixture
def writer(studio):
    studio[1].next.clear()
    studio[1].bodies.clear()
    studio[1].questions.clear()
    return studio[1]


def graph_of(comfy, more=None, **inputs):
    node = comfy.node(WRITE, **{"model": MODEL, "generator": "flux", "seed": time.time_ns() % 2**31, **inputs})
    probes = {name: comfy.node("ProbeValue", value=["write", at]) for at, name in enumerate(OUTPUTS)}
    return {"write": node, **probes, **(more or {})}


def outputs(comfy, more=None, **inputs):
    run = comfy.run(graph_of(comfy, more, **inputs))
    return {name: run.values(name) for name in OUTPUTS}


def pictures(comfy, **sizes):
    return {name: comfy.node("ProbeImages", entries=json.dumps([[*size, [[1, 0, 0]]]])) for name, size in sizes.items()}


def last_text(body):
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else content[-1]["text"]


def test_an_engine_without_scores_is_asked_in_words_and_a_lost_part_goes_in(comfy, writer):
    writer.verdicts += ["No."]
    writer.next += [f"Subject: Two foxes. {PADDING}", f"Subject: Three foxes. {PADDING}"]
    found = outputs(comfy, idea="three foxes")
    assert found["prompt"] == [f"Three foxes. {PADDING}"]
    assert found["report"][0].startswith("1 of 1 part kept, after a second try\n✓ three foxes")
    assert "three foxes" in last_text(writer.bodies[1]).partition("Remember:")[2]
    writer.verdicts += ["No."] * 2
    writer.next += [f"Subject: Two foxes. {PADDING}"] * 2
    assert outputs(comfy, idea="three foxes")["prompt"] == [f"Two foxes. {PADDING} Three foxes."]
    assert len(writer.bodies) == 4 and writer.verdicts == []


def test_variations_are_planned_first_and_lines_has_one_to_a_line(comfy, writer):
    writer.next += ["1. a glacier\n2. a desert", *[f"Action: A fox and an owl.\nSound: Wind. {PADDING}"] * 2]
    found = outputs(comfy, idea="the {fox|owl}", generator="minimax-h3", variations=2)
    asked = sorted(last_text(body).splitlines()[-2:] for body in writer.bodies[1:])
    assert [take for take, _ in asked] == ["Take: a desert", "Take: a glacier"]
    assert {idea for _, idea in asked} == {"Idea: the fox", "Idea: the owl"}
    assert found["lines"][0].splitlines() == [" ".join(prompt.split()) for prompt in found["prompt"]]
    assert found["negative"] == [""]


def test_with_vary_the_takes_differ_in_nothing_else(comfy, writer):
    first = f"A fox. Seen from above. {PADDING}"
    writer.next += ["1. from above\n2. from below", f"Subject: {first}", "Old: Seen from above.\nNew: Seen from below."]
    found = outputs(comfy, idea="a fox", variations=2, vary="only the camera angle")
    assert found["prompt"] == [first, first.replace("above", "below")]
    assert "Vary: only the camera angle" in last_text(writer.bodies[0])


def test_a_variation_that_cannot_be_used_is_left_out_and_the_others_flow_on(comfy, writer):
    good = [f"Subject: Three foxes {doing}. {PADDING}" for doing in ("run", "sleep")]
    writer.next += ["1. a glacier", *good, *[REFUSAL] * 3]
    run = comfy.run(graph_of(comfy, idea="three foxes", variations=3))
    assert sorted(run.values("prompt")) == [answer.removeprefix("Subject: ") for answer in good]
    for answer in run.answers("write"):
        [warning] = answer["metadata"]["warnings"]
        assert warning.startswith("A variation was left out, so you get 2 of 3. The model refused")
    assert run.values("report")[0].count(warning) == 1


def test_an_idea_with_no_good_variation_fails(comfy, writer):
    writer.next += ["1. a glacier", *[REFUSAL] * 6]
    with pytest.raises(NodeError, match="The model refused"):
        outputs(comfy, idea="three foxes", variations=2)


def test_stop_ends_the_check_of_a_prompt(comfy, writer):
    writer.may_judge.clear()
    writer.next.append(f"Subject: A retriever. {PADDING}")
    prompt_id = comfy.queue(graph_of(comfy, idea="a dog"))
    wait_for(lambda: writer.questions)
    comfy.post("/interrupt")
    assert "execution_interrupted" in comfy.finish(prompt_id).messages
    writer.may_judge.set()


def test_a_lone_picture_is_described_in_the_conversation_that_then_writes(comfy, writer):
    writer.next += ["A red field.", f"Action: The field burns. {PADDING}"]
    outputs(comfy, pictures(comfy, a=(64, 64)), idea="the field burns", generator="wan", first_frame=["a", 0])
    (*before_the_look, look), (*before_the_prompt, prompt) = (body["messages"] for body in writer.bodies)
    assert before_the_look == before_the_prompt and look["content"][:-1] == prompt["content"][:-1]
    assert "shows: A red field." in last_text(writer.bodies[1])


@pytest.mark.parametrize(
    "answer", ["Action: A field sways.\nCamera: Still.", "Two yellow buses stand on a snowy mountain road.", REFUSAL]
)
def test_a_model_that_follows_the_guide_in_place_of_looking_is_asked_without_it(comfy, writer, answer):
    writer.next += [answer, "A red field.", f"Action: The field burns. {PADDING}"]
    outputs(comfy, pictures(comfy, a=(64, 64)), idea="the field burns", generator="wan", first_frame=["a", 0])
    assert len(writer.bodies[1]["messages"]) == 1 and "shows: A red field." in last_text(writer.bodies[2])


def test_three_references_go_into_one_request_at_their_own_sizes(comfy, writer):
    writer.next += ["A red field."] * 3 + [f"Edit: Put picture 1 and picture 2 into picture 3. {PADDING}"]
    more = pictures(comfy, a=(64, 96), b=(128, 64), c=(80, 80))
    sockets = {f"references.picture_{number}": [name, 0] for number, name in enumerate(more, 1)}
    [prompt] = outputs(comfy, more, idea="combine them all", generator="qwen-image", **sockets)["prompt"]
    assert prompt.startswith("Put <image1> and <image2> into <image3>.")
    shown = [part["image_url"]["url"] for part in writer.bodies[-1]["messages"][-1]["content"] if "image_url" in part]
    assert len(set(shown)) == 3


@pytest.mark.parametrize(
    ("inputs", "reason"),
    [
        ({"first_frame": ["a", 0]}, "FLUX has no mode for a first frame. It takes: no picture; references, to edit"),
        ({"last_frame": ["a", 0], "generator": "wan"}, "no mode for only a last frame"),
        ({"first_frame": ["a", 0], "references.picture_1": ["a", 0]}, "not both"),
        ({"references.picture_1": ["a", 0], "idea": "use picture 2"}, "names picture 2, but only 1 is connected"),
        ({"references.picture_2": ["a", 0]}, "Nothing arrived at picture_1"),
        ({"generator": "auto"}, "Which generator is this prompt for"),
        ({"idea": " "}, "The idea is blank"),
        ({"idea": "(" * 3000 + "a fox" + ")" * 3000}, "more than 32 brackets"),
    ],
)
def test_what_cannot_be_written_is_refused_before_a_model_is_asked(comfy, writer, inputs, reason):
    with pytest.raises(NodeError, match=reason):
        outputs(comfy, pictures(comfy, a=(64, 64)), **{"idea": "a fox", **inputs})
    assert writer.bodies == []


def test_a_makers_rewriter_gets_its_own_rules_and_the_bare_idea(comfy, writer):
    writer.next.append("A fox sits in the deep white snow.")
    found = outputs(comfy, idea="a fox", generator="maker", model="qwen3.5-4b")
    assert [message["content"] for message in writer.bodies[0]["messages"]] == ["Our rules.", "a fox"]
    assert found["negative"] == ["blurry"]


def test_a_kept_prompt_needs_no_model_no_picture_and_no_guide(comfy):
    missing = {"photo": comfy.node("LoadImage", image="gone.png")}
    graph = graph_of(comfy, missing, kept_answer="A fox.", generator="gone", model="a/b", first_frame=["photo", 0])
    del graph["negative"]
    assert comfy.run(graph).values("prompt") == ["A fox."]


def test_a_released_preset_is_the_same_guide(comfy, writer):
    writer.verdicts += ["No."] * 2
    writer.next += [f"Subject: Two foxes. {PADDING}", f"Subject: Three foxes. {PADDING}"] * 2
    [answer] = comfy.ask(model=MODEL, preset="prompt-flux", prompt="three foxes", max_new_tokens=512)
    assert [answer["response"]] == outputs(comfy, idea="three foxes")["prompt"]
    assert [body["messages"] for body in writer.bodies[:2]] == [body["messages"] for body in writer.bodies[2:]]


def test_the_command_writes_and_revises(comfy, writer):
    def write(*words):
        settings = {"RESIDENT_LLM_SETTINGS": str(comfy.base / "settings.toml")}
        return cli("write", *words, "--model", MODEL, **settings)

    cat = comfy.input / "cat.png"
    writer.next += ["A cat."] * 2 + [
        "1. speech | the cat | says | English",
        f'Action: The cat says "feed me". {PADDING}',
    ]
    frames = ("--first-frame", cat, "--last-frame", cat, "--seconds", "4")
    [prompt] = json.loads(write('the cat says "Feed me."', "--for", "minimax-h3", *frames, "--json"))["prompts"]
    assert "4.00-second mark" in prompt and "The cat (S1) says: <d>[English] Feed me.</d>" in prompt
    writer.next.append('Old: The cat says "Feed me."\nNew: In the dark the cat says "Feed me".')
    assert (
        write(prompt, "--for", "minimax-h3", "--revise", "darker")
        == prompt.replace("The cat", "In the dark the cat") + "\n"
    )


def node(kind, **inputs):
    return {"class_type": kind, "inputs": inputs}


def feeding(encoder, **loaders):
    """The prompt goes to an encoder, a sampler, and then as a picture into a Wan video."""
    return {
        "write": node(WRITE),
        "clip": node("CLIPLoader", **encoder),
        "text": node("CLIPTextEncode", text=["write", 0], clip=["clip", 0]),
        "unet": node("UNETLoader", **loaders),
        "lora": node("LoraLoaderModelOnly", model=["unet", 0], lora_name="wan_flux_style.safetensors"),
        "sampler": node("KSampler", positive=["text", 0], model=["lora", 0]),
        "video": node("WanImageToVideo", start_image=["sampler", 0]),
    }


@pytest.mark.parametrize(
    ("encoder", "file", "generator"),
    [
        ({"clip_name": "qwen_3_4b.safetensors", "type": "lumina2"}, "z_image_turbo_bf16.safetensors", "z-image"),
        ({"clip_name": "qwen_3_4b.safetensors", "type": "flux2"}, "mine.gguf", "flux"),
        ({"clip_name": "t5xxl_fp16.safetensors"}, "flux1-krea-dev.safetensors", "flux"),
        ({"type": "krea2"}, "mine.safetensors", "krea"),
        ({}, "SDXL\\juggernautXL_v9.safetensors", "sdxl"),
        ({}, "ponyDiffusionV6XL.safetensors", "booru"),
        ({"type": "ltxv"}, "ltx-2.5-22b-distilled.safetensors", "ltx-2.5"),
        ({"type": "ltxv"}, "ltx-2.3-22b-dev-fp8.safetensors", "ltx-2.3"),
        ({"type": "wan"}, "wan_animate_2.safetensors", "wan-animate"),
        ({"type": "wan"}, "mine.safetensors", "wan"),
        ({}, "v1-5-pruned-emaonly-fp16.safetensors", "sd15"),
        ({"type": "flux2"}, "ernie-image.safetensors", "generic"),
    ],
)
def test_auto_finds_the_generator_that_the_prompt_feeds(encoder, file, generator):
    assert generator_for(feeding(encoder, unet_name=file), "write") == generator


def test_auto_asks_rather_than_take_a_later_generator():
    with pytest.raises(InputError, match="No guide is known for mine"):
        generator_for(feeding({}, unet_name="mine.safetensors"), "write")


def test_auto_follows_a_change_after_the_node(comfy, writer):
    def prompt_for(name):
        graph = graph_of(comfy, idea="a fox", generator="auto", seed=0)
        graph["prompt"]["inputs"]["ckpt_name"] = name
        writer.next.append(f"A fox. {PADDING}")
        return comfy.run(graph).values("prompt")[0]

    assert prompt_for("flux1-dev").startswith("A fox.") and prompt_for("ltx-2.3").startswith("Style: Realistic. A fox.")


def with_encoder(comfy, file):
    return {"clip": comfy.node("CLIPLoader", clip_name=file)}


def test_a_text_encoder_writes_under_the_same_checks(comfy):
    def written(idea):
        inputs = {"generator": "brief", "model": "nobody/has-this", "clip": ["clip", 0], "keep_words": "ohwx"}
        return outputs(comfy, with_encoder(comfy, encoders.QWEN3), idea=idea, **inputs)["prompt"]

    exact = 'ohwx, A (red:1.2) fox naps under one sign that reads "HELLO" in snow.'
    assert written('a (red:1.2) fox and a sign "HELLO"') == [exact]
    assert comfy.residents() == []


@pytest.mark.full
def test_a_text_encoder_sees_a_picture_on_llm_generate_or_says_that_it_cannot(comfy):
    def asked(file):
        graph = {**with_encoder(comfy, file), **pictures(comfy, a=(64, 64))}
        return comfy.ask(graph, clip=["clip", 0], images=["a", 0])[0]

    with pytest.raises(NodeError, match="qwen3_06b cannot see pictures"):
        asked(encoders.QWEN3)
    answer = asked(encoders.QWEN35)
    assert answer["response"] == encoders.SENTENCE
    assert [answer["metadata"][key] for key in ("engine", "model", "finish_reason")] == [
        "text encoder",
        "qwen35_08b",
        "stop",
    ]


def test_stop_ends_a_text_encoder_and_clip_l_is_refused(comfy):
    graph = {**with_encoder(comfy, encoders.QWEN3), "llm": comfy.generate(clip=["clip", 0], seed=7)}
    started = comfy.log.count("Generating tokens")
    prompt_id = comfy.queue(graph)
    wait_for(lambda: comfy.log.count("Generating tokens") > started)
    comfy.post("/interrupt")
    assert "execution_interrupted" in comfy.finish(prompt_id).messages
    with pytest.raises(NodeError, match="The text encoder CLIP-L cannot write"):
        outputs(comfy, with_encoder(comfy, encoders.CLIP_L), idea="a fox", clip=["clip", 0])


def further_outputs(comfy, more=None, **inputs):
    graph = graph_of(comfy, more, **inputs)
    graph |= {name: comfy.node("ProbeValue", value=["write", at]) for name, at in (("ratio", 4), ("lyrics", 5))}
    run = comfy.run(graph)
    return [run.values(name)[0] for name in ("prompt", "ratio", "lyrics")]


def test_switched_off_it_passes_the_idea_on_even_past_a_kept_prompt(comfy, writer):
    idea = " a {red|blue} fox,\n16:9 "
    more = {"idea": comfy.node("PrimitiveStringMultiline", value=idea)}
    assert further_outputs(comfy, more, idea=["idea", 0], enabled=False, kept_answer="Kept.") == [idea, "", ""]
    assert outputs(comfy, idea="a fox", generator="sdxl", enabled=False)["negative"] == [""]
    assert writer.bodies == writer.questions == []


def test_seconds_takes_a_whole_number(comfy, writer):
    outputs(comfy, {"three": comfy.node("PrimitiveInt", value=3)}, idea="a fox", generator="wan", seconds=["three", 0])
    assert "Length: 3 seconds" in str(writer.bodies[0]["messages"][-1])


def test_a_makers_instructions_are_all_that_its_model_gets_and_its_ratio_comes_out(comfy, writer):
    writer.next.append(json.dumps({"rewritten_prompt": 'A fox under a sign "Open late".', "wh_ratio": "3:2"}))
    inputs = {"idea": 'a fox, a sign "OPEN LATE"', "generator": "qwen-image", "instructions": "Their {rules}."}
    assert further_outputs(comfy, **inputs) == ['A fox under a sign "OPEN LATE".', "3:2", ""]
    [body] = writer.bodies
    assert [one["content"] for one in body["messages"]] == ["Their {rules}.", inputs["idea"]]


def test_a_kept_prompt_keeps_its_ratio(comfy):
    versions = [
        {"answers": [{"response": "A fox.", "report": ["Aspect ratio: 9:16"]}]},
        {"answers": [{"response": "An owl."}]},
    ]
    record = {
        "resident_llm_texts": {
            "format": 1,
            "rounds": [{"use": "write", "inputs": "", "takes": [{"versions": versions}]}],
        }
    }
    workflow = {"nodes": [{"id": "write", "type": WRITE, "properties": record}]}
    graph = {**graph_of(comfy, kept_answer="An owl."), "ratio": comfy.node("ProbeValue", value=["write", 4])}
    reply = comfy.post("/prompt", {"prompt": graph, "extra_data": {"extra_pnginfo": {"workflow": workflow}}})
    assert comfy.finish(reply.json()["prompt_id"]).values("ratio") == ["9:16"]


def test_a_song_comes_out_as_tags_and_lyrics(comfy):
    lyrics = "[Verse]\nOne, two"
    assert further_outputs(comfy, generator="ace-step", kept_answer=f"folk\n\n{lyrics}") == ["folk", "", lyrics]
