"""Endpoints in the sidebar, the picker and the node."""

import pytest
from playwright.sync_api import expect
from support import assets
from support.browser import open_sidebar, opened, picture, set_widgets
from support.comfy import Comfy
from support.ollama import Ollama
from support.services import KEY, OpenAI

pytestmark = pytest.mark.browser


def test_from_the_sidebar_to_an_answer(tmp_path):
    service = OpenAI()
    with (
        Ollama(tmp_path) as ollama,
        Comfy(tmp_path / "base", environment={"OLLAMA_HOST": ollama.host}) as comfy,
        opened(comfy) as page,
    ):
        ollama.create("text", assets.gguf_folder() / "smollm2-Q8_0.gguf")
        sidebar, dialog, replies = open_sidebar(page), page.locator(".rllm-dialog"), []
        page.on("response", lambda response: "/endpoint" in response.url and replies.append(response))
        sidebar.get_by_role("button", name="Add Ollama").click()
        expect(sidebar).to_contain_text("It is Ollama, with 1 model.")

        sidebar.get_by_role("button", name="Add another…").click()
        for label, text in (("Name", "my key"), ("Address", service.url), ("Key", "sk-not-that-one")):
            dialog.get_by_label(label).fill(text)
        dialog.get_by_role("button", name="Save").click()
        expect(dialog).to_contain_text("only letters")
        picture(page, "endpoint-dialog")
        dialog.get_by_label("Name").fill("paid")
        page.keyboard.press("Enter")
        expect(sidebar).to_contain_text("Check its key")
        sidebar.get_by_role("button", name="Key…").last.click()
        dialog.get_by_label("Key").fill(KEY)
        page.keyboard.press("Enter")
        expect(sidebar).to_contain_text("It is OpenAI")
        assert replies and not any(KEY in reply.text() for reply in replies) and KEY not in page.content()

        page.evaluate("""() => {
            app.graph.clear();
            app.graph.add(LiteGraph.createNode("ResidentLLMGenerate")).pos = [500, 100];
            Object.assign(app.canvas.ds, {scale: 1, offset: [0, 0]});
        }""")
        page.get_by_role("button", name="Choose model…").click()
        expect(dialog).to_contain_text("endpoint:paid/model")
        dialog.get_by_text("endpoint:ollama/text:latest").click()
        set_widgets(
            page, "ResidentLLMGenerate", prompt="What is the capital of France?", temperature=0, max_new_tokens=12
        )
        page.evaluate("app.queuePrompt(0)")
        expect(page.locator(".rllm-answer")).to_contain_text("Paris")
        expect(sidebar).to_contain_text("Ollama on")
        expect(page.locator(".rllm-modal-sign")).to_be_hidden()
        set_widgets(page, "ResidentLLMGenerate", model="endpoint:ollama/big:cloud")
        expect(page.locator(".rllm-modal-sign")).to_have_text("Sends to ollama.com")
        picture(page, "endpoints")

        sidebar.get_by_role("button", name="Remove…").last.click()
        dialog.get_by_role("button", name="Remove").click()
        expect(sidebar).not_to_contain_text("paid")
        assert KEY not in (comfy.base / "settings.toml").read_text()
        for name in ("add", "add_program", "key", "test", "remove"):
            visitor = {"X-Forwarded-For": "203.0.113.5"}
            assert comfy.post(f"/resident_llm/endpoint_{name}", {"name": "ollama"}, headers=visitor).status_code == 403
    service.close()
