"""The pack's page, in Chromium, on the oldest and the newest frontend, with classic and Vue nodes."""

import json
import shutil

import pytest
from playwright.sync_api import expect
from support import ROOT, assets, browser, tiny
from support.browser import example, open_example, press, run
from support.comfy import Comfy, wait_for
from support.modal_rig import Rig
from support.samples import write_pdf
from support.writer import MODEL, PADDING, Writer

pytestmark = pytest.mark.browser
GENERATE, TEXT_MODEL = "ResidentLLMGenerate", "local:smollm2-Q8_0.gguf"
JUDGE, LOCATE = "ResidentLLMJudge", "ResidentLLMLocate"
MARKUP = "<img src=x onerror=window.attacked=1>"
EXAMPLES = sorted((ROOT / "example_workflows").glob("*.json"))


def started(base, *arguments, **options):
    comfy = Comfy(base, *arguments, **options)
    for path in (*assets.gguf_folder().iterdir(), tiny.locator()):
        (comfy.models / "LLM" / path.name).symlink_to(path)
    (base / "settings.toml").write_text("runtime_consent = false\n")  # these users have declined the fast engine
    return comfy


@pytest.fixture(scope="module", params=["1.47", pytest.param("1.62", marks=pytest.mark.full)])
def server(request, tmp_path_factory):
    frontend = ["--front-end-root", browser.newest_frontend()] if request.param == "1.62" else []
    with started(tmp_path_factory.mktemp("browser"), *frontend) as comfy:
        yield comfy


@pytest.fixture(params=["classic", pytest.param("vue", marks=pytest.mark.full)])
def page(server, request):
    server.unload()
    with browser.opened(server, vue=request.param == "vue", size=browser.LAPTOP) as opened:
        yield opened
        browser.picture(opened, request.node.name)
        assert opened.problems == []


def test_a_first_session(page, server, tmp_path):
    answer, status = page.locator(".rllm-answer"), page.locator(".rllm-status")
    open_example(page, "Ask a PDF")

    page.get_by_role("button", name="Choose model…").click()
    page.get_by_placeholder("Search, or type").fill("any/typed-name")
    page.keyboard.press("Enter")
    expect(page.locator(".rllm-dialog")).to_have_count(0)
    assert "any/typed-name" in str(browser.api_graph(page))
    held = []
    page.route("**/resident_llm/hosts", lambda route: held.append(route), times=1)
    page.get_by_role("button", name="Choose model…").click()
    page.get_by_placeholder("Search, or type").fill("qwen3.5")
    expect(page.get_by_role("button", name="qwen3.5-0.8b")).to_be_visible()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    wait_for(lambda: page.wait_for_timeout(50) or held)[0].continue_()  # the last list arrives between two keys
    expect(page.get_by_text("Asking your servers…")).to_have_count(0)
    page.keyboard.press("Enter")
    assert "qwen3.5-0.8b" in str(browser.api_graph(page))
    page.keyboard.press("Control+z")
    page.wait_for_function("app.graph.findNodesByType('ResidentLLMGenerate')[0]?.widgets[2].value == 'any/typed-name'")
    page.get_by_role("button", name="Choose model…").click()
    page.get_by_placeholder("Search, or type").fill("smollm2 local")
    page.get_by_role("button", name=f"{TEXT_MODEL} Text only 138 MiB llama.cpp, on the CPU").click()

    run(page)
    expect(page.get_by_text("No file is named").first).to_be_visible()
    page.keyboard.press("Escape")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload documents…").click()
    chooser.value.set_files(write_pdf(tmp_path / "fête.pdf", ["The festival takes place in Lisbon."]))
    page.wait_for_function("app.graph.findNodesByType('ResidentLLMFiles')[0].widgets[0].value.endsWith('.pdf')")
    browser.set_widgets(
        page, GENERATE, prompt="Where does the festival take place?", temperature=0, max_new_tokens=12, seed=7
    )
    run(page)
    expect(status).to_contain_text("llama.cpp on cpu")
    expect(answer).to_contain_text("Lisbon")
    page.get_by_role("button", name="Copy", exact=True).click()
    assert page.evaluate("navigator.clipboard.readText()") == answer.text_content()

    # Text arrives before the end, and stays after Stop.
    browser.set_widgets(page, GENERATE, prompt="Write a very long story.", max_new_tokens=3000)
    page.evaluate("""() => {
        const sampling = app.graph.add(LiteGraph.createNode("ResidentLLMSampling")) ?? app.graph.nodes.at(-1);
        sampling.pos = [900, 80];
        const generate = app.graph.findNodesByType("ResidentLLMGenerate")[0];
        sampling.connect(0, generate, generate.findInputSlot("sampling"));
    }""")
    browser.set_widgets(page, "ResidentLLMSampling", logit_bias="2: -100")
    run(page)
    expect(status).to_contain_text("tokens/s")
    assert answer.text_content() and server.get("/queue")["queue_running"]
    page.get_by_role("button", name="Cancel current run").click()
    expect(status).to_have_text("Did not finish")
    assert answer.text_content() and len(server.residents()) == 1

    before, saved = browser.api_graph(page), page.evaluate("app.graph.serialize()")
    page.reload()
    browser.wait_until_ready(page)
    browser.load(page, saved)
    assert browser.api_graph(page) == before
    [values] = (node["widgets_values"] for node in saved["nodes"] if node["type"] == GENERATE)
    assert values == [
        "Write a very long story.",
        "",
        TEXT_MODEL,
        False,
        "none",
        3000,
        0,
        7,
        "fixed",
        False,
        "separate",
        1024,
        12,
        True,
        1,
        "",
        "",
        "auto",
    ]

    browser.open_sidebar(page, "Dataset folders", "About this machine")
    page.get_by_placeholder("Full path of a dataset folder").fill(str(tmp_path))
    page.get_by_role("button", name="Allow", exact=True).click()
    expect(page.locator(".rllm-sidebar")).to_contain_text(str(tmp_path))
    page.get_by_role("button", name="Remove", exact=True).click()
    expect(page.locator(".rllm-sidebar")).not_to_contain_text(str(tmp_path))
    page.get_by_role("button", name="Unload", exact=True).click()
    expect(page.locator(".rllm-sidebar")).to_contain_text("No model is loaded.")
    assert server.residents() == []
    expect(page.locator(".rllm-sidebar")).to_contain_text("xllamacpp")


