"""The sidebar as an artist reads it, and what nodes show of their model and their errors."""

import re

import pytest
from playwright.sync_api import expect
from support import assets, browser
from support.browser import picture, press, unfold
from support.studio import LOOKS, opened_studio
from support.writer import MODEL

pytestmark = pytest.mark.browser
WRITE_PROMPT = "ResidentLLMWritePrompt"
GGUF = "local:smollm2-Q8_0.gguf"


@pytest.fixture(scope="module", params=LOOKS)
def shared(tmp_path_factory, request):
    base = tmp_path_factory.mktemp("sidebar")
    with opened_studio(base, request.param, models=assets.gguf_folder().iterdir()) as studio:
        yield studio


@pytest.fixture
def studio(shared):
    shared.begin()
    yield shared
    assert [problem for problem in shared.page.problems if "400" not in problem] == []


@pytest.fixture
def sidebar(studio):
    yield browser.open_sidebar(studio.page)
    studio.page.evaluate("app.extensionManager.sidebarTab.activeSidebarTabId = null")


def test_the_model_and_one_next_step_lead_and_nothing_looks_like_a_fault(studio, sidebar):
    page = studio.page
    model, step = (page.get_by_role("region", name=name, exact=True) for name in ("Model", "Next step"))
    studio.comfy.post("/resident_llm/runtime_consent", {"agreed": True})
    expect(step).to_contain_text(re.compile("Get the fast engine.*It runs models faster.*a download of"))
    expect(model).to_contain_text(re.compile("No model is loaded.*System memory: .* free of"))
    assert sidebar.get_by_role("button").all_inner_texts() == ["Install…"]
    assert sidebar.locator("section > details > summary small a").count() == 8
    picture(page, f"sidebar-{studio.look}")

    studio.comfy.post("/resident_llm/runtime_consent", {"agreed": False})
    expect(step).to_contain_text("no LLM node yet")
    studio.add_writer(model=GGUF, prompt="Say hello.", preset="none", max_new_tokens=2)
    expect(step).to_contain_text("Press Run")
    expect(model).to_contain_text(f"This workflow uses {GGUF}.")
    studio.run()
    expect(model).to_contain_text(re.compile(r"smollm2-Q8_0.gguf.* of system memory"))
    expect(step).to_contain_text("Nothing to do")
    picture(page, f"sidebar-loaded-{studio.look}")

    expect(unfold(page, "About this machine").get_by_text("xllamacpp")).to_be_visible()
    expect(sidebar.get_by_text("mlx-vlm", exact=True)).to_be_hidden()
    expect(unfold(page, "Modal")).to_contain_text("Off: nothing is sent")
    assert "Not signed in" not in sidebar.inner_text()
    assert not "".join(sidebar.locator(".rllm-alert").all_inner_texts())


def test_lists_follow_the_disk_and_an_error_does_not_stay(studio, sidebar):
    disk = unfold(studio.page, "Models on this disk")
    expect(disk).to_contain_text(GGUF)
    (studio.comfy.models / "LLM" / "newer.gguf").symlink_to(assets.gguf_folder() / "smollm2-Q8_0.gguf")
    studio.add_writer(prompt="Say hello.", preset="none")
    studio.run()
    expect(disk).to_contain_text("local:newer.gguf")

    folders = unfold(studio.page, "Dataset folders")
    folders.get_by_role("textbox").fill("nowhere")
    press(studio.page, "Allow")
    expect(folders.get_by_role("alert")).to_contain_text("is not the full path")
    folders.get_by_role("textbox").fill(str(studio.comfy.base))
    press(studio.page, "Allow")
    expect(folders.get_by_role("alert")).to_be_empty()


def test_each_link_opens_its_page_of_the_manual(studio, sidebar):
    dialog = studio.page.locator(".rllm-dialog")
    titles = []
    for link in sidebar.get_by_role("link", name="Manual").all():
        link.click()
        titles.append(dialog.locator("> h3").inner_text())
        picture(studio.page, f"manual-{studio.look}")
        dialog.get_by_role("button", name="Close").click()
    assert len(titles) == 8 and {"Models", "Run on Modal", "Troubleshooting"} < set(titles)
    assert "must be one of" in studio.comfy.get("/resident_llm/manual?page=../README")["error"]


def test_write_prompt_shows_its_model_and_the_picker_says_which_files_see(studio):
    page = studio.page
    studio.add(WRITE_PROMPT)
    expect(page.locator(".rllm-model")).to_have_text("qwen3.5-4b")
    press(page, "Choose model…")
    dialog = page.locator(".rllm-dialog")
    expect(dialog.get_by_role("button", name="local:smolvlm")).to_contain_text("Sees pictures")
    expect(dialog.get_by_role("button", name=GGUF)).to_contain_text("Text only")
    dialog.get_by_role("button", name=GGUF).click()
    expect(page.locator(".rllm-model")).to_have_text(GGUF)


def test_a_long_error_can_be_read_to_its_end(studio):
    page = studio.page
    studio.add(WRITE_PROMPT, idea="a fox", generator="flux", model=f"local:{'very-long-name-' * 60}.gguf")
    error = studio.run().messages["execution_error"]["exception_message"].strip()
    picture(page, f"long-error-{studio.look}")
    press(page, "Read all")
    expect(page.locator(".rllm-dialog p")).to_have_text(error)
    expect(page.locator(".rllm-dialog p")).to_be_in_viewport(ratio=browser.WHOLE)


def test_revise_with_a_missing_picture_names_it(studio):
    page = studio.page
    writer = studio.add(WRITE_PROMPT, idea="a fox", generator="wan", model=MODEL, kept_answer="A fox runs.")
    loader = studio.add("LoadImage", at=(-400, 0), image="gone.png")
    studio.connect(loader, "IMAGE", writer, "first_frame")
    page.get_by_label("Change", exact=True).fill("darker")
    press(page, "Revise")
    expect(page.get_by_text(re.compile("LoadImage.*gone.png")).first).to_be_visible()
