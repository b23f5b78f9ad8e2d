"""The marks that some models put around an answer, or let slip after it, and the bars of their tables."""

import re

from .prompt_syntax import masked

_TURN_ENDS = r"<\|(?:im_end|eot_id|endoftext|end|return|user)\|>|<end_of_(?:turn|utterance)>|<turn\|>|<eos>|</s>\s*\Z"
_TURN_START = r"\A\s*(?:(?:<\|im_start\|>|<start_of_turn>|<\|turn>)(?:assistant|model)\b|<s>|(?-i:Assistant):)"
_CONTROL_TOKEN = r"<[|｜][\w▁]+[|｜]>"
# A thought that comes first, from a server that does not split it off.
_THOUGHT = re.compile(
    r"\s*(?:<(think|thinking|thought|reasoning)>.*?(?:</\1>|\Z)|\[THINK\].*?(?:\[/THINK\]|\Z)|◁think▷.*?(?:◁/think▷|\Z)|"
    r"(?:<\|start\|>assistant)?<\|channel\|>(?:(?:.*?<\|channel\|>)??final<\|message\|>|.*))",
    re.IGNORECASE | re.DOTALL,
)
_ANSWER_TAG = re.compile(r"<(answer|final_answer|solution)>(.*?)(?:</\1>|\Z)", re.IGNORECASE | re.DOTALL)
# These names also occur in HTML and in lettering, so they count only around the whole.
_AROUND_THE_WHOLE = re.compile(
    r"<(response|output|result|final|prompt|caption|description|tags)>(?P<tagged>.*)</\1>|"
    r"\$*\\boxed\{(?:\\text\{(?P<text>.*)\}|(?P<boxed>.*))\}\$*",
    re.IGNORECASE | re.DOTALL,
)


def unwrapped(answer: str) -> str:
    """Strips turn marks, a leading thought and answer tags from an answer. Marks inside quoted lettering stay."""
    text = _without(_TURN_START, answer)
    if thought := _THOUGHT.match(text):
        text = text[thought.end() :]
    if end := re.search(_TURN_ENDS, masked(text)):
        text = text[: end.start()]  # what follows is a turn that the model made up
    text = _without(_CONTROL_TOKEN, text).strip()
    if tagged := _ANSWER_TAG.search(masked(text)):
        text = text[tagged.start(2) : tagged.end(2)]
    text = _without(r"</answer>", text).strip()
    if whole := _AROUND_THE_WHOLE.fullmatch(text):
        text = whole["tagged"] or whole["text"] or whole["boxed"] or ""
    return text.strip()


def cells_of(row: str) -> list[str]:
    """Splits a row of a table in Markdown."""
    cells = re.split(r"(?<!\\)\|", row.strip().replace("**", "").removeprefix("|").removesuffix("|"))
    return [cell.strip().replace("\\|", "|") for cell in cells]


def _without(pattern: str, text: str) -> str:
    for mark in reversed(list(re.finditer(pattern, masked(text), re.IGNORECASE))):
        text = text[: mark.start()] + text[mark.end() :]
    return text
