"""LLM Write Prompt on a laptop's screen: writing from two frames, revising, and going back."""

import pytest
from playwright.sync_api import expect
from support import browser
from support.studio import LOOKS, opened_studio
from support.writer import MODEL
from support.writing_cases import edit

pytestmark = pytest.mark.browser
WRITE = "ResidentLLMWritePrompt"
SCENE = (
    "A close shot shows a tabby cat in soft daylight, its whiskers bright against a blurred room. It blinks, leans "
    'slowly towards the lens and says "Is it dinner time?" The camera pushes in until its face fills the frame.'
)


@pytest.fixture(scope="module", params=["1.47-classic", "1.47-vue", *LOOKS[2:]])
def studio(request, tmp_path_factory):
    with opened_studio(tmp_path_factory.mktemp("revising"), request.param) as opened:
        opened.page.set_default_timeout(60_000)
        yield opened


def revise(studio, change, *answers):
    studio.writer.next += answers
    studio.page.get_by_label("Change", exact=True).fill(change)
    studio.page.get_by_label("Change", exact=True).press("Enter")


def test_write_from_two_frames_revise_twice_go_back_reload_and_run_with_no_model(studio):
    page = studio.page
    position = page.locator(".rllm-versions .rllm-position")
    browser.open_example(page, "First and last frame")
    browser.set_widgets(page, WRITE, model=MODEL)
    studio.writer.next += [
        "A tabby cat.",
        "A tabby cat.",
        "1. speech | the cat | says | English",
        f"Action: {SCENE}\nSound: A fridge hums.",
    ]
    studio.run()
    expect(page.locator(".rllm-answer")).to_contain_text("and says: <d>[English] Is it dinner time?</d>")
    expect(page.locator(".rllm-checks summary")).to_have_text("1 of 1 part kept")
    expect(page.get_by_label("Change", exact=True)).to_be_in_viewport(ratio=browser.WHOLE)
    browser.picture(page, f"written-{studio.look}")

    revise(studio, "darker", edit("soft daylight", "deep shadow"))
    expect(page.locator(".rllm-marked ins")).to_have_text("deep shadow")
    expect(page.locator(".rllm-marked ins").first).to_be_in_viewport()
    browser.picture(page, f"revised-{studio.look}")
    revise(studio, "remove the whiskers", *[edit("whiskers", "whiskers")] * 2)
    expect(page.locator(".rllm-failure")).to_contain_text("left the prompt as it was")
    browser.picture(page, f"failed-{studio.look}")
    page.keyboard.press("Escape")
    revise(studio, "remove the whiskers", edit("its whiskers bright against", "against"))
    expect(position).to_have_text("3 / 3")
    expect(page.locator(".rllm-marked del")).to_contain_text("its whiskers bright")
    page.get_by_title("Previous version").click()
    expect(position).to_have_text("2 / 3")

    browser.set_widgets(page, WRITE, model="nobody/has-this")
    saved = studio.saved()
    page.reload()
    browser.wait_until_ready(page)
    browser.load(page, saved)
    expect(position).to_have_text("2 / 3")
    asked = len(studio.writer.bodies)
    [prompt] = studio.run().outputs["3"]["text"]
    assert "deep shadow, its whiskers" in prompt and "Is it dinner time?</d>" in prompt
    assert len(studio.writer.bodies) == asked and page.problems == []

    page.locator(".rllm-marked").click()
    page.get_by_label("Kept answer").fill("My own words.")
    page.get_by_title("Previous version").click()
    expect(position).to_have_text("3 / 4")
    page.get_by_title("Next version").click()
    expect(page.get_by_label("Kept answer")).to_have_value("My own words.")

    browser.press(page, "Forget…")
    browser.press(page, "Remove them")
    studio.wait_for(lambda: "deep shadow" not in str(studio.saved()))
    expect(page.get_by_label("Kept answer")).to_have_value("My own words.")
    studio.command("Comfy.Undo")
    expect(position).to_have_text("4 / 4")
