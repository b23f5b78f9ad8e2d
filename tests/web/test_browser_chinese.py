"""The page in Chinese: none of the pack's English is left in view, and no label is clipped."""

import contextlib
import re
import shutil
import sys

import pytest
from PIL import Image as Pillow
from playwright.sync_api import expect
from support import ROOT, assets, browser
from support.comfy import Comfy
from support.hub import Hub
from support.mirror import Mirror, copy_of_the_pack, cpu_archive
from support.studio import GENERATE, LOOKS, Studio
from support.writer import MODEL, Writer
from support.writing_cases import edit

from resident_llm.llm_resolver import catalogue_builds
from resident_llm.models.references import Named

pytestmark = [pytest.mark.browser, pytest.mark.skipif(sys.platform != "linux", reason="the build is packed for Linux")]
WRITE = "ResidentLLMWritePrompt"
NAMES = """
    LLM ComfyUI Modal Ollama LM Studio MCP Mac Apple Python CPU GPU GGUF GiB MiB KiB GB cpu token booru input output
    transformers torch vllm build commit writer
""".split()  # noqa: SIM905
# The texts of the user and of the model, commands to copy, and names of models and presets.
NOT_OURS = ".rllm-answer, .rllm-marked, .rllm-entry b, .rllm-menu option, .rllm-terms .rllm-row, textarea"
_GROWING_INPUTS = ("picture_", "references")  # ComfyUI labels these itself
_VISIBLE_TEXTS = """(notOurs) => {
    const texts = [];
    for (const part of document.querySelectorAll(".rllm, .rllm *, .rllm-dialog *, .rllm-sidebar *")) {
        if (!(part.closest("select") ?? part).checkVisibility()) continue;
        texts.push(part.placeholder, part.title, part.ariaLabel, part.dataset.placeholder);
        if (part.closest(notOurs)) continue;
        for (const child of part.childNodes) if (child.nodeType === Node.TEXT_NODE) texts.push(child.data);
    }
    return texts.filter(Boolean);
}"""
_CLIPPED = """() => [...document.querySelectorAll("button, label, summary")]
    .filter((part) => part.closest(".rllm, .rllm-dialog, .rllm-sidebar") && part.checkVisibility())
    .filter((part) => {
        const { right } = part.getBoundingClientRect();
        const frame = part.closest(".rllm, .rllm-dialog, .rllm-sidebar").getBoundingClientRect();
        const overflows = part.scrollWidth > part.clientWidth + 1 || part.scrollHeight > part.clientHeight + 2;
        return overflows || right > frame.right + 1;
    })
    .map((part) => part.textContent)"""
_PLACE_OF_WIDGET = """(id) => {
    const node = app.graph.getNodeById(id);
    const { last_y } = node.widgets.find(({ name }) => name === "max_new_tokens");
    return last_y && app.canvasPosToClientPos([node.pos[0] + 100, node.pos[1] + last_y + 10]);
}"""
_NODE_LABELS = """() => app.graph.nodes.filter(({ type }) => type.startsWith("ResidentLLM")).flatMap((node) => [
    node.title,
    ...[...node.inputs, ...node.outputs].map((slot) => slot.label ?? slot.localized_name ?? slot.name),
    ...node.widgets.map((widget) => widget.element?.placeholder ?? ""),
])"""


