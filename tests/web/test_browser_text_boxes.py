"""The ✦ button writes into its own box and no other, leaves the cursor alone, and can always be taken back."""

import pytest
from playwright.sync_api import expect
from support import assets, browser
from support.browser import press
from support.hub import Hub
from support.studio import LOOKS, opened_studio
from support.writer import MODEL, CutOff

pytestmark = pytest.mark.browser
IDEA = "a fox in the snow"
NEGATIVE = "blurry, dark"


@pytest.fixture(scope="module")
def model_hub():
    hub = Hub()
    hub.add("a/writer", {"m-Q8_0.gguf": (assets.gguf_folder() / "smollm2-Q8_0.gguf").read_bytes()})
    yield hub
    hub.close()


@pytest.fixture(scope="module", params=LOOKS)
def shared(request, tmp_path_factory, model_hub):
    base = tmp_path_factory.mktemp("boxes")
    environment = {"RESIDENT_LLM_HOME": "", "HF_ENDPOINT": model_hub.url, "HF_HUB_CACHE": str(base / "hf")}
    with opened_studio(base, request.param, environment=environment) as studio:
        yield studio


@pytest.fixture
def studio(shared):
    """With a prompt in view, and a negative one far to its right."""
    shared.begin()
    use_model(shared, MODEL)
    shared.add("CLIPTextEncode", at=(300, 100))
    shared.add("CLIPTextEncode", at=(4300, 100), text=NEGATIVE)
    box_in_view(shared, "").fill(IDEA)
    yield shared
    assert [problem for problem in shared.page.problems if "status of 400" not in problem] == []


def use_model(studio, model):
    studio.page.evaluate("(model) => app.extensionManager.setting.set('ResidentLLM.TextBoxes.Model', model)", model)


def box_in_view(studio, text):
    script = """(text) => [...document.querySelectorAll("textarea")].find((box) => {
        const { left, width } = box.getBoundingClientRect();
        return width && left > 0 && left < innerWidth && box.value === text;
    })"""
    return studio.page.wait_for_function(script, arg=text).as_element()


def texts(studio):
    return studio.page.evaluate("""app.graph.findNodesByType("CLIPTextEncode")
        .sort((a, b) => a.id - b.id).map((node) => node.widgets[0].value)""")


def expand(page):
    """Frontend 1.62 has a button of that name too."""
    press(page.locator(".rllm-menu"), "Expand")


def begin_expanding(studio):
    studio.writer.may_finish.clear()
    press(studio.page, "✦")
    expand(studio.page)
    expect(studio.page.locator(".rllm-cover")).to_contain_text("A quiet scene")


def finish(studio):
    studio.writer.may_finish.set()
    expect(studio.page.locator(".rllm-cover")).to_have_count(0)
    written = texts(studio)[0]
    assert "number" in written
    return written


def test_stop_leaves_the_text_and_expand_keeps_its_weights_and_loras(studio):
    page = studio.page
    idea = "a fox, (red scarf:1.3) <lora:film:0.8>"
    box_in_view(studio, IDEA).fill(idea)
    press(page, "✦")
    expect(page.get_by_label("Preset")).to_have_value("prompt-flux")
    press(page, "✦")
    begin_expanding(studio)
    page.keyboard.type("unseen")
    page.keyboard.press("Control+z")
    press(page, "Stop")
    expect(page.locator(".rllm-cover")).to_have_count(0)
    assert texts(studio) == [idea, NEGATIVE]

    studio.command("ResidentLLM.TextBox.Expand")
    expect(page.locator(".rllm-cover")).to_contain_text("A quiet scene")
    written = finish(studio)
    assert "(red scarf:1.3)" in written and "<lora:film:0.8>" in written


def test_it_describes_the_image_and_can_be_switched_off(studio):
    page = studio.page
    studio.add("LoadImage", at=(900, 100), image="cat.png")
    press(page, "✦")
    press(page, "Describe the selected image")
    studio.wait_for(lambda: "number" in texts(studio)[0])
    assert "data:image/" in str(studio.writer.bodies[-1])
    page.evaluate("app.extensionManager.setting.set('ResidentLLM.TextBoxes.Button', false)")
    expect(page.get_by_role("button", name="✦")).to_be_hidden()
    page.evaluate("app.extensionManager.setting.set('ResidentLLM.TextBoxes.Button', true)")


