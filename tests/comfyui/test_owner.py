"""Only the machine's owner changes settings, and no workflow reads a key."""

import os
import re

import pytest
import requests
from playwright.sync_api import expect
from support import browser
from support.comfy import NodeError
from support.proxy import ReverseProxy

from resident_llm.core.errors import InputError
from resident_llm.media.files import allowed_document

OWNERS_ROUTES = (
    "cast_save "
    "allow_folder modal_consent page remove runtime_consent runtime_install runtime_remove runtime_stop "
    "endpoint_add endpoint_add_program endpoint_address endpoint_key endpoint_test endpoint_remove "
    "host_add host_check host_disconnect host_remove check modal_sign_in modal_sign_in_state modal_sign_in_stop "
    "modal_sign_out "
    "mcp_add mcp_tools mcp_allow mcp_remove"
)


def code_in_the_console(comfy):
    return re.findall(r"the owner's code is (\w+)", comfy.log)[-1]


def allowed_folders(comfy):
    return comfy.get("/resident_llm/status")["allowed_folders"]


def test_a_proxys_visitor_is_refused_and_cannot_read_the_code(comfy, tmp_path):
    visitor = requests.Session()
    visitor.trust_env = False
    body = {"folder": str(tmp_path), "agreed": True}
    with ReverseProxy(comfy.url) as proxy:
        for route in OWNERS_ROUTES.split():
            for headers in ({}, {"Origin": proxy.url}, {"X-Resident-LLM-Owner": "0" * 32}):
                assert visitor.post(f"{proxy.url}/resident_llm/{route}", json=body, headers=headers).status_code == 403
        assert str(tmp_path) not in allowed_folders(comfy)

        code = code_in_the_console(comfy)
        served_log = visitor.get(f"{proxy.url}/internal/logs/raw").text
        assert "Starting server" in served_log and code not in served_log

        known = {"X-Resident-LLM-Owner": code}
        assert visitor.post(f"{proxy.url}/resident_llm/allow_folder", json=body, headers=known).ok
    assert os.name == "nt" or (comfy.base / "owner-code").stat().st_mode & 0o077 == 0


@pytest.mark.browser
def test_the_owners_browser_is_asked_nothing_and_one_behind_a_proxy_is_asked_once(comfy, tmp_path):
    def allow(name):
        (tmp_path / name).mkdir()
        sidebar.get_by_placeholder(re.compile("folder", re.IGNORECASE)).fill(str(tmp_path / name))
        sidebar.get_by_role("button", name="Allow").click()

    with browser.opened(comfy) as page, ReverseProxy(comfy.url) as proxy:
        question = page.get_by_role("dialog").filter(has_text="Is this your ComfyUI?")
        sidebar = browser.open_sidebar(page, "Dataset folders")
        allow("at-the-pc")
        expect(sidebar).to_contain_text("at-the-pc")
        assert question.count() == 0

        page.goto(proxy.url)
        browser.wait_until_ready(page)
        sidebar = browser.open_sidebar(page, "Dataset folders")
        assert question.count() == 0, "a visitor who changes nothing is asked nothing"
        allow("in-docker")
        question.get_by_label("Owner's code").fill("0" * 32)
        page.keyboard.press("Enter")
        expect(question).to_contain_text("That was not the code.")
        assert str(tmp_path / "in-docker") not in allowed_folders(comfy)
        question.get_by_label("Owner's code").fill(f"the owner's code is {code_in_the_console(comfy)}")
        page.keyboard.press("Enter")
        expect(sidebar).to_contain_text("in-docker")
        allow("later")
        expect(sidebar).to_contain_text("later")


def test_settings_and_keys_are_no_documents_even_in_an_allowed_folder(comfy):
    def read(path):
        comfy.ask({"files": comfy.node("ResidentLLMFiles", paths=str(path))}, files=["files", 0])

    assert comfy.post("/resident_llm/allow_folder", {"folder": str(comfy.base)}).ok
    (comfy.input / "linked.txt").symlink_to(comfy.base / "settings.toml")
    os.link(comfy.base / "owner-code", comfy.input / "twin.txt")
    for path in (comfy.base / "settings.toml", comfy.base / "owner-code", "linked.txt", "twin.txt"):
        with pytest.raises(NodeError, match="holds settings or keys"):
            read(path)
    comfy.post("/resident_llm/allow_folder", {"folder": str(comfy.base), "allowed": False})


def test_nor_are_other_programs_keys_in_an_allowed_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    for name in (".ssh/id_ed25519", "project/.env", "hub/token", ".comfy/input/notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("made up")
    allowed = [tmp_path / ".comfy" / "input", tmp_path]
    for name in (".ssh/id_ed25519", "project/.env", "hub/token"):
        with pytest.raises(InputError, match="keys"):
            allowed_document(str(tmp_path / name), allowed)
    assert allowed_document("notes.txt", allowed).read_text() == "made up"


@pytest.mark.parametrize("route", ["captions", "sort", "allow_folder"])
def test_half_a_character_in_a_folders_name_is_bad_input(comfy, route):
    assert comfy.post(f"/resident_llm/{route}", {"folder": "a\ud83d"}).status_code == 400
