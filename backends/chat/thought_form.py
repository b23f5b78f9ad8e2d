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
    """A known form is kept where the template bears it out, since it may also hold what no template shows."""
    known = detect_format(source, tokens)
    derived = _derived(renderer)
    return derived if derived and not (known and known.closing in derived.handover) else known


def _derived(renderer: Renderer) -> ReasoningFormat | None:
    question = renderer.turn("user", PROBE)

    def after_the_question(*turns: Turn, reasoning: bool = True) -> str:
        text = renderer.attempt([question, *turns], add_generation_prompt=not turns, **switches(reasoning))
        return text.rpartition(PROBE)[2]

    prompt = after_the_question()
    plain = after_the_question(renderer.turn("assistant", _ANSWER))
    written = [after_the_question(turn) for turn in _turns_with_a_thought(renderer)]
    # Some write no thought of an earlier turn, but an empty one when reasoning is off.
    empty_thought = after_the_question(reasoning=False).removeprefix(prompt).strip()
    tags = _TAG.findall(empty_thought)
    if len(tags) == 2 and "".join(tags) == empty_thought and plain.startswith(prompt):
        written.append(prompt + _THOUGHT.join(tags) + plain.removeprefix(prompt))
    return next(filter(None, (_form_of(turn, prompt, plain) for turn in written)), None)


def _turns_with_a_thought(renderer: Renderer) -> Iterator[Turn]:
    fields = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
    yield {**renderer.turn("assistant", _ANSWER), **fields}
    parts = [{"type": "thinking", "thinking": _THOUGHT}, {"type": "text", "text": _ANSWER}]
    blocks = [{"type": "thoughts", "text": _THOUGHT}, {"type": "response", "text": _ANSWER}]
    yield from ({"role": "assistant", "content": content} for content in (parts, {"blocks": blocks}))


def _form_of(turn: str, prompt: str, plain: str) -> ReasoningFormat | None:
    pieces = re.fullmatch(f"(.*){_THOUGHT}(.*){_ANSWER}(.*)", turn, re.DOTALL)
    if not pieces:
        return None
    before, between, after = pieces.groups()
    closing = _TAG.match(between.lstrip())
    if not closing or not (opening := _opening(before, between, prompt)):
        return None
    onward = between.partition(closing[0])[2]
    header = plain.partition(_ANSWER)[0].removeprefix(prompt)
    header = header if header.strip() and onward.endswith(header) else ""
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
    """What the model writes first. Where the prompt has opened the thought, the least that tells it from an answer."""
    if before.startswith(prompt) and (written := before.removeprefix(prompt).strip()):
        return written
    endings = (before[tag.start() :].rstrip() for tag in reversed(list(_TAG.finditer(before))))
    return next((ending for ending in endings if not between.rstrip().endswith(ending)), "")