@pytest.mark.parametrize("is_in_view", [False, True])
def test_only_its_own_box_changes_and_the_cursor_stays_in_the_other(studio, is_in_view):
    begin_expanding(studio)
    if is_in_view:
        studio.page.evaluate("app.graph.nodes.find((node) => node.pos[0] > 4000).pos = [900, 100]")
    studio.look_at(0 if is_in_view else 4000, 0)
    box_in_view(studio, NEGATIVE).click()
    studio.page.keyboard.press("End")
    for _ in "dark":
        studio.page.keyboard.press("Shift+ArrowLeft")
    written = finish(studio)
    assert texts(studio) == [written, NEGATIVE]
    studio.page.keyboard.type("grainy")
    assert texts(studio) == [written, "blurry, grainy"]


def test_it_is_undone_from_the_canvas_from_the_box_and_after_a_switch_of_tab(studio):
    page = studio.page
    begin_expanding(studio)
    page.mouse.click(900, 500)
    written = finish(studio)
    page.keyboard.press("Control+z")
    studio.wait_for(lambda: texts(studio) == [IDEA, NEGATIVE])
    page.wait_for_function("!app.extensionManager.workflow.activeWorkflow.changeTracker._restoringState")
    page.keyboard.press("Control+y")
    studio.wait_for(lambda: texts(studio) == [written, NEGATIVE])

    box_in_view(studio, written).click()
    page.keyboard.press("Control+z")
    assert texts(studio) == [IDEA, NEGATIVE]
    page.keyboard.press("Control+Shift+z")
    assert texts(studio) == [written, NEGATIVE]

    studio.switch_tab_and_back()
    box_in_view(studio, written).click()
    press(page, "✦")
    press(page, "Undo")
    box_in_view(studio, IDEA)
    assert texts(studio) == [IDEA, NEGATIVE]


def test_another_tab_with_the_same_node_gets_nothing(studio):
    twin = studio.saved()
    begin_expanding(studio)
    browser.load(studio.page, twin | {"id": "00000000-0000-4000-8000-000000000001"})
    expect(studio.page.locator(".rllm-cover")).to_have_count(0)
    studio.writer.may_finish.set()
    box_in_view(studio, IDEA).click()
    expect(studio.page.get_by_role("button", name="✦")).to_be_visible()
    assert texts(studio) == [IDEA, NEGATIVE]


def test_a_promoted_box_gets_the_text_that_will_be_queued(studio):
    studio.page.evaluate("""() => {
        app.canvas.selectItems([app.graph.nodes.find((node) => node.pos[0] < 4000)]);
        app.extensionManager.command.execute("Comfy.Graph.ConvertToSubgraph");
    }""")
    studio.page.wait_for_function("app.graph.nodes.some((node) => node.subgraph && node.widgets.length)")
    box_in_view(studio, IDEA).click()
    begin_expanding(studio)
    studio.writer.may_finish.set()
    expect(studio.page.locator(".rllm-cover")).to_have_count(0)
    queued = sorted(node["inputs"]["text"] for node in browser.api_graph(studio.page).values())
    assert "number" in queued[0] and queued[1] == NEGATIVE


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (402, "Out of credit"),
        (CutOff("A fox sits. It is on a"), "cut off before its end"),
        ("I'm sorry, but I can't help with that.", "The model refused"),
        (" ", "empty answer"),
    ],
)
def test_an_error_leaves_the_text(studio, answer, message):
    studio.writer.next += [answer] * 3  # for each try
    press(studio.page, "✦")
    expand(studio.page)
    expect(studio.page.get_by_text(message).last).to_be_visible()
    assert texts(studio) == [IDEA, NEGATIVE]


def stop_once_the_model_writes(page):
    """So small a model may ramble for minutes."""
    page.wait_for_function("""() => {
        const cover = document.querySelector(".rllm-cover");
        if (cover?.textContent.includes("tokens/s")) cover.querySelector("button").click();
        return !cover;
    }""")


def test_a_download_is_announced_with_its_size_and_waits_for_a_yes(studio):
    page = studio.page
    dialog = page.locator(".rllm-dialog")
    use_model(studio, "a/writer")
    press(page, "✦")
    press(page, "Translate")
    expect(dialog).to_contain_text("a/writer, which is a download of 138 MiB")
    browser.picture(page, f"download-{studio.look}")
    press(page, "Cancel")
    expect(page.locator(".rllm-cover")).to_have_count(0)
    assert not list(studio.comfy.models.rglob("*.gguf*")) and texts(studio) == [IDEA, NEGATIVE]

    press(page, "✦")
    press(page, "Translate")
    press(page, "Download")
    stop_once_the_model_writes(page)
    assert list(studio.comfy.models.rglob("*.gguf"))

    with page.expect_response("**/resident_llm/write") as second:
        studio.command("ResidentLLM.TextBox.Translate")
        stop_once_the_model_writes(page)
    assert "download" not in second.value.json()
