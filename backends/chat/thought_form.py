"""A model's reasoning delimiters, found by having its template write a turn that holds a thought."""

import re
from collections.abc import Collection, Iterator

from ...llm_reasoning import ReasoningFormat, detect_format
from .rendering import PROBE, Renderer, Turn

_THOUGHT = "qzthought"
_ANSWER = "qzanswer"
_TAG = re.compile(r"<[^<>\s]+>|\[[A-Z/_ ]+\]")


def switches(reasoning: bool) -> dict[str, bool | str]:
    return {"enable_thinking": reasoning, "thinking": reasoning}


def reasoning_format(renderer: Renderer, source: str, tokens: Collection[str]) -> ReasoningFormat | None:
    """Find the model's reasoning format, among the known ones or from its template.

    A known format is kept where the template bears it out, since it may also hold what no template shows.
    """
    known = detect_format(source, tokens)
    derived = _derived(renderer)
    if not derived:
        return known
    if known and known.closing in derived.handover:
        return known
    return derived


def _derived(renderer: Renderer) -> ReasoningFormat | None:
    question = renderer.turn("user", PROBE)

    def after_the_question(*turns: Turn, reasoning: bool = True) -> str:
        text = renderer.attempt([question, *turns], add_generation_prompt=not turns, **switches(reasoning))
        return text.rpartition(PROBE)[2]

    prompt = after_the_question()
    plain = after_the_question(renderer.turn("assistant", _ANSWER))
    written = [after_the_question(turn) for turn in _turns_with_a_thought(renderer)]
    # Some templates write no thought of an earlier turn, but an empty one when reasoning is off.
    empty_thought = after_the_question(reasoning=False).removeprefix(prompt).strip()
    tags = _TAG.findall(empty_thought)
    if len(tags) == 2 and "".join(tags) == empty_thought and plain.startswith(prompt):
        written.append(prompt + _THOUGHT.join(tags) + plain.removeprefix(prompt))
    for turn in written:
        if form := _form_of(turn, prompt, plain):
            return form
    return None


def _turns_with_a_thought(renderer: Renderer) -> Iterator[Turn]:
    """Yield one turn with a thought, in each shape in which some template expects that."""
    fields = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
    yield {**renderer.turn("assistant", _ANSWER), **fields}
    parts = [{"type": "thinking", "thinking": _THOUGHT}, {"type": "text", "text": _ANSWER}]
    yield {"role": "assistant", "content": parts}
    blocks = [{"type": "thoughts", "text": _THOUGHT}, {"type": "response", "text": _ANSWER}]
    yield {"role": "assistant", "content": {"blocks": blocks}}


def _form_of(turn: str, prompt: str, plain: str) -> ReasoningFormat | None:
    pieces = re.fullmatch(f"(.*){_THOUGHT}(.*){_ANSWER}(.*)", turn, re.DOTALL)
    if not pieces:
        return None
    before, between, after = pieces.groups()
    closing = _TAG.match(between.lstrip())
    if not closing:
        return None
    opening = _opening(before, between, prompt)
    if not opening:
        return None
    onward = between.partition(closing[0])[2]
    header = plain.partition(_ANSWER)[0].removeprefix(prompt)
    if not header.strip() or not onward.endswith(header):
        header = ""
    ending = _TAG.match(after.lstrip())
    return ReasoningFormat(
        "template",
        opening,
        closing[0],
        tuple(dict.fromkeys(_TAG.findall(opening + between))),
        answer_header=header,
        next_turn=onward.removesuffix(header),
        ending=ending[0] if ending else "",
    )


def _opening(before: str, between: str, prompt: str) -> str:
    """Return the text that opens a thought. If the prompt has opened it, the least that tells it from an answer."""
    written = before.removeprefix(prompt).strip()
    if before.startswith(prompt) and written:
        return written
    for tag in reversed(list(_TAG.finditer(before))):
        ending = before[tag.start() :].rstrip()
        if not between.rstrip().endswith(ending):
            return ending
    return ""
