"""Endpoints in the sidebar, the picker and the node."""

import contextlib

import pytest
import tomlkit
from playwright.sync_api import expect
from support import assets
from support.browser import open_sidebar, picture, press, set_widgets
from support.ollama import Ollama
from support.services import KEY, Gemini, OpenAI
from support.studio import GENERATE, opened_studio

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with Ollama(tmp_path_factory.mktemp("ollama")) as server:
        yield server


@pytest.fixture(scope="module")
def shared(tmp_path_factory, ollama):
    base = tmp_path_factory.mktemp("endpoints")
    with opened_studio(base, "1.47-classic", environment={"OLLAMA_HOST": ollama.host}) as studio:
        open_sidebar(studio.page, "Servers")
        yield studio


@pytest.fixture
def studio(shared):
    shared.begin()
    yield shared
    shared.comfy.post("/resident_llm/endpoint_remove", {"name": "paid"})
    expect(shared.page.locator(".rllm-sidebar")).not_to_contain_text("paid")


@pytest.fixture
def service():
    with contextlib.closing(OpenAI()) as server:
        yield server


def submit(page, **fields):
    for label, text in fields.items():
        page.locator(".rllm-dialog").get_by_label(label).fill(text)
    page.keyboard.press("Enter")


def edit(page, name):
    page.locator(f".rllm-entry:has(b:text-is('{name}')) ~ .rllm-row").get_by_role("button", name="Edit…").click()
    expect(page.get_by_label("Address")).to_be_focused()


def saved(studio):
    return tomlkit.parse((studio.comfy.base / "settings.toml").read_text())["endpoints"].get("paid")


def test_from_the_sidebar_to_an_answer(studio, ollama, service):
    page = studio.page
    sidebar = page.locator(".rllm-sidebar")
    dialog = page.locator(".rllm-dialog")
    replies = []
    ollama.create("text", assets.gguf_folder() / "smollm2-Q8_0.gguf")
    page.on("response", lambda response: "/endpoint" in response.url and replies.append(response))
    press(page, "Add Ollama")
    expect(sidebar).to_contain_text("It is Ollama, with 1 model.")

    press(page, "Add another…")
    submit(page, Name="my key", Address=service.url, Key="sk-not-that-one")
    expect(dialog).to_contain_text("only letters")
    submit(page, Name="paid")
    expect(dialog).to_contain_text("Check its key")
    picture(page, "endpoint-dialog")
    submit(page, Key=KEY)
    expect(sidebar).to_contain_text("It is OpenAI")
    edit(page, "paid")
    assert replies and not any(KEY in reply.text() for reply in replies) and KEY not in page.content()
    press(page, "Cancel")

    studio.add(GENERATE, at=(600, 0), prompt="What is the capital of France?", temperature=0, max_new_tokens=12)
    press(page, "Choose model…")
    expect(dialog).to_contain_text("endpoint:paid/model")
    dialog.get_by_text("endpoint:ollama/text:latest").click()
    studio.run()
    expect(page.locator(".rllm-answer")).to_contain_text("Paris")
    expect(sidebar).to_contain_text("· Ollama")
    expect(page.locator(".rllm-modal-sign")).to_be_hidden()
    set_widgets(page, GENERATE, model="endpoint:ollama/big:cloud")
    expect(page.locator(".rllm-modal-sign")).to_have_text("Sends to ollama.com")
    picture(page, "endpoints")

    sidebar.get_by_role("button", name="Remove…").last.click()
    press(page, "Remove")
    expect(sidebar).not_to_contain_text("paid")
    assert KEY not in (studio.comfy.base / "settings.toml").read_text()


def test_an_empty_key_field_keeps_the_key_and_only_a_tick_forgets_it(studio, service):
    page = studio.page
    studio.comfy.post("/resident_llm/endpoint_add", {"name": "paid", "url": service.url, "key": KEY})
    for blank in ("", " "):
        edit(page, "paid")
        submit(page, Key=blank)
        expect(page.locator(".rllm-dialog")).to_have_count(0)
        assert saved(studio) == {"url": service.url, "key": KEY}

    edit(page, "paid")
    page.get_by_label("Forget the saved one").check()
    press(page, "Save")
    press(page, "Save anyway")
    expect(page.locator(".rllm-dialog")).to_have_count(0)
    assert saved(studio) == {"url": service.url}


def test_a_wrong_address_is_explained_shown_and_can_be_mended(studio, service):
    page = studio.page
    sidebar = page.locator(".rllm-sidebar")
    dialog = page.locator(".rllm-dialog")
    server = service.url.removesuffix("/v1")
    with contextlib.closing(Gemini()) as switched_off:
        pass
    press(page, "Add another…")
    for address, cause in (
        (server.removeprefix("http://"), "must start with http"),
        (f"{server}x", "a letter in the port's number"),
        (switched_off.url, "Nothing listens at"),
        (service.url.replace("http", "https"), "not over https"),
        (f"{server}/api", f"Most have it at {server}/v1"),
    ):
        submit(page, Name="paid", Key=KEY, Address=address)
        expect(dialog.locator(".rllm-alert")).to_contain_text(cause)
        assert saved(studio) is None

    press(page, "Save anyway")
    expect(sidebar).to_contain_text(f"On this machine, at {server}, with a key")
    expect(sidebar.locator(".rllm-finding.rllm-alert")).to_contain_text("has no list of models at this address")
    edit(page, "paid")
    expect(page.get_by_label("Address")).to_have_value(f"{server}/api")
    submit(page, Address=server)
    expect(sidebar).to_contain_text("It is OpenAI")
    assert saved(studio) == {"url": service.url, "key": KEY}