def test_batches_markup_pinning_and_the_modal_dialog(page, server):
    open_example(page, "Run on Modal")
    items = [
        {"response": f"{MARKUP} {number}", "reasoning": MARKUP, "metadata": {"engine": MARKUP, "warnings": [MARKUP]}}
        for number in (1, 2)
    ]
    page.evaluate("(items) => { app.nodeOutputs = { 2: { resident_llm: items } } }", items)  # as from the history
    press(page, "›")
    expect(page.locator(".rllm-answer")).to_have_text(f"{MARKUP} 2")
    expect(page.locator(".rllm-warnings")).to_have_text(MARKUP)
    expect(page.locator(".rllm-reasoning div")).to_be_hidden()
    assert page.locator(".rllm img").count() == 0 and page.evaluate("window.attacked") is None

    browser.set_widgets(page, GENERATE, model="smolvlm-256m")
    page.get_by_role("button", name="Pin", exact=True).click()
    expect(page.locator(".rllm-dialog")).to_contain_text("ties smolvlm-256m to one build")
    page.locator(".rllm-dialog").get_by_role("button", name="Pin").click()
    page.wait_for_function(
        "app.graph.findNodesByType('ResidentLLMGenerate')[0].widgets[2].value.includes('@d039ab0d4b93')"
    )

    expect(page.get_by_text("Runs on Modal, billed")).to_be_visible()
    for choice, agreed in (("Cancel", False), ("Agree and run", True)):
        page.evaluate("app.queuePrompt(0, 1)")
        page.locator(".rllm-dialog").get_by_role("button", name=choice).click()
        page.wait_for_function(
            f"async () => (await (await fetch('/resident_llm/status')).json()).modal.consent === {json.dumps(agreed)}"
        )
    page.wait_for_timeout(1000)
    assert server.get("/resident_llm/status")["modal"]["consent"]
    expect(page.locator(".rllm-dialog")).to_contain_text("Sign in to Modal")
    press(page, "Cancel")
    server.post("/resident_llm/modal_consent", {"agreed": False})
    browser.set_widgets(page, GENERATE, run_on_modal=False)
    expect(page.get_by_text("Runs on Modal, billed")).to_be_hidden()


