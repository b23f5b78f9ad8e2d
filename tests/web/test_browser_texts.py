"""The record of a node's texts: nothing that was shown is lost, and what is shown is what flows on."""

import itertools
import json
import random

import pytest
from playwright.sync_api import expect
from support import browser
from support.studio import LOOKS, opened_studio
from support.writer import MODEL, PADDING

pytestmark = pytest.mark.browser
WRITE = "ResidentLLMWritePrompt"
NUMBERS = itertools.count(1)


@pytest.fixture(scope="module", params=LOOKS)
def shared(request, tmp_path_factory):
    with opened_studio(tmp_path_factory.mktemp("texts"), request.param) as studio:
        studio.page.set_default_timeout(60_000)
        yield studio


@pytest.fixture
def desk(shared, request):
    shared.begin()
    shared.writer.replies = {"Idea: a fox": f"Subject: A fox, number {{number}}. {PADDING}"}
    yield Desk(shared)
    browser.picture(shared.page, request.node.name)
    assert shared.page.problems == []


class Desk:
    """One LLM Write Prompt, as a user works it."""

    def __init__(self, studio):
        self.studio, self.page, self.writer = studio, studio.page, studio.writer
        self.change = self.page.get_by_label("Change", exact=True)
        self.box = self.page.get_by_label("Kept answer")

    def begin(self, variations):
        self.studio.add(WRITE, model=MODEL, idea="a fox", generator="flux", variations=variations)
        return self.run()

    def run(self):
        [output] = self.studio.run().outputs.values()
        self.studio.wait_for(lambda: self.shown() in output["text"])
        return output["text"]

    @property
    def is_kept(self):
        return self.page.locator(".rllm-kept").is_visible()

    def shown(self):
        return self.box.input_value() if self.is_kept else self.page.locator(".rllm-panel .rllm-answer").text_content()

    def ask(self, answer=None):
        """Gives the sentence that the revision adds."""
        sentence = f"Lantern{next(NUMBERS)} glows."
        self.writer.replies[f"Change: add {sentence}"] = answer or f"Add: {sentence}"
        self.change.fill(f"add {sentence}")
        self.change.press("Enter")
        return sentence

    def revised(self):
        self.page.get_by_role("button", name="Revise", exact=True).wait_for()
        self.studio.wait_for(lambda: self.is_kept)

    def revise(self):
        sentence = self.ask()
        self.studio.wait_for(lambda: self.is_kept and sentence in self.shown())
        self.revised()

    def turn(self, noun):
        """False where there is nothing to page through."""
        button = self.page.get_by_title(f"Next {noun}").locator("visible=true")
        return bool(button.count()) and (button.click() or True)


def test_revising_one_take_keeps_the_others_also_in_a_subgraph(desk):
    takes = desk.begin(variations=3)
    desk.turn("item")
    desk.revise()
    [revised] = desk.run()
    assert revised.startswith(takes[1]) and revised == desk.shown()
    desk.turn("take")
    assert desk.run() == [takes[2]] == [desk.shown()]

    browser.press(desk.page, "Use all 3")
    asked = len(desk.writer.bodies)
    assert desk.run() == [takes[0], revised, takes[2]]
    desk.page.evaluate("app.canvas.selectItems(app.graph.nodes)")
    desk.studio.command("Comfy.Graph.ConvertToSubgraph")
    expect(desk.page.locator(".rllm-outside .rllm-answer")).to_contain_text("A fox")
    [output] = desk.studio.run().outputs.values()
    assert output["text"] == [takes[0], revised, takes[2]] and len(desk.writer.bodies) == asked


def test_a_changed_idea_is_shown_and_one_click_writes_for_it(desk):
    desk.begin(variations=1)
    desk.revise()
    revised = desk.shown()
    browser.set_widgets(desk.page, WRITE, idea="a fox asleep", seconds=8)
    expect(desk.page.get_by_text("idea and seconds changed since this was written")).to_be_visible()
    browser.picture(desk.page, f"changed-{desk.studio.look}")
    browser.press(desk.page, "Write for it")
    expect(desk.page.locator(".rllm-checks summary")).to_be_visible()
    assert "a fox asleep" in str(desk.writer.bodies[-1])
    browser.press(desk.page, "Edit and keep")
    desk.turn("take")
    assert desk.shown() == revised


def test_quick_changes_and_a_run_wait_their_turns(desk):
    desk.begin(variations=1)
    desk.writer.may_finish.clear()
    first = desk.ask()
    desk.change.press("Enter")
    second = desk.ask()
    browser.run(desk.page)
    desk.writer.may_finish.set()
    flowed = "Object.values(app.nodeOutputs).find((output) => output.resident_llm?.[0].metadata.kept)?.text[0]"
    text = desk.page.wait_for_function(flowed).json_value()
    assert text.endswith(f"{first} {second}") and text == desk.shown()
    expect(desk.page.locator(".rllm-versions .rllm-position")).to_have_text("3 / 3")


