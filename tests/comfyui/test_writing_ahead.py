"""A run also writes for those that wait behind it, and each gets the text for its own inputs."""

import itertools

import pytest
from support.comfy import wait_for
from support.writer import MODEL, Writer

CAPITALS = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Germany": "Berlin"}
_SEEDS = itertools.count(1000)


def with_a_sampler(comfy, node, **others):
    return {"llm": node, "sampler": comfy.node("ProbeEvictingSampler", text=["llm", 0]), **others}


def asking(comfy, country, **inputs):
    inputs = {"prompt": f"What is the capital of {country}?", "preset": "none", "seed": next(_SEEDS), **inputs}
    return with_a_sampler(comfy, comfy.generate(**inputs))


@pytest.fixture(scope="module", autouse=True)
def after_an_eviction(comfy):
    """On a CPU, nothing is written ahead until the model has had to go."""
    comfy.run(asking(comfy, "France"))


def run_together(comfy, graphs):
    comfy.unload()
    return [comfy.finish(prompt_id) for prompt_id in comfy.queue_together(graphs)]


def texts(runs):
    return [run.values("sampler")[0][0] for run in runs]


def loads(runs):
    return sum(run.values("sampler")[0][1] for run in runs)


def were_ahead(runs):
    return [bool(run.answers("llm")[0]["metadata"]["written_ahead"]) for run in runs]


def test_eight_runs_load_the_model_once_and_the_ninth_loads_it_again(comfy):
    countries = [*CAPITALS, *CAPITALS, "France", "Italy"]
    runs = run_together(comfy, [asking(comfy, country) for country in countries])
    assert all(CAPITALS[country] in text for country, text in zip(countries, texts(runs), strict=True))
    assert were_ahead(runs) == [False, *[True] * 7, False, True] and loads(runs) == 2
    assert all(len(run.answers("llm")) == 1 for run in runs)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_model_that_stays_loaded_on_the_cpu_holds_no_run_back(comfy, is_loaded, request):
    never_unloaded = comfy.models / "LLM" / f"new-{is_loaded}-Q8_0.gguf"
    never_unloaded.symlink_to(never_unloaded.with_name("smollm2-Q8_0.gguf"))
    request.addfinalizer(never_unloaded.unlink)
    model = f"local:{never_unloaded.name}"
    first, *others = ({"llm": asking(comfy, country, model=model)["llm"]} for country in CAPITALS)
    if is_loaded:
        comfy.run(first)
    assert were_ahead(map(comfy.finish, comfy.queue_together(others))) == [False] * 3


def test_write_prompt_follows_a_primitive_node_and_the_seeds_choice(comfy):
    def writing(sign):
        inputs = {"idea": ["idea", 0], "generator": "sd15", "model": "local:smollm2-Q8_0.gguf", "seed": next(_SEEDS)}
        idea = comfy.node("PrimitiveString", value=f'a shop sign that says "{sign}"')
        return with_a_sampler(comfy, comfy.node("ResidentLLMWritePrompt", **inputs), idea=idea)

    signs = ["OPEN", "SHUT", "SALE"]
    runs = run_together(comfy, map(writing, signs))
    assert [[sign for sign in signs if sign in text] for text in texts(runs)] == [[sign] for sign in signs]
    assert were_ahead(runs) == [False, True, True] and loads(runs) == 1


def test_a_run_with_another_model_or_a_fault_is_left_to_itself(comfy):
    graphs = [
        asking(comfy, "France"),
        asking(comfy, "Italy", model="local:smolvlm-Q8_0.gguf"),
        asking(comfy, "Spain", prompt=""),
        asking(comfy, "Japan"),
    ]
    first, other, faulty, last = run_together(comfy, graphs)
    assert were_ahead([first, other, last]) == [False, False, True]
    assert "smolvlm" in other.answers("llm")[0]["metadata"]["model"] and "Tokyo" in texts([last])[0]
    assert "items failed" not in faulty.messages["execution_error"]["exception_message"]


def test_a_faulty_first_run_fails_with_its_own_message_and_writes_for_no_other(comfy):
    faulty, sound = run_together(comfy, [asking(comfy, "Spain", prompt=""), asking(comfy, "Italy")])
    [alone] = run_together(comfy, [asking(comfy, "Spain", prompt="")])
    assert (
        faulty.messages["execution_error"]["exception_message"]
        == alone.messages["execution_error"]["exception_message"]
    )
    assert "Rome" in texts([sound])[0] and were_ahead([sound]) == [False]


def test_two_nodes_of_one_graph_both_write_ahead(comfy):
    def asking_twice(country):
        graph = asking(comfy, country)
        other = asking(comfy, country, prompt=f"Name a city in {country}.")["llm"]
        graph["both"] = comfy.node("StringConcatenate", string_a=["llm", 0], string_b=["other", 0], delimiter=" ")
        graph["sampler"]["inputs"]["text"] = ["both", 0]
        return graph | {"other": other}

    assert loads(run_together(comfy, map(asking_twice, CAPITALS))) == 1


def test_a_text_that_an_earlier_node_draws_anew_is_never_the_one_written_ahead(comfy):
    def drawing():
        graph = asking(comfy, "", prompt=["new", 0])
        return graph | {"new": comfy.node("ProbeEverNew", text="Say hello.")}

    assert were_ahead(run_together(comfy, [drawing() for _ in range(3)])) == [False] * 3


def test_nothing_is_written_ahead_with_tools(comfy):
    tools = {"tools": comfy.node("ResidentLLMTools", tools="loras")}
    runs = run_together(
        comfy, [asking(comfy, "France", tools=["tools", 0], max_new_tokens=60) | tools for _ in range(2)]
    )
    assert were_ahead(runs) == [False, False] and loads(runs) == 2


@pytest.fixture
def endpoint(comfy):
    settings = comfy.base / "settings.toml"
    earlier = settings.read_text() if settings.exists() else ""
    writer = Writer()
    settings.write_text(writer.settings)
    yield writer
    settings.write_text(earlier)
    writer.close()


def test_a_server_that_may_bill_is_asked_only_for_the_running_run(comfy, endpoint):
    endpoint.may_finish.clear()
    first, *_ = comfy.queue_together([asking(comfy, country, model=MODEL) for country in CAPITALS])
    wait_for(lambda: endpoint.bodies)
    comfy.post("/queue", {"clear": True})
    endpoint.may_finish.set()
    comfy.finish(first)
    assert len(endpoint.bodies) == 1
