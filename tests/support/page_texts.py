"""The words in the page's scripts, found by parsing them."""

import re

import tree_sitter
import tree_sitter_javascript

from . import ROOT

_PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_javascript.language()))
_PROSE = re.compile(r"^[A-Z][a-z]+(\W|$)|[A-Za-z]{2} [a-z]{2}|\} [a-z]{2}|[a-z]{2} \{")

# By script: texts that are keys or product names, or that are translated where they are shown.
_NAMES = {
    "bug_report": {"The test"},
    "common": {"Content-Type"},
    "endpoints": {"Ollama", "LM Studio"},
    "identity": {"node {0}"},
    "insertion": {"Primitive"},
    "language": {"Comfy.Locale"},
    "main": {"pi pi-comment"},
    "modal_sign_in": {"signed in"},
    "model_picker": {"Modal", " (downloaded)"},
    "answer_view": {"Modal {0}"},
    "review": {
        "no trigger", "avoided word", "cut off", "made-up speech", "speech not heard", "unknown tag", "no caption",
    },
    "review_sorting": {"no verdict", "Flagged", "Moved", "Kept", "All"},
    "sidebar": {"Modal"},
    "texts": {"It failed."},
    # ComfyUI translates settings and commands.
    "text_box_control": {
        "Button", "Model", "Preset", "Text boxes", "Show the writing button in text boxes", "Preset for Expand",
        "Describe the selected image", "LLM text box: {0}", "textarea.comfy-multiline-input, [data-node-id] textarea",
    },
}  # fmt: skip


def _literals(node):
    if node.type in ("string", "template_string"):
        yield node
    for child in node.children:
        yield from _literals(child)


def literals():
    """Each string and template, with its script."""
    for path in sorted((ROOT / "web").glob("*.js")):
        yield from ((path, node) for node in _literals(_PARSER.parse(path.read_bytes()).root_node))


def key_of(literal):
    """Its text as the table has it, with {0}, {1} and so on for what is filled in."""
    numbers = iter(range(literal.child_count))
    parts = literal.named_children
    texts = (f"{{{next(numbers)}}}" if part.type == "template_substitution" else part.text.decode() for part in parts)
    return "".join(texts).replace("\\n", "\n")


def is_translated(literal):
    return literal.parent.type == "call_expression" and literal.prev_sibling.text == b"t"


def looks_like_prose(literal):
    text = key_of(literal)
    return bool(_PROSE.search(text)) and "rllm" not in text


def is_shown_untranslated(path, literal):
    """Prose that is neither given to `t`, nor compared with something, nor one of the names above."""
    parent = literal.parent
    is_compared = parent.type == "binary_expression" and parent.children[1].text in (b"===", b"!==")
    is_a_name = key_of(literal) in _NAMES.get(path.stem, ()) or key_of(literal) == "Resident LLM"
    return looks_like_prose(literal) and not (is_translated(literal) or is_compared or is_a_name)
