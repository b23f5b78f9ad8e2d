"""Other machines from the page: a box over SSH, signing in to Modal, and the report."""

import re

import psutil
import pytest
from playwright.sync_api import expect
from support import assets, browser, llama_builds
from support.browser import open_example, press, run
from support.comfy import Comfy, is_running, wait_for
from support.modal_rig import Rig
from support.modal_service import CODE, TOKEN
from support.sshd import Sshd, system_python

pytestmark = pytest.mark.browser
GENERATE = "ResidentLLMGenerate"
FRANCE = {"prompt": "What is the capital of France?", "max_new_tokens": 8, "temperature": 0}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("machines")
    llama_builds.cpu()  # compiled now, and not while a call waits
    rig, box = Rig(folder / "modal"), Sshd(folder / "ssh")
    box.known_hosts.write_text("")
    signed_out = {name: value for name, value in rig.environment.items() if "TOKEN" not in name}
    own = {"MODAL_CONFIG_PATH": str(folder / "modal.toml"), "RESIDENT_LLM_HOME": str(folder / "home")}
    offline = {"HF_HUB_OFFLINE": "1"}
    comfy = Comfy(folder / "base", environment={**signed_out, **box.environment, **own, **offline})
    for path in assets.gguf_folder().iterdir():
        (comfy.models / "LLM" / path.name).symlink_to(path)
    (comfy.base / "settings.toml").write_text("runtime_consent = false\n")
    comfy.box, comfy.token_file = box, folder / "modal.toml"
    with comfy:
        yield comfy
    rig.close()
    box.close()


@pytest.fixture
def page(server):
    with browser.opened(server, size=browser.LAPTOP) as opened:
        open_example(opened, "First run")
        opened.evaluate("app.graph.findNodesByType('ResidentLLMGenerate')[0].disconnectInput('images')")
        browser.set_widgets(opened, GENERATE, model="local:smollm2-Q8_0.gguf", preset="none", **FRANCE)
        yield opened
        assert [problem for problem in opened.problems if "400" not in problem] == []


def test_a_box_is_added_trusted_chosen_used_and_removed(page, server):
    box, dialog = server.box, page.locator(".rllm-dialog")
    sidebar = browser.open_sidebar(page, "Other machines")
    press(page, "Add a machine…")
    dialog.get_by_label("Name").fill("studio")
    dialog.get_by_label("Address").fill(f"ssh {box.destination} -p 9")
    dialog.get_by_text("If these are not found").click()
    dialog.get_by_label("Its Python").fill(system_python())
    press(page, "Agree and add")
    expect(dialog).to_contain_text("does not answer")
    browser.picture(page, "machines-form")
    dialog.get_by_label("Address").fill(f"ssh {box.destination} -p {box.port}")
    press(page, "Agree and add")
    expect(dialog.last).to_contain_text("SHA256:")
    press(page, "Trust")
    expect(sidebar).to_contain_text("Installing on studio")
    expect(sidebar).to_contain_text("Connected to 127.0.0.1")

    page.get_by_role("button", name="Choose model…").click()
    dialog.get_by_placeholder("Search").fill("studio smollm2-Q8")
    dialog.get_by_role("button", name="ssh:studio/local:smollm2-Q8_0.gguf").click()
    expect(page.get_by_text("Sends to 127.0.0.1")).to_be_visible()
    run(page)
    expect(page.locator(".rllm-answer")).to_contain_text("Paris")
    machines = sidebar.locator("section", has_text="Other machines")
    expect(machines).to_contain_text("llama.cpp on cpu")
    machines.scroll_into_view_if_needed()
    browser.picture(page, "machines-sidebar")
    machines.get_by_role("button", name="Unload").click()
    expect(machines).not_to_contain_text("llama.cpp on cpu")
    machines.get_by_role("button", name="Remove…").click()
    press(page, "Remove")
    expect(machines).not_to_contain_text("studio")


def test_cancel_while_a_box_is_tried_saves_nothing(page, server, tmp_path):
    box, dialog = server.box, page.locator(".rllm-dialog")
    pid, slow_python = tmp_path / "pid", tmp_path / "python"
    slow_python.write_text(f'#!/bin/sh\necho $$ > {pid}\nsleep 3\nexec {system_python()} "$@"\n')
    slow_python.chmod(0o755)
    box.known_hosts.write_text("")
    sidebar = browser.open_sidebar(page, "Other machines")
    press(page, "Add a machine…")
    dialog.get_by_label("Name").fill("attic")
    dialog.get_by_label("Address").fill(f"ssh {box.destination} -p {box.port}")
    dialog.get_by_text("If these are not found").click()
    dialog.get_by_label("Its Python").fill(str(slow_python))
    press(page, "Agree and add")
    press(page, "Trust")
    slow_one = psutil.Process(int(wait_for(lambda: pid.exists() and pid.read_text())))
    press(page, "Cancel")
    wait_for(lambda: not is_running(slow_one))
    page.wait_for_timeout(1500)
    expect(sidebar).not_to_contain_text("attic")
    assert "attic" not in (server.base / "settings.toml").read_text()


def test_a_run_signs_in_to_modal_and_goes_on_and_a_refused_token_is_replaced(page, server):
    dialog = page.locator(".rllm-dialog")
    browser.set_widgets(page, GENERATE, run_on_modal=True)
    run(page)
    expect(dialog).to_contain_text("for up to 7 days")
    press(page, "Agree and run")
    press(page, "Sign in with Modal")
    expect(dialog).to_contain_text(CODE)
    browser.picture(page, "modal-sign-in")
    with page.expect_popup() as opened:
        dialog.get_by_role("link").click()
    opened.value.get_by_role("textbox").fill(CODE)
    opened.value.get_by_role("button").click()
    expect(page.locator(".rllm-answer")).to_contain_text("Paris")

    server.token_file.write_text(server.token_file.read_text().replace(TOKEN, "ak-revoked"))
    browser.set_widgets(page, GENERATE, prompt="What is the capital of Italy?")
    run(page)
    for pasted, said in (("ak-half", "both parts"), ("ak-wrong as-wrong-secret", "were not signed in")):
        dialog.get_by_label("Or paste").fill(pasted)
        press(page, "Use the token")
        expect(dialog).to_contain_text(said)
    dialog.get_by_label("Or paste").fill(f"modal token set --token-id {TOKEN} --token-secret as-another")
    press(page, "Use the token")
    expect(page.locator(".rllm-answer")).to_contain_text("Rome")
    assert "as-another" not in server.log

    browser.open_sidebar(page, "Modal")
    press(page, "Sign out…")
    press(page, "Sign out")
    expect(page.get_by_role("region", name="Modal")).to_contain_text("Not signed in")
    assert "as-another" not in server.token_file.read_text() and TOKEN not in server.token_file.read_text()


def test_the_report_can_be_copied(page, server):
    browser.open_sidebar(page, "About this machine")
    press(page, "Test and make a report…")
    press(page, "Test")
    expect(page.locator(".rllm-dialog").get_by_role("status")).to_contain_text("Loading")
    expect(page.get_by_label("Report")).to_have_value(re.compile("Test of llama.cpp: loaded on cpu.*Paris"))
    browser.picture(page, "report")
    press(page, "Copy")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert "tokens/s" in copied and str(server.base) not in copied
