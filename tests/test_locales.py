"""Each language in locales/ has every text of the pack, and none that the pack no longer has."""

import ast
import functools
import json
import re

import pytest
from support import ROOT, page_texts

LANGUAGES = sorted(folder.name for folder in (ROOT / "locales").iterdir())
BLANK = re.compile(r"\{(\d)[+#]?\}")
NOT_SHOWN = ("tests", "benchmarks", "cli")
every_language = pytest.mark.parametrize("language", LANGUAGES)


def read(language, name):
    return json.loads((ROOT / "locales" / language / f"{name}.json").read_text("utf-8"))


def table(language, name):
    return read(language, "main")["resident_llm"][name]


def examples():
    return [json.loads(path.read_text("utf-8")) for path in (ROOT / "example_workflows").glob("*.json")]


def note_lines():
    nodes = [node for example in examples() for node in example["nodes"]]
    notes = [node["widgets_values"][0] for node in nodes if "Note" in node["type"]]
    return {line for note in notes for line in note.splitlines() if line}


@functools.cache
def source_texts():
    """Python's parser joins adjacent literals, and gives an f-string's fixed parts."""
    paths = [path for path in ROOT.rglob("*.py") if path.relative_to(ROOT).parts[0] not in NOT_SHOWN]
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_bytes()))]
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    texts += [page_texts.key_of(literal) for _, literal in page_texts.literals()]
    texts += [path.read_text("utf-8") for path in ROOT.rglob("catalogue.toml")]
    return "\n".join([*texts, *note_lines()])


def is_in_the_source(words):
    """Whole, or as the end of one literal and further words that the code puts after it."""
    words = words.strip(" .,:;?()").removeprefix("the ")
    if words in source_texts():
        return True
    halves = ((words[: gap.start()], words[gap.end() :]) for gap in re.finditer(r"[,:]? \(?", words))
    return any(ends_a_literal(first) and rest in source_texts() for first, rest in halves)


def ends_a_literal(words):
    return any(f"{words}{ending}\n" in source_texts() for ending in ("", " ", " ("))


def inputs_of(node):
    """As ComfyUI's keys spell them: a growing input also has one for each socket."""
    for name, (_, details) in (node["input"].get("required", {}) | node["input"].get("optional", {})).items():
        yield name, name, details
        yield from ((f"{name}_{socket}", socket, details) for socket in details.get("template", {}).get("names", ()))


@pytest.fixture(scope="module")
def nodes(comfy):
    return {kind: node for kind, node in comfy.nodes.items() if kind.startswith("ResidentLLM")}


def test_no_script_shows_prose_without_translating_it():
    found = [
        (path.name, one.text) for path, one in page_texts.literals() if page_texts.is_shown_untranslated(path, one)
    ]
    assert found == []


@every_language
def test_the_page_table_has_exactly_the_texts_of_the_scripts(language):
    used = {page_texts.key_of(literal) for _, literal in page_texts.literals() if page_texts.is_translated(literal)}
    assert {key for key, text in table(language, "page").items() if text} == used


@every_language
@pytest.mark.parametrize("name", ["page", "messages"])
def test_a_translation_has_the_blanks_of_its_key(language, name):
    for key, text in table(language, name).items():
        blanks = BLANK.findall(key)
        assert blanks == [str(number) for number in range(len(blanks))], key
        assert text and sorted(BLANK.findall(text)) == blanks, key


@every_language
def test_the_words_of_each_message_are_still_in_the_source(language):
    keys = table(language, "messages")
    assert [key for key in keys if not all(map(is_in_the_source, BLANK.split(key)[::2]))] == []


@every_language
def test_each_line_of_the_examples_notes_is_translated(language):
    assert note_lines() - table(language, "messages").keys() == set()


@every_language
def test_each_node_is_translated_with_its_inputs_and_outputs(language, nodes):
    translations = read(language, "nodeDefs")
    assert translations.keys() == nodes.keys()
    for kind, node in nodes.items():
        own = translations[kind]
        assert own["display_name"].startswith("LLM ") and own["description"], kind
        assert own["inputs"].keys() == {key for key, _, _ in inputs_of(node)}, kind
        assert list(own["outputs"]) == [str(index) for index in range(len(node["output"]))], kind
        for socket in (*own["inputs"].values(), *own["outputs"].values()):
            assert socket["name"] and socket["tooltip"], kind
            assert not re.search(r"[{}@|$]", socket["name"] + socket["tooltip"]), "vue-i18n takes these for syntax"
        for key, name, details in inputs_of(node):
            assert re.search(rf"[(（]{name}[)）]$", own["inputs"][key]["tooltip"]), (kind, key)
            if placeholder := details.get("placeholder"):
                assert placeholder.splitlines()[0] in table(language, "messages")


@every_language
def test_each_setting_and_command_is_translated(language):
    script = (ROOT / "web" / "text_box_control.js").read_text("utf-8")
    settings = re.findall(r'category: category\("(\w+)"\)', script)
    actions = re.findall(r'(?m)^  "?(\w+)[\w "]*: ', re.search(r"(?s)const ACTIONS = \{.*?\n\};", script)[0])
    named = {key for key, setting in read(language, "settings").items() if setting["name"]}
    labelled = {key for key, command in read(language, "commands").items() if command["label"]}
    assert named == {f"ResidentLLM_TextBoxes_{name}" for name in settings}
    assert labelled == {f"ResidentLLM_TextBox_{name}" for name in actions}


@every_language
def test_each_help_page_is_translated_under_its_nodes_name(language):
    translations = read(language, "nodeDefs")
    for english in (ROOT / "web" / "docs").glob("*.md"):
        text = (english.with_suffix("") / f"{language}.md").read_text("utf-8")
        assert text.startswith(f"# {translations[english.stem]['display_name']}\n")