@pytest.fixture(scope="module", params=LOOKS)
def shared(request, tmp_path_factory):
    """A new user's ComfyUI, with nothing downloaded, and an endpoint that answers at once."""
    base, look = tmp_path_factory.mktemp("chinese"), request.param
    pack, pins = copy_of_the_pack(base / "pack")
    shutil.copytree(ROOT / "web" / "docs", pack / "web" / "docs")  # the copy leaves the help pages out
    with contextlib.ExitStack() as stack:
        mirror, hub, writer = (stack.enter_context(contextlib.closing(one)) for one in (Mirror(pins), Hub(), Writer()))
        mirror.publish({"ubuntu-x64.tar.gz": cpu_archive()})
        starter = catalogue_builds(Named("smolvlm-256m"))["gguf"]
        files = {path.name: path.read_bytes() for path in assets.gguf_folder().glob("*smolvlm*")}
        hub.add(starter.repository, files, starter.revision)
        own = {"RESIDENT_LLM_HOME": "", "RESIDENT_LLM_RUNTIME_MIRROR": mirror.address, "HF_ENDPOINT": hub.url}
        frontend = ["--front-end-root", browser.newest_frontend()] if look.startswith("1.62") else []
        own["HF_HUB_CACHE"] = str(base / "hf")
        # ComfyUI finds no help page in a folder with a dot in its name, as the usual one has.
        comfy = Comfy(base / "base", *frontend, pack=pack, environment=own, folder_name="resident-llm")
        (comfy.base / "settings.toml").write_text(f'[endpoints.writer]\nurl = "{writer.url}"\n')
        stack.enter_context(comfy).post("/settings", {"Comfy.Locale": "zh"})
        page = stack.enter_context(browser.opened(comfy, vue=look.endswith("vue"), size=(1366, 850)))
        yield Studio(comfy, page, writer, look)


@pytest.fixture
def studio(shared):
    shared.begin()
    yield shared
    shared.comfy.post("/interrupt")  # a run that a failed test left waiting would hold up the others
    assert shared.page.problems == []


def english_in(text):
    """Its plain words. A name of a file, a model or an address has a digit, a dot, a slash or a hyphen inside."""
    words = re.findall(r"[A-Za-z0-9](?:[A-Za-z0-9_./:@-]*[A-Za-z0-9])?", text)
    return [word for word in words if word.isalpha() and len(word) > 1 and word not in NAMES]


def check(studio, name, typed=()):
    """`typed` are words that the user wrote, and that the pack repeats."""
    page = studio.page
    page.wait_for_timeout(300)  # the panels are drawn four times a second
    browser.picture(page, f"zh-{name}-{studio.look}")
    texts = page.evaluate(_VISIBLE_TEXTS, NOT_OURS)
    assert texts
    assert {text for text in texts if set(english_in(text)) - set(typed)} == set()
    assert page.evaluate(_CLIPPED) == []


def check_nodes(page):
    labels = page.evaluate(_NODE_LABELS)
    labels = [label for label in labels if not label.startswith(_GROWING_INPUTS)]
    assert labels
    assert [label for label in labels if set(english_in(label.replace("_", " "))) - {"JSON", "CLIP"}] == []


def test_the_first_run_from_its_note_to_the_answer_and_the_picker(studio):
    page = studio.page
    browser.open_example(page, "First run")
    expect(page.get_by_role("heading", name="首次运行")).to_be_visible()
    browser.set_widgets(page, GENERATE, max_new_tokens=4)
    check_nodes(page)
    browser.run(page)
    expect(page.locator(".rllm-dialog")).to_contain_text("要下载加速引擎吗？")
    check(studio, "question")

    page.evaluate("""() => {
        const status = document.querySelector(".rllm-status");
        window.statusLines = [];
        new MutationObserver(() => statusLines.push(status.textContent)).observe(status, { childList: true });
    }""")
    browser.press(page, "下载并运行")
    expect(page.locator(".rllm-status")).to_contain_text("llama.cpp（cpu）")
    lines = page.evaluate("statusLines")
    assert any(line.startswith("正在") for line in lines)
    assert [line for line in lines if english_in(line)] == []
    expect(page.locator(".rllm-warnings")).to_contain_text("回答达到“最大输出长度”（4），被截断了。")
    check(studio, "answer")

    browser.press(page, "选择模型…")
    expect(page.locator(".rllm-entry", has_text="writer/model")).to_be_visible(timeout=120_000)
    expect(page.locator(".rllm-entry", has_text="qwen3.5-4b")).to_contain_text("默认模型。")
    check(studio, "picker")


