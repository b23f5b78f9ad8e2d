"""The fast engine in the page: a new user's first run, and the sidebar."""

import json
import re
import shutil
import sys
import threading

import pytest
from playwright.sync_api import expect
from support import ROOT, assets, browser
from support.comfy import Comfy, wait_for
from support.hub import Hub
from support.mirror import TAG, Mirror, copy_of_the_pack, cpu_archive

from resident_llm.llm_resolver import catalogue_builds
from resident_llm.models.references import Named

pytestmark = [pytest.mark.browser, pytest.mark.skipif(sys.platform != "linux", reason="the build is packed for Linux")]
GENERATE = "ResidentLLMGenerate"


@pytest.fixture
def new_user(tmp_path):
    """Nothing is downloaded or agreed to. The Hub has the starter's GGUF, as converted here."""
    pack, pins = copy_of_the_pack(tmp_path / "pack")
    mirror, hub, starter = Mirror(pins), Hub(), catalogue_builds(Named("smolvlm-256m"))["gguf"]
    mirror.publish({"ubuntu-x64.tar.gz": cpu_archive()})
    files = {path.name: path.read_bytes() for path in assets.gguf_folder().glob("*smolvlm*")}
    hub.add(starter.repository, files, starter.revision)
    own = {"RESIDENT_LLM_HOME": "", "RESIDENT_LLM_RUNTIME_MIRROR": mirror.address, "HF_ENDPOINT": hub.url}
    comfy = Comfy(tmp_path / "base", pack=pack, environment={**own, "HF_HUB_CACHE": str(tmp_path / "hf")})
    shutil.copy(assets.CAT, comfy.input / "example.png")
    comfy.mirror, comfy.hub = mirror, hub
    with comfy:
        yield comfy
    mirror.close()
    hub.close()


def first_run(page):
    browser.load(page, json.loads((ROOT / "example_workflows" / "First run.json").read_text("utf-8")))
    page.get_by_test_id("queue-button").click()
    return page.locator(".rllm-dialog")


def run_again(comfy, page, seed):
    before = len(comfy.get("/history"))
    browser.set_widgets(page, GENERATE, seed=seed, max_new_tokens=8)
    page.get_by_test_id("queue-button").click()
    wait_for(lambda: len(comfy.get("/history")) > before)
    return list(comfy.get("/history").values())[-1]["outputs"]["2"]["resident_llm"][0]["metadata"]


def test_a_new_user_presses_run_agrees_once_and_gets_a_description(new_user):
    with browser.opened(new_user) as page:
        dialog = first_run(page)
        expect(dialog).to_contain_text(
            f"llama.cpp {TAG} for CPU, {len(cpu_archive()) / 2**20:.0f} MiB, from {new_user.mirror.address}"
        )
        assert new_user.mirror.requests == [] and not list(new_user.models.rglob("*.gguf*"))
        browser.picture(page, "runtime-question")
        dialog.get_by_role("button", name="Download and run").click()
        expect(page.locator(".rllm-status")).to_contain_text("llama.cpp on cpu")
        expect(page.locator(".rllm-answer")).to_contain_text("cat")
        expect(page.locator(".rllm-warnings")).to_be_empty()
        assert run_again(new_user, page, 1)["engine_version"].startswith("llama-server")

        page.get_by_role("button", name="Choose model…").click()
        expect(dialog.get_by_role("button", name="qwen3.5-4b")).to_contain_text(
            "3.3 GiB to download\nllama.cpp, on the CPU"
        )
        browser.picture(page, "picker")
        page.keyboard.press("Escape")

        # Removed in the sidebar; then a damaged download says so, and a sound one installs.
        browser.open_sidebar(page)
        sidebar = browser.unfold(page, "Fast engine")
        sidebar.get_by_role("button", name="Remove").click()
        expect(sidebar).to_contain_text("Not installed")
        assert new_user.residents() == [] and not list(new_user.models.rglob("llama-server"))
        assert run_again(new_user, page, 2)["engine_version"].startswith("xllamacpp")
        for damage, words in ((b"!", "wrong hash"), (b"", "Installed")):
            new_user.mirror.tamper = lambda name, data, damage=damage: damage + data[len(damage) :]
            sidebar.get_by_role("button", name="Install…").click()
            dialog.get_by_role("button", name="Download").click()
            expect(sidebar).to_contain_text(words)
            browser.picture(page, f"sidebar-{words}")
        expect(browser.unfold(page, "About this machine")).to_contain_text("llama-server 1")
        assert page.problems == []


def test_not_now_leaves_one_line_once_and_the_card_follows_every_install(new_user):
    with browser.opened(new_user, size=browser.LAPTOP) as page:
        dialog = page.locator(".rllm-dialog")
        invitation = page.locator(".rllm-invitation")
        warnings = page.locator(".rllm-warnings p")

        def run_in_a_new_tab(seed):
            browser.open_example(page, "First run")
            browser.set_widgets(page, GENERATE, seed=seed, max_new_tokens=4)
            browser.run(page)

        run_in_a_new_tab(seed=1)
        browser.press(page, "Not now")
        expect(warnings).to_contain_text(["cut off"])
        expect(warnings).to_be_in_viewport(ratio=browser.WHOLE)
        expect(invitation).to_have_text(re.compile(r"^The fast engine \(.*\) would speed this up\.Install…$"))
        browser.picture(page, "invitation")
        run_in_a_new_tab(seed=2)
        expect(page.locator(".rllm-status")).to_contain_text("llama.cpp on cpu")
        expect(warnings).to_have_count(1)
        expect(invitation).to_be_hidden()

        page.locator(".workflow-tabs .workflow-tab").nth(-2).click()
        new_user.mirror.fail_with += [403] * 20
        invitation.get_by_role("button").click()
        dialog.get_by_role("button", name="Download").click()
        sidebar = page.locator(".rllm-sidebar")
        expect(page.get_by_role("region", name="Next step")).to_contain_text("was not installed")
        browser.unfold(page, "Fast engine")

        # The next run downloads it by itself, since the user has agreed.
        new_user.mirror.fail_with.clear()
        may_arrive = threading.Event()
        new_user.mirror.tamper = lambda name, data: may_arrive.wait(120) and data
        browser.set_widgets(page, GENERATE, seed=3)
        browser.run(page)
        expect(sidebar).to_contain_text("Installing")
        may_arrive.set()
        expect(sidebar.get_by_text("Installed", exact=True)).to_be_visible()
        assert "was not installed" not in sidebar.text_content() and page.problems == []


@pytest.mark.full
def test_the_question_outlives_a_reload_and_not_now_lets_the_run_go_on(new_user):
    with browser.opened(new_user) as page:
        expect(dialog := first_run(page)).to_be_visible()
        new_user.post("/interrupt")
        expect(dialog).to_be_hidden()
        page.get_by_test_id("queue-button").click()
        expect(dialog).to_be_visible()
        page.reload()
        dialog.get_by_role("button", name="Not now").click()
        wait_for(lambda: len(new_user.get("/history")) == 2)
        metadata = run_again(new_user, page, 1)
    assert metadata["engine_version"].startswith("xllamacpp")
    assert new_user.mirror.requests == [] and new_user.get("/resident_llm/runtime")["consent"] is None