def without_diffusion(comfy, graph):
    """No checkpoint is at hand. ComfyUI checks the whole graph, and our node then runs on a photo."""
    errors = comfy.post("/prompt", {"prompt": graph}).json()["node_errors"].values()
    assert [error["extra_info"]["input_name"] for node in errors for error in node["errors"]] == ["ckpt_name"]
    wait_for(lambda: not comfy.get("/queue")["queue_running"])
    graph["2"]["inputs"]["images"] = ["photo", 0]
    return {"2": graph["2"], "photo": comfy.node("LoadImage", image="cat.png")}


def test_judge_shows_each_image_with_its_lines(page, server):
    open_example(page, "Inpaint what you name")
    page.evaluate("""() => {
        const [photo] = app.graph.findNodesByType("LoadImage");
        for (const node of [...app.graph.nodes]) if (node !== photo) app.graph.remove(node);
        const judge = LiteGraph.createNode("ResidentLLMJudge");
        app.graph.add(judge);
        judge.pos = [400, 80];
        photo.connect(0, judge, judge.findInputSlot("images"));
    }""")
    browser.set_widgets(page, JUDGE, model="local:smolvlm-Q8_0.gguf", criteria=f"a cat\n{MARKUP}", threshold=1)
    page.evaluate("app.queuePrompt(0, 1)")
    expect(page.locator(".rllm-answer")).to_contain_text("0 of 1 reached 1")
    expect(page.locator(".rllm-score span")).to_have_text(["a cat", MARKUP])
    assert page.locator(".rllm img").evaluate("image => image.naturalWidth") == 128


WRITTEN = {
    "Prompt writer": [f'A fox sleeps in a library, by a sign "QUIET PLEASE". {PADDING}'],
    "First and last frame": ["A cat."] * 2 + [f'The cat leans in and says "Is it dinner time?" {PADDING}'],
    "Edit with three pictures": ["A picture."] * 3
    + [f"The cat of picture 1, a scarf of picture 2, picture 3. {PADDING}"],
}


@pytest.mark.full
def test_every_example_loads_and_runs(tmp_path):
    rig = Rig(tmp_path)
    comfy = started(tmp_path / "base", environment={**rig.environment, "RESIDENT_LLM_MODAL_CONSENT": "true"})
    write_pdf(comfy.input / "a.pdf", ["The festival takes place in Lisbon."])
    (comfy.input / "dataset").mkdir()
    shutil.copy(assets.CAT, comfy.input / "dataset")
    writer = Writer()
    (comfy.base / "settings.toml").write_text(writer.settings)
    graphs = {}
    try:
        with comfy:
            with browser.opened(comfy) as page:
                for path in EXAMPLES:
                    browser.load(page, example(path.stem))
                    small = {
                        "model": "local:smolvlm-Q8_0.gguf" if "Modal" in path.stem else "smolvlm-256m",
                        "video_frames": 2,
                    }
                    for kind in (GENERATE, "ResidentLLMCaptionFolder"):
                        browser.set_widgets(page, kind, **small, max_new_tokens=48 if "JSON" in path.stem else 8)
                    browser.set_widgets(page, JUDGE, model=small["model"])
                    browser.set_widgets(page, LOCATE, model=f"local:{tiny.locator().name}")
                    browser.set_widgets(page, "ResidentLLMFiles", paths="a.pdf")
                    graphs[path.stem] = browser.api_graph(page)
                assert page.problems == []
            assert sorted(comfy.get("/workflow_templates")["Resident LLM-v1.0"]) == sorted(graphs) and len(graphs) == 16
            # test_browser_stories.py runs those with a story.
            graphs = {name: graph for name, graph in graphs.items() if "WriteStory" not in graph["2"]["class_type"]}
            # The small model cannot meet a guide's checks, so an endpoint that answers as it is told stands in.
            for name, planned in WRITTEN.items():
                writer.next += planned
                graph = graphs.pop(name)
                graph["2"]["inputs"]["model"] = MODEL
                assert PADDING in comfy.run(graph).answers("2")[0]["response"]
            graphs |= {name: without_diffusion(comfy, graphs[name]) for name in ("Best of N", "Inpaint what you name")}
            answers = {name: comfy.run(graph).answers("2")[0] for name, graph in graphs.items()}
    finally:
        rig.close()
        writer.close()
    assert (
        all(answer["response"] for answer in answers.values())
        and answers["Run on Modal"]["metadata"]["target"] == "modal"
    )
    assert (comfy.input / "dataset" / "cat.txt").read_text("utf-8").startswith("ohwx, ")
