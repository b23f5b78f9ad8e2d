"""ComfyUI's page in Chromium, with nothing allowed past loopback."""

import contextlib
import json
import os
import re
import shutil
import sys

from playwright.sync_api import expect, sync_playwright

from . import ROOT, assets

expect.set_options(timeout=240_000)  # for the whole process; some wait for a model that shares two cores
NEWEST_FRONTEND = "1.62.3"
LAPTOP = (1366, 650)  # what a browser leaves of the commonest small screen
WHOLE = 0.999  # of an element, in view; a zoom rounds it
# A pattern, since a function would hold up every request of the page while a test waits outside Playwright.
_PAST_LOOPBACK = re.compile(r"^(?!\w+://127\.0\.0\.1[:/])\w+://")
_QUIET = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
)


def newest_frontend():
    package = f"comfyui-frontend-package=={NEWEST_FRONTEND}"
    folder = assets.built(
        f"frontend-{NEWEST_FRONTEND}",
        lambda folder: assets.run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, package),
    )
    return folder / "comfyui_frontend_package" / "static"


@contextlib.contextmanager
def opened(comfy, vue=False, size=(1500, 1150)):
    comfy.post(
        "/settings",
        {
            "Comfy.TutorialCompleted": True,
            "Comfy.VueNodes.Enabled": vue,
            "Comfy.Minimap.Visible": False,
            "LiteGraph.Canvas.MaximumFps": 10,
        },
    )
    with sync_playwright() as playwright:
        program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        page = browser.new_page(
            viewport=dict(zip(("width", "height"), size, strict=True)),
            permissions=["clipboard-read", "clipboard-write"],
        )
        page.set_default_timeout(120_000)
        page.route(_PAST_LOOPBACK, lambda route: route.abort())
        page.problems = []
        page.on(
            "pageerror", lambda error: "resident" in (error.stack or "").lower() and page.problems.append(error.stack)
        )
        page.on(
            "console",
            lambda line: (
                line.type == "error"
                and "resident" in (line.text + line.location["url"]).lower()
                and page.problems.append(line.text)
            ),
        )
        page.goto(comfy.url)
        wait_until_ready(page)
        yield page
        browser.close()


def wait_until_ready(page):
    page.wait_for_function(
        "window.app?.graph && app.extensionManager.workflow.activeWorkflow && !app.extensionManager.spinner"
    )
    page.keyboard.press("Escape")


def picture(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def open_sidebar(page, *unfolded):
    page.locator(".resident-llm-tab-button, [data-testid=resident-llm-tab-button]").click()
    for title in unfolded:
        unfold(page, title)
    return page.locator(".rllm-sidebar")


def unfold(page, title):
    section = page.get_by_role("region", name=title, exact=True)
    if section.locator("> details").get_attribute("open") is None:
        section.locator("> details > summary b").click()
    return section


def load(page, workflow):
    page.evaluate("async (workflow) => { await app.loadGraphData(workflow) }", workflow)


def example(name):
    return json.loads((ROOT / "example_workflows" / f"{name}.json").read_text("utf-8"))


def open_example(page, name):
    open_as_template(page, example(name))


def open_as_template(page, workflow):
    """As the list of templates does, which fits it to the screen."""
    script = "async (workflow) => { await app.loadGraphData(workflow, true, true, null, { openSource: 'template' }) }"
    page.evaluate(script, workflow)


def run(page):
    page.get_by_test_id("queue-button").click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def set_widgets(page, kind, **values):
    page.evaluate(
        """([kind, values]) => {
            for (const node of app.graph.findNodesByType(kind))
                for (const widget of node.widgets.filter(({name}) => name in values)) {
                    widget.value = values[widget.name];
                    if (widget.name === "run_on_modal") widget.callback(widget.value);
                }
        }""",
        [kind, values],
    )


def api_graph(page):
    return page.evaluate("async () => (await app.graphToPrompt()).output")


def drafts(page):
    """All that ComfyUI has stored of its open tabs. Frontend 1.62 keeps that in a database."""
    return page.evaluate("""async () => {
        const done = (request) => new Promise((resolve) => { request.onsuccess = () => resolve(request.result) });
        const stored = [localStorage];
        for (const { name } of (await indexedDB.databases()).filter(({ name }) => name.includes("drafts"))) {
            const database = await done(indexedDB.open(name));
            for (const store of database.objectStoreNames)
                stored.push(await done(database.transaction(store).objectStore(store).getAll()));
            database.close();
        }
        return JSON.stringify(stored);
    }""")
