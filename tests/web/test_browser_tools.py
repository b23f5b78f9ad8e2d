"""From adding an MCP server in the sidebar to its result in a node."""

import json

import psutil
import pytest
from playwright.sync_api import expect
from support import browser, mcp_studio
from support.browser import open_example, press, run
from support.comfy import Comfy, is_running, wait_for
from support.services import KEY, Service, chunk

pytestmark = pytest.mark.browser
ADD_THE_NODE = """() => {
    const [generate] = app.graph.findNodesByType("ResidentLLMGenerate");
    const tools = LiteGraph.createNode("ResidentLLMTools");
    generate.disconnectInput("images");
    for (const other of app.graph.nodes.filter((node) => node !== generate)) app.graph.remove(other);
    tools.pos = [generate.pos[0] - 420, generate.pos[1]];
    app.graph.add(tools);
    tools.connect(0, generate, "tools");
}"""


def test_a_server_is_added_allowed_chosen_called_and_removed(tmp_path):
    model = Service()
    arguments = {"text": "<b>hello</b>"}
    call = {"index": 0, "id": "a", "function": {"name": "repeat", "arguments": json.dumps(arguments)}}
    model.next += [[chunk("tool_calls", tool_calls=[call])]]
    comfy = Comfy(tmp_path)
    (tmp_path / "settings.toml").write_text(f'[endpoints.it]\nurl = "{model.url}"\nkey = "{KEY}"\n')
    with comfy, browser.opened(comfy, size=browser.LAPTOP) as page:
        open_example(page, "First run")
        page.evaluate(ADD_THE_NODE)
        browser.set_widgets(page, "ResidentLLMGenerate", model="endpoint:it/model", preset="none", prompt="Say it.")
        sidebar, dialog = browser.open_sidebar(page, "Tools"), page.locator(".rllm-dialog")
        press(page, "Add an MCP server…")
        dialog.get_by_label("Name").fill("studio")
        dialog.get_by_label("Its command").fill("no-such-program")
        press(page, "Add")
        expect(dialog).to_contain_text("no-such-program, was not found")
        browser.picture(page, "mcp-add")
        command = " ".join(f'"{word}"' for word in mcp_studio.PROGRAM)
        pid = tmp_path / "pid"
        dialog.get_by_label("Its command").fill(f"sh -c 'echo $$ > {pid}; sleep 3; exec {command}'")
        press(page, "Add")
        slow_one = psutil.Process(int(wait_for(lambda: pid.exists() and pid.read_text())))
        press(page, "Cancel")
        wait_for(lambda: not is_running(slow_one))
        press(page, "Add an MCP server…")
        dialog.get_by_label("Name").fill("studio")
        dialog.get_by_label("Its command").fill(command)
        press(page, "Add")
        expect(dialog.get_by_role("checkbox")).to_have_count(8)
        expect(dialog.get_by_role("checkbox", checked=True)).to_have_count(0)
        dialog.get_by_label("repeat").check()
        browser.picture(page, "mcp-allow")
        press(page, "Save")
        expect(sidebar).to_contain_text("Workflows may use repeat.")
        browser.open_sidebar(page)  # closes it

        press(page, "Choose tools…")
        dialog.get_by_label("studio/repeat").check()
        press(page, "Use these")
        run(page)
        expect(page.locator(".rllm-answer")).to_have_text("Hello there.")
        assert [tool["function"]["name"] for tool in model.bodies[0]["tools"]] == ["loras", "repeat"]
        page.get_by_text('Called studio/repeat(text: "<b>hello</b>")').click()
        expect(page.locator(".rllm-call > div")).to_have_text(arguments["text"])
        browser.picture(page, "tool-call")

        browser.open_sidebar(page)
        sidebar.locator("section", has_text="Add an MCP server").get_by_role("button", name="Remove…").click()
        press(page, "Remove")
        expect(sidebar).not_to_contain_text("Workflows may use")
        assert [problem for problem in page.problems if "400" not in problem] == []
    model.close()
