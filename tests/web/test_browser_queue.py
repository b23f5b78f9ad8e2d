"""Several runs that are queued from the page."""

import pytest
from playwright.sync_api import expect
from support import assets, browser
from support.comfy import Run
from support.studio import GENERATE, LOOKS, opened_studio

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("look", LOOKS)
def test_eight_runs_a_new_idea_and_a_cleared_queue_each_get_their_own_text(tmp_path, look):
    with opened_studio(tmp_path, look, models=assets.gguf_folder().iterdir()) as studio:
        comfy, page = studio.comfy, studio.page
        gate = tmp_path / "gate"
        inputs = {"model": "local:smollm2-Q8_0.gguf", "preset": "none", "temperature": 0, "max_new_tokens": 16}
        studio.begin()
        writer = studio.add(GENERATE, **inputs)
        seed = "app.graph.nodes[0].widgets.find(({ name }) => name === 'seed')"
        page.evaluate(f"{seed}.linkedWidgets[0].value = 'increment'")
        studio.connect(writer, "response", studio.add("ProbeEvictingSampler", at=(600, 300)), "text")
        browser.set_widgets(page, GENERATE, prompt="Say hello.")
        studio.run()  # on a CPU, nothing is written ahead until the model has had to go
        comfy.post("/history", {"clear": True})
        studio.connect(writer, "response", studio.add("ProbeGate", at=(600, 0), path=str(gate)), "value")

        def queue_eight(country):
            browser.set_widgets(page, GENERATE, prompt=f"What is the capital of {country}?")
            page.evaluate("app.queuePrompt(0, 8)")

        def ended():
            return [Run(entry) for entry in comfy.get("/history").values()]

        queue_eight("France")
        expect(page.locator(".rllm-answer")).to_contain_text("Paris")
        studio.wait_for(gate.with_suffix(".reached").exists)  # all eight are written, and the first has not ended
        assert page.locator(".rllm-position:visible").count() == 0, "the node shows only its own run's text"
        comfy.post("/queue", {"clear": True})
        queue_eight("Italy")
        gate.touch()
        studio.wait_for(lambda: len(ended()) == 9)

        answers = [run.answers(writer)[0] for run in ended()]
        assert ["Paris" in answer["response"] for answer in answers] == [True, *[False] * 8]
        assert all("Rome" in answer["response"] for answer in answers[1:])
        assert [bool(answer["metadata"]["written_ahead"]) for answer in answers] == [False, False, *[True] * 7]
        expect(page.locator(".rllm-status")).to_contain_text("Written ahead")

        queue_eight("Japan")  # onto an empty queue, so that the first starts before the others are there
        studio.wait_for(lambda: len(ended()) == 17)
        answers = [run.answers(writer)[0] for run in ended()[9:]]
        assert all("Tokyo" in answer["response"] for answer in answers)
        assert [bool(answer["metadata"]["written_ahead"]) for answer in answers] == [False, *[True] * 7]
        assert page.problems == []
