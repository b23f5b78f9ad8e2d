"""LLM Tools in a real ComfyUI."""

import json

import pytest
from support import assets, mcp_studio
from support.comfy import Comfy, NodeError, is_running, wait_for
from support.samples import write_files
from support.services import KEY, Service, chunk

# None of these was tried while the instructions for calling were written.
QUESTIONS = (
    ("What does a tube of ultramarine cost?", "47"),
    ("Tell me the price of ochre.", "13"),
    ("I need vermilion. How much is it?", "86"),
    ("How many crowns is umber paint?", "19"),
    ("When is the lighthouse project due?", "17"),
    ("What is the deadline for the orchard project?", "29"),
    ("By which date do we deliver the harbour project?", "4"),
    ("In which room does Mirela work?", "314"),
    ("I am looking for Tomas. What is his room number?", "208"),
    ("Where can I find the artist Aiko?", "127"),
)


class Obliging(Service):
    """A model that calls the first tool with the prompt as its arguments, and then repeats the result."""

    def answer(self, body):
        last = body["messages"][-1]
        if last["role"] == "tool":
            return [chunk("stop", content=last["content"])]
        function = {"name": body["tools"][0]["function"]["name"], "arguments": last["content"]}
        return [chunk("tool_calls", tool_calls=[{"index": 0, "id": "a", "function": function}])]


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    service = Obliging()
    comfy = Comfy(tmp_path_factory.mktemp("tools"))
    comfy.calls = comfy.base / "calls"
    comfy.settings = f'runtime_consent = false\n[endpoints.it]\nurl = "{service.url}"\nkey = "{KEY}"\n'
    with comfy:
        yield comfy
    service.close()


@pytest.fixture
def comfy(studio):
    (studio.base / "settings.toml").write_text(studio.settings + mcp_studio.table(studio.calls))
    studio.calls.unlink(missing_ok=True)
    return studio


def graph(comfy, tools, *prompts, **inputs):
    inputs = {"model": "endpoint:it/model", "prompt": ["prompts", 0], "max_new_tokens": 60, **inputs}
    return {
        "prompts": comfy.node(
            "ProbeList", entries=json.dumps([p if isinstance(p, str) else json.dumps(p) for p in prompts])
        ),
        "tools": comfy.node("ResidentLLMTools", tools=tools),
        "llm": comfy.generate(tools=["tools", 0], **inputs),
    }


def test_each_item_of_a_batch_has_its_own_calls(comfy):
    answers = comfy.run(graph(comfy, "studio/paint_price", {"colour": "ochre"}, {"colour": "umber"})).answers("llm")
    assert [answer["response"] for answer in answers] == ["13 crowns", "19 crowns"]
    assert [[call["name"] for call in answer["metadata"]["tool_calls"]] for answer in answers] == [
        ["studio/paint_price"]
    ] * 2


def test_a_new_lora_is_found_at_the_next_run(comfy):
    asking = graph(comfy, comfy.node("ResidentLLMTools")["inputs"]["tools"], {})
    assert comfy.run(asking).answers("llm")[0]["response"] == "There are no LoRAs."
    assert "llm" in comfy.run(asking).cached
    write_files(comfy.models / "loras", {"ink.pt": b"", "ink.json": b'{"activation text": "inkwash"}'})
    assert "ink.pt (trigger words: inkwash)" in comfy.run(asking).answers("llm")[0]["response"]


def test_a_permission_that_was_withdrawn_holds_for_a_cached_node_too(comfy):
    comfy.run(graph(comfy, "studio/repeat", {"text": "a"}))
    assert comfy.post("/resident_llm/mcp_allow", {"name": "studio", "tools": []}).json()["servers"] == [
        {"name": "studio", "allowed": []}
    ]
    with pytest.raises(NodeError, match=r"may not use the tool studio/repeat\. The owner can tick it"):
        comfy.run(graph(comfy, "studio/repeat", {"text": "b"}))


def test_comfyui_outlives_broken_servers_and_no_server_outlives_comfyui(comfy):
    for how, said in (("die", "the disk is on fire"), ("flood", "more memory than the limit")):
        with pytest.raises(NodeError, match=f"ToolError: .*{said}"):
            comfy.run(graph(comfy, "studio/misbehave", {"how": how}))
    comfy.calls.unlink()
    queued = comfy.queue(graph(comfy, "studio/misbehave", {"how": "hang"}))
    server = mcp_studio.process_that_was_called(comfy.calls)
    comfy.post("/interrupt")
    assert "execution_interrupted" in comfy.finish(queued).messages and not is_running(server)
    comfy.calls.unlink()
    comfy.queue(graph(comfy, "studio/misbehave", {"how": "hang"}))
    server = mcp_studio.process_that_was_called(comfy.calls)
    comfy.kill()
    wait_for(lambda: not is_running(server), seconds=30)
    comfy.start()


@pytest.mark.full
def test_a_small_model_answers_from_a_real_servers_results(comfy):
    (comfy.models / "LLM" / "large.gguf").symlink_to(assets.large_gguf())
    tools = "\n".join(f"studio/{name}" for name in mcp_studio.LOOKING_UP)
    asking = graph(comfy, tools, *(question for question, _ in QUESTIONS), model="local:large.gguf", temperature=-1)
    answers = comfy.run(asking).answers("llm")
    print(*((answer["response"], answer["metadata"]["tool_calls"]) for answer in answers), sep="\n")
    right = [figure in answer["response"] for answer, (_, figure) in zip(answers, QUESTIONS, strict=True)]
    assert sum(right) >= 8