def test_a_prompt_is_written_reported_on_and_revised(studio):
    page = studio.page
    studio.add(WRITE, model=MODEL, generator="flux", idea="a quiet scene")
    check_nodes(page)
    studio.run()
    page.locator(".rllm-checks summary").click()
    expect(page.locator(".rllm-checks")).to_contain_text("写作指南建议")
    check(studio, "written", typed=["quiet", "scene"])

    studio.writer.next.append(edit("quiet scene", "quiet scene at night"))
    page.get_by_label("修改要求", exact=True).fill("改成夜晚")
    page.get_by_label("修改要求", exact=True).press("Enter")
    expect(page.locator(".rllm-marked ins")).to_contain_text("at night")
    browser.set_widgets(page, WRITE, idea="雪地里的狐狸")
    expect(page.locator(".rllm-changes")).to_contain_text("创意")
    check(studio, "revised", typed=["quiet", "scene"])
    assert "balanced" in studio.saved()["nodes"][0]["widgets_values"]


def test_the_menu_of_a_text_box(studio):
    page = studio.page
    studio.add("CLIPTextEncode", at=(300, 100))
    page.locator("textarea:visible").fill("雪地里的狐狸")
    browser.press(page, "✦")
    expect(page.locator(".rllm-menu")).to_contain_text("扩写")
    check(studio, "menu")


def test_captions_are_reported_and_reviewed(studio):
    page = studio.page
    folder = studio.comfy.input / "图集"
    folder.mkdir()
    for name in "abc":
        Pillow.new("RGB", (64, 64), "red").save(folder / f"{name}.png")
    (folder / "c.txt").write_text("A red square.")
    studio.add("ResidentLLMCaptionFolder", folder="图集", model=MODEL, trigger_word="mira7")
    check_nodes(page)
    studio.run()
    expect(page.locator(".rllm-answer")).to_contain_text("已打标 2 个，跳过 1 个")
    assert english_in(page.locator(".rllm-answer").inner_text()) == []
    check(studio, "captioned")
    browser.press(page, "审阅…")
    expect(page.locator(".rllm-flag", has_text="缺触发词")).to_be_visible()
    check(studio, "review", typed=["quiet", "scene", "number", "red", "square"])
    browser.press(page, "撤销…")
    expect(page.locator(".rllm-history")).to_be_visible()
    check(studio, "history", typed=["quiet", "scene", "number", "red", "square"])


def test_the_sidebar_with_every_section_unfolded(studio):
    sidebar = browser.open_sidebar(studio.page)
    expect(sidebar).to_contain_text("关于本机")
    for title in sidebar.locator("section > details > summary b").all():
        title.click()
    expect(sidebar).not_to_contain_text("正在检查")
    studio.page.set_viewport_size({"width": 1366, "height": 1600})
    try:
        check(studio, "sidebar")
        sidebar.get_by_text("本机用不了的引擎").click()
        expect(sidebar.get_by_text("仅适用于 Apple 芯片的 Mac。").first).to_be_visible()
        browser.picture(studio.page, f"zh-engines-{studio.look}")
    finally:
        browser.open_sidebar(studio.page)
        studio.page.set_viewport_size({"width": 1366, "height": 850})


def test_the_language_is_switched_while_the_page_is_open(studio):
    page = studio.page
    studio.add_writer()
    for language, label in (("en", "Choose model…"), ("zh", "选择模型…")):
        page.evaluate("(language) => app.extensionManager.setting.set('Comfy.Locale', language)", language)
        expect(page.get_by_role("button", name=label, exact=True)).to_be_visible()
    check(studio, "switched")


def test_a_tooltip_the_help_page_and_the_settings(studio):
    page = studio.page
    node = studio.add_writer(at=(300, 150))
    if studio.is_vue:
        page.get_by_text("最大输出长度").hover()
    else:
        page.mouse.move(*page.wait_for_function(_PLACE_OF_WIDGET, arg=node).json_value(), steps=4)
    expect(page.get_by_text("。（max_new_tokens）").first).to_be_visible()
    page.evaluate("(id) => app.canvas.selectItems([app.graph.getNodeById(id)])", node)
    browser.press(page, "开关属性面板")
    page.get_by_role("tab", name="信息").click()
    expect(page.get_by_text("换个 种子 就换个回答")).to_be_visible()
    browser.picture(page, f"zh-help-{studio.look}")
    studio.command("Comfy.ShowSettingsDialog")
    page.get_by_role("dialog").get_by_text("Resident LLM", exact=True).click()
    expect(page.get_by_text("“扩写”使用的预设")).to_be_visible()
    page.keyboard.press("Escape")
