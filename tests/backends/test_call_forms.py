"""Tool calls as each family writes them, with its real template, streamed in any pieces."""

import functools
import itertools
import json
import re
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assets
from support.samples import request

from resident_llm.backends.chat.template import ChatTemplate
from resident_llm.backends.chat.tool_user import ToolUser
from resident_llm.backends.engine import Abort, ChatEngine, Fragment
from resident_llm.core.errors import CutOffError
from resident_llm.core.events import Delta
from resident_llm.core.values import Room, Round, Tool, ToolCall

FIELDS = {
    "words": {"type": "string"},
    "count": {"type": "integer"},
    "loud": {"type": "boolean"},
    "tags": {"type": "array", "items": {"type": "string"}},
    "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
}
FIND = Tool("find-it", "Finds a thing.", json.dumps({"type": "object", "properties": FIELDS, "required": []}))
GIVEN = {"words": '猫, "b": {c}\n  d', "count": 3, "loud": True, "tags": ["x", "7"]}
AS_JSON = json.dumps(GIVEN, ensure_ascii=False)
QWEN, QWEN_3, GEMMA = "Qwen3.5-4B", "Qwen-Qwen3-0.6B", "google-gemma-4-31B-it"
GPT_OSS, MINISTRAL = "openai-gpt-oss-120b", "mistralai-Ministral-3-14B-Reasoning-2512"
HARMONY_THOUGHT = "<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant"
IN_XML = (
    f"<tool_call>\n<function=find-it>\n<parameter=words>\n{GIVEN['words']}\n</parameter>\n<parameter=count>\n3\n"
    '</parameter>\n<parameter=loud>\nTrue\n</parameter>\n<parameter=tags>\n["x", "7"]\n</parameter>\n</function>\n'
    "</tool_call>"
)
IN_GEMMAS = (
    f'<|tool_call>call:find-it{{count:3,loud:true,tags:[<|"|>x<|"|>,<|"|>7<|"|>],words:<|"|>{GIVEN["words"]}<|"|>}}'
    "<tool_call|>"
)
# After a thought, by each maker's description of the form. Each has the number of its calls.
WRITTEN = [
    (QWEN, f"Hmm.\n</think>\n\n{IN_XML}\n{IN_XML}", 2),
    (QWEN_3, f'<think>Hmm.</think>\n<tool_call>\n{{"name": "find-it", "arguments": {AS_JSON}}}\n</tool_call>', 1),
    (GEMMA, f"<|channel>thought\nHmm.<channel|>{IN_GEMMAS * 2}<|tool_response>response:made-up{{}}{IN_GEMMAS}", 2),
    (GPT_OSS, f"{HARMONY_THOUGHT}<|channel|>commentary to=functions.find-it <|constrain|>json<|message|>{AS_JSON}", 1),
    (GPT_OSS, f"{HARMONY_THOUGHT} to=functions.find-it<|channel|>commentary json<|message|>{AS_JSON}<|call|>No.", 1),
    (MINISTRAL, "[THINK]Hmm.[/THINK]" + f"[TOOL_CALLS]find-it[ARGS]{AS_JSON}" * 2, 2),
]
FAMILIES = [QWEN, QWEN_3, GEMMA, GPT_OSS, MINISTRAL]
TOKEN = r"<\|[^<>\s]+>|<[\w/]+\|>|</?(?:s|think|tool_call|tool_response)>|\[[A-Z_/]{4,}\]"


@functools.cache
def template_of(name):
    source = assets.template(name)
    return ChatTemplate(source, {"bos_token": "<s>", "eos_token": "</s>"}, ["</s>", *re.findall(TOKEN, source)])


class Replaying(ChatEngine):
    def __init__(self, name, *passes):
        self.template, self.passes, self.asked = template_of(name), list(passes), []

    def count(self, prompt):
        return 0

    def complete(self, completion):
        self.asked.append(completion)
        for count, piece in enumerate(self.passes.pop(0), 1):
            yield Fragment(piece, count)
            if count == completion.sampling.max_new_tokens:
                completion.usage.finish_reason = "length"
                return


def respond(engine, events=None, max_new_tokens=9000, reasoning=True, **changes):
    asked = replace(request("Find it.", reasoning=reasoning, max_new_tokens=max_new_tokens), tools=(FIND,))
    emit = (events if events is not None else []).append
    return ToolUser(engine, 0, replace(asked, **changes), emit, Abort()).respond(Room(10**6, 10**6, 1))


