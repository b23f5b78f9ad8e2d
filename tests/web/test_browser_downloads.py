"""Deleting a download in the sidebar."""

import pytest
from playwright.sync_api import expect
from support import assets, browser
from support.comfy import Comfy

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def weights():
    return (assets.gguf_folder() / "smollm2-Q8_0.gguf").read_bytes()


def test_a_loaded_model_is_unloaded_and_deleted(weights, hub, home, tmp_path):
    hub.add("a/b", {"m-Q8_0.gguf": weights})
    environment = {"RESIDENT_LLM_HOME": str(home), "RESIDENT_LLM_RUNTIME_CONSENT": "false"}
    with Comfy(tmp_path / "base", environment=environment) as comfy, browser.opened(comfy) as page:
        comfy.ask(model="a/b", max_new_tokens=1)
        browser.open_sidebar(page, "Models on this disk")
        page.get_by_role("button", name="Delete…").click(timeout=120_000)
        browser.picture(page, "delete")
        page.get_by_role("button", name="Delete", exact=True).click()
        expect(page.get_by_text("Nothing yet.")).to_be_visible(timeout=120_000)
        assert not list(home.rglob("*.gguf")) and not comfy.residents() and page.problems == []