def test_clearing_the_queue_ends_a_revision_and_gives_its_change_back(desk):
    desk.begin(variations=1)
    desk.writer.may_finish.clear()
    comfy = desk.studio.comfy
    comfy.queue({"other": comfy.generate(model=MODEL, prompt="In the way.")})
    sentence = desk.ask()
    desk.studio.wait_for(lambda: comfy.get("/queue")["queue_pending"])
    comfy.post("/queue", {"clear": True})
    desk.revised()
    expect(desk.change).to_have_value(f"add {sentence}")


def test_a_revision_ends_also_if_the_queue_is_cleared_before_the_page_has_its_id(desk):
    desk.begin(variations=1)
    desk.writer.may_finish.clear()
    comfy = desk.studio.comfy
    comfy.queue({"other": comfy.generate(model=MODEL, prompt="In the way.")})
    desk.page.evaluate("""() => {
        const api = app.api, fetchApi = api.fetchApi.bind(api);
        api.fetchApi = async (route, options) => {
            const reply = await fetchApi(route, options);
            if (route !== "/prompt" || options?.method !== "POST") return reply;
            api.fetchApi = fetchApi;
            return new Promise((resolve) => (window.letGo = () => resolve(reply)));
        };
        api.addEventListener("status", ({ detail }) => (window.remaining = detail?.exec_info.queue_remaining));
    }""")
    sentence = desk.ask()
    desk.page.wait_for_function("window.letGo && window.remaining === 2")
    comfy.post("/queue", {"clear": True})
    desk.page.wait_for_function("window.remaining === 1")
    desk.page.evaluate("letGo()")
    desk.revised()
    expect(desk.change).to_have_value(f"add {sentence}")


class Life:
    def __init__(self, desk, seed):
        self.desk, self.page, self.studio = desk, desk.page, desk.studio
        self.random = random.Random(seed)
        self.seen = set(desk.begin(variations=2))
        self.ideas = 0

    def run(self):
        was_kept, shown = self.desk.is_kept, self.desk.shown()
        flowed = self.desk.run()
        assert not was_kept or flowed == [shown]
        self.seen.update(flowed)

    def revise(self):
        self.desk.revise()

    def fail(self):
        before = self.desk.shown()
        self.desk.ask(answer=402)
        self.page.locator(".rllm-failure p").wait_for()
        self.desk.revised()
        self.page.keyboard.press("Escape")
        assert self.desk.shown() == before

    def edit(self):
        if not self.desk.is_kept:
            browser.press(self.page, "Edit and keep")
        elif not self.desk.box.is_visible():
            self.page.locator(".rllm-marked").click()
        self.desk.box.fill(f"My own words, number {next(NUMBERS)}.")
        self.desk.box.blur()

    def turn(self):
        self.desk.turn(self.random.choice(["take", "version"]) if self.desk.is_kept else "item")

    def release(self):
        if self.desk.is_kept:
            self.page.get_by_title("Your texts stay").click()
            self.run()

    def change_the_idea(self):
        self.ideas += 1
        if self.ideas < 6:  # more would pass the bound on takes that were only seen
            browser.set_widgets(self.page, WRITE, idea=f"a fox{' ' * self.ideas}")
            self.run()

    def copy(self):
        self.page.evaluate("""() => {
            const [old] = app.graph.nodes;
            app.graph.add(Object.assign(old.clone(), { pos: [...old.pos] }));
            app.graph.remove(old);
        }""")
        self.settle()

    def subgraph(self):
        self.page.evaluate("app.canvas.selectItems(app.graph.nodes)")
        self.studio.command("Comfy.Graph.ConvertToSubgraph")
        self.page.locator(".rllm-outside").wait_for()
        was_kept = self.page.locator(".rllm-outside .rllm-kept-sign").is_visible()
        [output] = self.studio.run().outputs.values()
        assert self.seen.issuperset(output["text"]) or not was_kept
        self.page.evaluate("() => { app.graph.unpackSubgraph(app.graph.nodes[0]) }")
        self.settle()

    def restart(self):
        saved = self.studio.saved()
        self.studio.comfy.forget_results()
        self.studio.begin()
        browser.load(self.page, saved)
        self.settle()

    def settle(self):
        self.page.evaluate("() => { app.graph.nodes[0].pos = [0, 0] }")
        self.studio.look_at(0, 0)
        self.studio.wait_for(lambda: self.page.locator(".rllm-panel").count() == 1 and self.desk.shown())

    def check(self):
        self.seen.add(self.desk.shown())
        saved = json.dumps(self.studio.saved())
        assert [text for text in self.seen if json.dumps(text) not in saved] == []


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(1, 5))])
def test_a_nodes_life(desk, seed):
    life = Life(desk, seed)
    events = [life.run, life.revise, life.fail, life.edit, life.turn, life.turn, life.release, life.change_the_idea]
    events = [*events, *events, life.copy, life.subgraph, life.restart]
    for event in [*life.random.sample(events, len(events)), life.run]:
        print(event.__name__)
        event()
        life.check()
