"""ComfyUI keeps answering, and Stop works, whatever a file, a schema or a load does."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor, as_completed

import psutil
from support import documents
from support.comfy import is_running, wait_for


def child_with(comfy, last_argument):
    for child in comfy.process.children():
        with contextlib.suppress(psutil.Error):
            if child.cmdline()[-1:] == [last_argument]:
                return child


def has_worked(comfy, seconds):
    helper = child_with(comfy, "--helper")
    return helper if helper and helper.cpu_times().user > seconds else None


def test_a_runaway_pattern_is_an_error_and_the_server_answers_meanwhile(comfy):
    sentence = "An extraordinarily beautiful lighthouse stands somewhere beside the thundering ocean."
    fields = json.dumps({"enum": [sentence], "not": {"pattern": r"^(\w+\s?)+$"}})
    graph = {"schema": comfy.node("ResidentLLMSchema", fields=fields)}
    prompt_id = comfy.queue({**graph, "llm": comfy.generate(schema=["schema", 0], max_new_tokens=64)})
    helper = wait_for(lambda: has_worked(comfy, 2))
    assert comfy.get("/queue")["queue_running"] and is_running(helper)
    assert "Simplify the schema's pattern" in comfy.finish(prompt_id).messages["execution_error"]["exception_message"]


def test_stop_reaches_a_reader(comfy):
    (comfy.input / "long.docx").write_bytes(documents.word(160_000))
    graph = {"files": comfy.node("ResidentLLMFiles", paths="long.docx"), "llm": comfy.generate(files=["files", 0])}
    prompt_id = comfy.queue(graph)
    helper = wait_for(lambda: has_worked(comfy, 1))
    comfy.post("/interrupt")
    assert "execution_interrupted" in comfy.finish(prompt_id).messages and not is_running(helper)


def test_loads_that_hang_are_few_visible_and_stoppable(comfy):
    def warm(model):
        return comfy.post("/resident_llm/warm", {"model": model})

    def loading():
        return {entry["id"]: entry["progress"] for entry in comfy.get("/resident_llm/status")["loading"]}

    comfy.unload()
    with ThreadPoolExecutor(6) as pool:
        stuck = pool.submit(warm, "smollm2-135m")
        wait_for(lambda: child_with(comfy, "--child")).suspend()
        [stuck_id] = loading()
        behind = as_completed([pool.submit(warm, "local:smollm2-Q8_0.gguf") for _ in range(5)])
        assert [next(behind).result().status_code for _ in range(2)] == [503, 503]
        wait_for(lambda: sum("to load" in progress for progress in loading().values()) == 3)
        assert comfy.http.get(comfy.url).ok and comfy.get("/object_info")
        assert comfy.post("/resident_llm/warm_stop", {"id": stuck_id}).json() == {"stopped": 1}
        assert stuck.result().json() == {"error": "Stopped."} and all(call.result().ok for call in behind)
    assert not loading() and [resident["model"] for resident in comfy.residents()] == ["local:smollm2-Q8_0.gguf"]


def test_a_text_box_waits_for_a_running_workflow_and_asks_before_it_sends_elsewhere(comfy):
    from websockets.sync.client import connect

    def write(model):
        body = {"id": "a", "client_id": "page", "model": model, "preset": "translate", "text": "ein Hund"}
        return comfy.post("/resident_llm/write", body).json()

    comfy.unload()
    (comfy.input / "slow.docx").write_bytes(documents.word(160_000))
    graph = {"files": comfy.node("ResidentLLMFiles", paths="slow.docx"), "llm": comfy.generate(files=["files", 0])}
    with (
        connect(f"{comfy.url.replace('http', 'ws')}/ws?clientId=page", proxy=None) as socket,
        ThreadPoolExecutor() as pool,
    ):
        comfy.queue(graph)
        written = pool.submit(write, "local:smollm2-Q8_0.gguf")
        while "Waiting for the workflow" not in str(socket.recv(60)):
            pass
        assert comfy.residents() == []
        comfy.post("/interrupt")
        assert written.result()["text"]
    with (comfy.base / "settings.toml").open("a") as settings:
        settings.write("\n[endpoints.far]\nurl = 'https://far.invalid/v1'\n")
    assert write("endpoint:far/model") == {"sends_to": "far.invalid"}


def test_a_warm_up_waits_for_the_workflow(comfy):
    comfy.unload()
    (comfy.input / "long.docx").write_bytes(documents.word(160_000))
    files = comfy.node("ResidentLLMFiles", paths="long.docx", pages=" ")
    prompt_id = comfy.queue({"files": files, "llm": comfy.generate(files=["files", 0])})
    helper = wait_for(lambda: child_with(comfy, "--helper"))
    helper.suspend()
    with ThreadPoolExecutor(1) as pool:
        warming = pool.submit(comfy.post, "/resident_llm/warm", {"model": "local:smollm2-Q8_0.gguf"})
        wait_for(lambda: "the workflow to end" in str(comfy.get("/resident_llm/status")["loading"]))
        assert not comfy.residents()
        comfy.post("/interrupt")
        comfy.finish(prompt_id)
        assert warming.result().ok and comfy.residents()
