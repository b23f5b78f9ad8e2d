"""Every chat template that llama.cpp collects, and those that place an image by themselves."""

import re

import pytest
from support import assets, samples
from support.samples import IMAGE_TOKENS, PLACES_THE_IMAGE, colour, request
from support.scripted import script

from resident_llm.backends.chat.template import ChatTemplate
from resident_llm.core.errors import UnsupportedError
from resident_llm.core.values import Job, Message, Text
from resident_llm.core.watcher import Watcher
from resident_llm.llm_reasoning import THINK, Splitter

SPECIAL, MARKER = {"bos_token": "<s>", "eos_token": "</s>"}, "<__media__>"
CHAT = [
    Message("system", (Text("Be brief."),)),
    Message("user", (Text("First?"),)),
    Message("assistant", (Text("Yes."),)),
    Message("user", (colour("red"), Text("Second?"))),
]
FOR_ONE_TASK = r"-tts$|translategemma|firefunction"
# What each writes after our prompt with reasoning on, read from its template. All others write <think>, or no thought.
WRITES = {
    "Apertus": "<|inner_prefix|>Hmm.<|inner_suffix|>Four.",
    "Apriel-1.5": "Here are my reasoning steps:\nHmm.\n[BEGIN FINAL RESPONSE]\nFour.\n[END FINAL RESPONSE]",
    "Apriel-1.6": "Hmm.\n[BEGIN FINAL RESPONSE]\nFour.",
    "Seed-OSS": "<seed:think>Hmm.</seed:think>\nFour.",
    "Cohere2MoE": "Hmm.<|END_THINKING|><|START_TEXT|>Four.<|END_TEXT|>",
    "command-r7b": "<|START_THINKING|>Hmm.<|END_THINKING|><|START_RESPONSE|>Four.<|END_RESPONSE|>",
    "K2-Horizon": "Hmm.</ifm|think>Four.",
    "Kimi-K3": "Hmm.<|close|>think<|sep|><|open|>response<|sep|>Four.<|close|>response<|sep|>",
    "MiniMax-M3": "<mm:think>Hmm.</mm:think>Four.",
    "Qwen3-ASR": "Hmm.<asr_text>Four.",
    "gemma-4": "<|channel>thought\nHmm.<channel|>Four.",
    "gpt-oss|llm-jp": "<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant<|channel|>final<|message|>Four.",
    "Ministral": "[THINK]Hmm.[/THINK]Four.",
    "muse-": " to=self<|message|>Hmm.<|eom|><|start|>assistant to=user<|message|>Four.",
    "Hy3": "Hmm.</think:opensource>Four.",
    "Inkling$": "<|content_thinking|>Hmm.<|end_message|><|message_model|><|content_text|>Four.<|end_message|>",
    "Inkling-2": "<|message_model|><|content_thinking|>Hmm.<|end_message|><|message_model|><|content_text|>Four.",
    "Solar": "<|think|>Hmm.<|end|><|begin|>assistant<|content|>Four.<|end|>",
}


def split(template, prompt, written):
    splitter = Splitter(template.reasoning or THINK, opened=prompt.thought_open)
    for letter in written:
        splitter.feed(letter)
    splitter.finish()
    return splitter.reasoning.strip(), splitter.answer.strip()


def test_every_template_renders_or_says_why_not_and_none_leaks_its_reasoning(subtests):
    names = sorted(path.stem for path in (assets.llama_cpp() / "models" / "templates").glob("*.jinja"))
    assert len(names) > 80 and all(any(re.search(key, name) for name in names) for key in WRITES)
    for name in names:
        with subtests.test(name):
            if re.search(FOR_ONE_TASK, name):
                with pytest.raises(UnsupportedError, match="made for one task"):
                    ChatTemplate(assets.template(name), SPECIAL, ())
                continue
            template = ChatTemplate(assets.template(name), SPECIAL, (), marker=MARKER)
            on, off = (template.render(CHAT, reasoning) for reasoning in (True, False))
            for prompt in (on, off):
                assert all(part in prompt.text for part in ("Be brief.", "First?", "Yes.", f"{MARKER}Second?"))
            usual = ("" if on.thought_open else "<think>") + "Hmm.</think>Four."
            written = next((text for key, text in WRITES.items() if re.search(key, name)), usual)
            assert split(template, on, written) == ("Hmm.", "Four.")
            assert split(template, off, "Four.") == ("", "Four.")


def test_a_derived_form_keeps_the_budget_and_the_schema(scripted, pipeline):
    job = scripted(template=assets.template("Cohere2MoE"))
    asked = request(script(say=["x"] * 99, then=["42"]), reasoning=True, schema='{"type": "integer"}')
    [result] = pipeline.answer(job, [asked], Watcher())
    assert (result.reasoning, result.response, result.metadata["reasoning_parser"]) == ("x" * 12, "42", "template")


@pytest.mark.parametrize("marker", ["", MARKER])
def test_a_template_that_places_the_image_gets_one_place_for_each(marker):
    template = ChatTemplate(PLACES_THE_IMAGE, {}, [*IMAGE_TOKENS, "<|end_header_id|>", "<|eot_id|>"], marker=marker)
    slot = IMAGE_TOKENS[0] + (marker or IMAGE_TOKENS[1]) + IMAGE_TOKENS[2]

    def turns(*messages):
        return re.findall("\n\n(.*?)<.eot_id", template.render(messages, False).text)

    assert turns(CHAT[3]) == [f"{slot}Second?"] and turns(CHAT[1]) == ["First?"]
    assert turns(*CHAT) == ["Be brief.", "First?", "Yes.", f"{slot}Second?"]
    assert turns(Message("user", (colour("red"), Text("or"), colour("blue")))) == [f"{slot}or{slot}"]


def test_a_template_for_text_alone_takes_the_image_token_of_the_models_config(tmp_path):
    files = samples.model_files(template=assets.template("Qwen-Qwen2.5-7B-Instruct"), image_token_index=2)
    assert (
        "user\n<image>Second?"
        in ChatTemplate.from_folder(samples.write_files(tmp_path, files)).render(CHAT, False).text
    )


@pytest.mark.parametrize(
    ("name", "reason"),
    [("Qwen-Qwen2.5-7B-Instruct", "no place for image"), ("google-translategemma-4b-it", "one task")],
)
def test_what_cannot_work_is_refused_before_the_weights_come(hub, home, scripted, pipeline, name, reason):
    hub.add("a/b", samples.model_files(template=assets.template(name), vision_config={}))
    with pytest.raises(UnsupportedError, match=reason):
        pipeline.answer(Job("a/b"), [request("?", colour("red"))], Watcher())
    assert not list(home.rglob("*.safetensors*"))