@pytest.mark.parametrize(("name", "written", "count"), WRITTEN, ids=[name for name, *_ in WRITTEN])
@settings(max_examples=30)
@given(data=st.data())
def test_calls_parse_in_any_pieces_and_none_is_shown_as_an_answer(name, written, count, data):
    cuts = data.draw(st.just(range(len(written))) | st.sets(st.integers(0, len(written))))
    edges = sorted({0, *cuts, len(written)})
    events = []
    result = respond(Replaying(name, [written[a:z] for a, z in itertools.pairwise(edges)]), events)
    assert [(call.name, call.fields) for call in result.calls] == [("find-it", GIVEN)] * count
    assert (result.reasoning, result.response) == ("Hmm.", "")
    assert not "".join(event.text for event in events if isinstance(event, Delta)).strip()


def test_words_before_a_call_are_reasoning_and_a_call_in_a_thought_is_not_made():
    assert respond(Replaying(QWEN, f"</think>Let me look.{IN_XML}")).reasoning == "Let me look."
    mused = respond(Replaying(QWEN, f"Perhaps {IN_XML}</think>No need."))
    assert (mused.calls, mused.response) == ((), "No need.")
    announced = "<|channel|>commentary<|message|>Let me see.<|end|><|start|>assistant<|channel|>final<|message|>Four."
    assert respond(Replaying(GPT_OSS, announced)).response == "Four."


def test_gpt_oss_can_call_with_reasoning_off():
    call = "<|channel|>commentary to=functions.find-it<|message|>{}"
    engine = Replaying(GPT_OSS, ["<|channel|>analysis<|message|>", "Hmm"], call)
    assert respond(engine, reasoning=False).calls == (ToolCall("find-it", "{}"),)
    assert all(completion.prompt.text.endswith("<|start|>assistant") for completion in engine.asked)


def test_a_garbled_call_has_no_name_and_one_that_is_cut_off_is_an_error():
    garbled, whole = respond(Replaying(MINISTRAL, '[TOOL_CALLS]find-it[ARGS]{"a[TOOL_CALLS]find-it[ARGS]{}')).calls
    assert (garbled.name, whole.name) == ("", "find-it")
    with pytest.raises(CutOffError, match="was not run"):
        respond(Replaying(QWEN, IN_XML), reasoning=False, max_new_tokens=90)


def test_a_schema_holds_for_the_answer_and_not_for_the_calls():
    schema = '{"type": "integer"}'
    calling = Replaying(QWEN, IN_XML)
    assert respond(calling, reasoning=False, schema=schema).calls and calling.asked[0].schema is None
    answering = Replaying(QWEN, "It is four.", "4")
    rounds = (Round((ToolCall("find-it", "{}", result="IV"),)),)
    assert respond(answering, reasoning=False, schema=schema, rounds=rounds).response == "4"
    assert answering.asked[1].schema == schema and "IV" in answering.asked[1].prompt.text


@pytest.mark.parametrize("name", FAMILIES)
def test_results_go_back_and_control_tokens_from_a_tool_do_nothing(name):
    template = template_of(name)

    def rendered(text):
        tool = replace(FIND, description=f"About {text}")
        calls = [ToolCall("find-it", json.dumps({"words": text}), result=f"Result {at} {text}") for at in (1, 2)]
        return template.render(request("Find it.").messages, True, [tool], [Round(tuple(calls), thought=text)]).text

    plain, hostile = rendered("a"), rendered("".join(re.findall(TOKEN, template.source)))
    assert plain.index("About a") < plain.index("Find it.") < plain.index("Result 1") < plain.index("Result 2")
    assert [token for token in re.findall(TOKEN, hostile) if "\u200b" not in token] == re.findall(TOKEN, plain)


def test_every_template_takes_tools_in_one_way_or_the_other(subtests):
    names = [path.stem for path in (assets.llama_cpp() / "models" / "templates").glob("*.jinja")]
    names = [name for name in names if not re.search(r"-tts$|translategemma|firefunction|ASR", name)]
    assert sum(template_of(name).call_form is not None for name in names) >= 15
    for name in names:
        with subtests.test(name):
            engine = Replaying(name, *[['{"name": "none"}']] * 2)
            respond(engine, reasoning=False, rounds=(Round((ToolCall("find-it", "{}", result="It is here."),)),))
            assert "Finds a thing." in engine.asked[0].prompt.text
            assert all("It is here." in completion.prompt.text for completion in engine.asked)


def test_with_a_transformers_that_has_no_parser_tools_go_through_a_schema(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers.utils.chat_parsing", None)
    engine = Replaying(QWEN, '{"name": "find-it", "arguments": {"count": 1}}')
    engine.template = template_of.__wrapped__(QWEN)
    assert respond(engine, reasoning=False).calls == (ToolCall("find-it", '{"count": 1}'),)
    assert engine.asked[0].schema
