"""A model's own chat template. Every engine renders through it, so the same messages give the same prompt."""

import functools
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...core.encodings import encodable
from ...core.errors import ModelError, UnsupportedError
from ...core.values import Audio, Image, Media, Message, Part, Round, Text, Tool, Video, time_mark
from ...llm_reasoning import THINK, ReasoningFormat
from ...models.gguf import Header
from .call_forms import CallForm, call_form, turns_of
from .defusing import control_pattern, defuse, defused_round, defused_tool
from .image_slot import IMAGE_HERE, ImageSlot, own_slot
from .rendering import FAULTS, PROBE, Content, Renderer, Turn, on_a_fixed_day
from .stills import repeats_in
from .thought_form import reasoning_format, switches

_PLAIN_TEMPLATE = "{% for m in messages %}{{ m.role | capitalize }}: {{ m.content }}\n\n{% endfor %}Assistant:"
_QUESTION_CHARACTERS = 160
_SHORT_TEXT = 800  # characters
_KINDS = {Image: "image", Video: "video", Audio: "audio"}
_NOT_FOR_CHAT = (
    "This model is made for one task, such as speech, tool calls or translating between two named languages, and its "
    "template wants more than a prompt. Choose an instruct model; to translate, give it the translate preset."
)


@dataclass(frozen=True)
class Prompt:
    text: str
    media: tuple[Media, ...] = ()
    question_at: int = 0  # the question's offset in `text`; a follow-up is likely to share all that comes before
    thought_open: bool = False
    messages: tuple[Message, ...] = ()  # the messages as rendered, for a server that insists on rendering them itself
    switches: tuple[tuple[str, bool | str], ...] = ()
    written: str = ""  # what was added to the template's output
    tools: tuple[Tool, ...] = ()  # the tools as rendered, for such a server
    rounds: tuple[Round, ...] = ()
    call_tokens: tuple[str, ...] = ()  # tokens of a tool call, which an engine must not drop from its output
    guide: str = ""  # the prompt without any of the user's text, if it follows a guide

    def continued(self, text: str) -> "Prompt":
        return replace(self, text=self.text + text, written=self.written + text)


def frames_as_images(video: Video) -> Iterator[Part]:
    """Yield a video as timestamped frames, with its spoken lines between them by their times."""
    yield Text(f"These are {len(video.frames)} frames from a video of {video.seconds:.1f} seconds.")
    unsaid = list(video.speech)
    repeats = repeats_in(video.frames)
    for at, (frame, seconds) in enumerate(zip(video.frames, video.timestamps, strict=True)):
        while unsaid and unsaid[0].start < seconds:
            yield Text(f"\n{unsaid.pop(0).line}")
        yield Text(f"\nFrame from {time_mark(seconds)}:")
        yield Text(" the same picture as before.") if at in repeats else frame
    yield from (Text(f"\n{cue.line}") for cue in unsaid)
    yield Text("\n\n")


def _as_parts(part: Part, native_video: bool) -> Iterator[Part]:
    if isinstance(part, Video) and not native_video:
        yield from frames_as_images(part)
        return
    yield part
    if isinstance(part, Video) and part.speech:  # a model's own video input has no room between its frames
        yield Text("".join(f"\n{cue.line}" for cue in part.speech) + "\n\n")


class ChatTemplate:
    def __init__(
        self,
        source: str,
        special: Mapping[str, str],
        control_tokens: Collection[str],
        added_tokens: Collection[str] = (),
        *,
        marker: str = "",
        image_token: str = "",
    ) -> None:
        """With a `marker`, each image or sound becomes that text instead of the template's own placeholder."""
        self.source = source or _PLAIN_TEMPLATE
        self._marker = marker
        self.warnings = () if source else ("This model has no chat template. It is probably not an instruct model.",)
        renderer = Renderer(self.source, special)
        self._renderer = renderer
        self._takes_system = PROBE in renderer.attempt([renderer.turn("system", PROBE), renderer.turn("user", "?")])
        if not self._takes_system and PROBE not in renderer.attempt([renderer.turn("user", PROBE)]):
            raise UnsupportedError(_NOT_FOR_CHAT)
        tokens = {*control_tokens, *added_tokens}
        self.reasoning = reasoning_format(renderer, source, tokens)
        self.kept_tokens = (self.reasoning or THINK).tokens
        self._listed_kinds = self._kinds_that_it_places()
        self._slot = None
        if "image" not in self._listed_kinds:
            bare_token = ImageSlot(image_token, image_token) if image_token else None
            self._slot = own_slot(renderer, tokens, image_token) or bare_token
        self.native_video = "video" in self._listed_kinds and not marker
        self.video_beside_images = True
        self.several_videos = True
        # Added tokens include plain markup such as <table>; only those that steer the chat are defused.
        steering = [token for token in added_tokens if token in source or "|" in token]
        thought = self.kept_tokens if self.reasoning else ()
        self._controls = control_pattern({*control_tokens, *steering, marker, image_token, *thought})
        self.turn_end = self._token_after_an_answer(control_tokens)

    def _token_after_an_answer(self, control_tokens: Collection[str]) -> str:
        """Find the control token that ends a turn, which some checkpoints leave out of their stop tokens."""
        renderer = self._renderer
        chat = renderer.attempt([renderer.turn("user", "?"), self._turn("assistant", renderer.text(PROBE))])
        after = chat.partition(PROBE)[2].lstrip()
        ends = (token for token in control_tokens if after.startswith(token) and token not in self.kept_tokens)
        return max(ends, key=len, default="")

    def _kinds_that_it_places(self) -> set[str]:
        """Find the kinds of media that the template has a place for.

        A template that knows no such parts may print them as Python or JSON, or leave them out.
        """

        def shown(*kinds: str) -> str:
            parts = [*({"type": kind} for kind in kinds), {"type": "text", "text": PROBE}]
            return self._renderer.attempt([{"role": "user", "content": parts}])

        bare = shown()
        placed = set()
        for kind in _KINDS.values():
            text = shown(kind)
            is_left_out = len(text) <= len(bare)
            is_printed = re.search(f"['\"]{kind}['\"]}}", text)
            if not is_left_out and not is_printed:
                placed.add(kind)
        return placed

    @property
    def kinds(self) -> set[str]:
        """The media that the template has a place for."""
        if self._marker:
            return {"image", "audio"}
        kinds = set(self._listed_kinds)
        if self._slot:
            kinds.add("image")
        return kinds

    @classmethod
    def from_gguf(cls, header: Header, marker: str) -> "ChatTemplate":
        special = {"bos_token": header.bos_token, "eos_token": header.eos_token}
        source = str(header.values.get("tokenizer.chat_template", ""))
        return cls(
            source=source,
            special=special,
            control_tokens=header.control_tokens,
            added_tokens=header.added_tokens,
            marker=marker,
        )

    @classmethod
    def from_folder(cls, folder: Path) -> "ChatTemplate":
        def read(name: str) -> bytes:
            return (folder / name).read_bytes() if (folder / name).is_file() else b"{}"

        try:
            config = {**json.loads(read("special_tokens_map.json")), **json.loads(read("tokenizer_config.json"))}
            added = [
                *json.loads(read("tokenizer.json")).get("added_tokens", []),
                *config.get("added_tokens_decoder", {}).values(),
            ]
            source = json.loads(read("chat_template.json")).get("chat_template") or config.get("chat_template") or ""
            model = json.loads(read("config.json"))
            if (folder / "chat_template.jinja").is_file():
                source = (folder / "chat_template.jinja").read_text("utf-8-sig")
        except ValueError as error:
            raise ModelError(f"The tokenizer files in {folder} are damaged ({error}). Download them again.") from error
        if isinstance(source, list):
            source = next((entry for entry in source if entry["name"] == "default"), source[0])["template"]
        special = _special_tokens(config)
        controls = [*special.values(), *(token["content"] for token in added if token.get("special"))]
        return cls(
            source=source,
            special=special,
            control_tokens=controls,
            added_tokens=[token["content"] for token in added],
            image_token=_image_token(model, config, added),
        )

    @functools.cached_property
    def call_form(self) -> CallForm | None:
        return call_form(self._renderer)

    def thought_form(self, *, may_call: bool) -> ReasoningFormat:
        """Return the reasoning format. If the model may call a tool, drop the answer's header, which rules that out."""
        form = self.reasoning or THINK
        return replace(form, answer_header="") if may_call else form

    def guide_of(self, guide_messages: Sequence[Message], reasoning: bool) -> str:
        """Renders a guide's own messages, with nothing of the user's after them."""
        without_the_user = (*guide_messages, Message("user", (Text(PROBE),)))
        return self.render(without_the_user, reasoning, has_a_guide=True).text if guide_messages else ""

    def render(
        self,
        messages: Sequence[Message],
        reasoning: bool,
        tools: Sequence[Tool] = (),
        rounds: Sequence[Round] = (),
        *,
        has_a_guide: bool = False,
    ) -> Prompt:
        if messages[0].role == "system" and not self._takes_system:
            system, first, *later = messages
            messages = [Message(first.role, (*system.parts, Text("\n\n"), *first.parts)), *later]
        native_video = self._takes_video_natively(messages)
        messages = tuple(Message(message.role, self._flatten(message.parts, native_video)) for message in messages)
        variables = self._switches(reasoning)
        tools = tuple(defused_tool(tool, self._defused) for tool in tools)
        rounds = tuple(defused_round(one, self._defused) for one in rounds)
        offer = {"tools": [tool.declaration for tool in tools]} if tools else {}
        clock = {"strftime_now": on_a_fixed_day} if has_a_guide else {}
        try:
            turns = [self._turn(message.role, self._content(message.parts)) for message in messages]
            text = self._renderer.render([*turns, *turns_of(rounds, self._renderer)], **variables, **offer, **clock)
        except FAULTS as error:
            raise UnsupportedError(f"The model's chat template refused these messages: {error}") from error
        if self._slot:
            text = self._slot.filled(text, self._marker)
        form = self.thought_form(may_call=bool(tools))
        prompt = Prompt(
            text=text,
            media=tuple(part for message in messages for part in message.parts if not isinstance(part, Text)),
            question_at=_question_at(text, messages),
            thought_open=text.rstrip().endswith(form.opening),
            messages=messages,
            switches=tuple(variables.items()),
            tools=tools,
            rounds=rounds,
            call_tokens=self.call_form.tokens if tools and self.call_form else (),
        )
        if prompt.thought_open and not reasoning:  # the template has no switch
            return replace(prompt.continued(form.handover), thought_open=False)
        return prompt if reasoning else prompt.continued(form.answer_header)

    def _defused(self, text: str) -> str:
        return defuse(encodable(text).replace(IMAGE_HERE, ""), self._controls)

    def _takes_video_natively(self, messages: Sequence[Message]) -> bool:
        """Whether a video can go in as a video. If not, its frames go in as images."""
        kinds = [type(part) for message in messages for part in message.parts]
        if Image in kinds and not self.video_beside_images:
            return False
        if kinds.count(Video) > 1 and not self.several_videos:
            return False
        return self.native_video

    def _flatten(self, parts: Sequence[Part], native_video: bool) -> tuple[Part, ...]:
        """Joins neighbouring texts before defusing them, since a control token could be split over two."""
        merged: list[Part] = []
        for whole in parts:
            for part in _as_parts(whole, native_video):
                if isinstance(part, Text) and merged and isinstance(merged[-1], Text):
                    merged[-1] = Text(merged[-1].text + part.text)
                else:
                    merged.append(part)
        return tuple(Text(defuse(part.text, self._controls)) if isinstance(part, Text) else part for part in merged)

    def _switches(self, reasoning: bool) -> dict[str, bool | str]:
        """Return the template's variables that switch reasoning. Some templates have only an effort for a switch."""
        form = self.reasoning
        usual = switches(reasoning)
        if form and form.header and not reasoning:
            return {**usual, "reasoning_effort": "low"}
        if form and reasoning and self._probe_prompt(usual).endswith(form.closing):
            high_effort = {**usual, "reasoning_effort": "high"}
            return high_effort if self._probe_prompt(high_effort).endswith(form.opening) else usual
        return usual

    def _probe_prompt(self, variables: Mapping[str, bool | str]) -> str:
        return self._renderer.attempt([self._renderer.turn("user", PROBE)], **variables).rstrip()

    def _turn(self, role: str, content: Content) -> Turn:
        """Make a turn. An answer gets an empty thought for the few templates that insist on one."""
        turn = {"role": role, "content": content}
        if role == "assistant" and self._needs_thoughts:
            turn["reasoning_content"] = ""
        return turn

    @functools.cached_property
    def _needs_thoughts(self) -> bool:
        return not self._renderer.attempt([self._renderer.turn(role, "?") for role in ("user", "assistant", "user")])

    def _content(self, parts: Sequence[Part]) -> Content:
        kinds = {_KINDS[type(part)] for part in parts if not isinstance(part, Text)}
        require_place(kinds, self.kinds)
        uses_slot = self._slot and "image" in kinds
        if kinds and not self._marker and not uses_slot:
            return [_as_content_entry(part) for part in parts]
        return self._renderer.text("".join(self._as_text(part) for part in parts))

    def _as_text(self, part: Part) -> str:
        if isinstance(part, Text):
            return part.text.replace(IMAGE_HERE, "")
        if isinstance(part, Image) and self._slot:
            return IMAGE_HERE
        return self._marker


def require_place(wanted: Collection[str], kinds: Collection[str]) -> None:
    if lacking := sorted({*wanted} - {*kinds}):
        raise UnsupportedError(f"This model's chat template has no place for {lacking[0]}. Choose another model.")


def _as_content_entry(part: Part) -> dict[str, str]:
    """Write a part as an entry of a content list, for a template that places the media by itself."""
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": _KINDS[type(part)]}


def _special_tokens(config: Mapping[str, Any]) -> dict[str, str]:
    """Read tokens such as `bos_token` from a tokenizer's config, where each is a string or an object with a content."""
    tokens = {key: value.get("content") if isinstance(value, dict) else value for key, value in config.items()}
    return {key: value for key, value in tokens.items() if key.endswith("_token") and isinstance(value, str)}


def _image_token(model: Mapping[str, Any], config: Mapping[str, Any], added: Sequence[Mapping[str, Any]]) -> str:
    """Find the image token's text. The model's config has only its id, and the tokenizer's files have the text."""
    by_id: dict[object, str] = {token.get("id"): token["content"] for token in added}
    by_id |= {int(key): token["content"] for key, token in config.get("added_tokens_decoder", {}).items()}
    image_id = model.get("image_token_index", model.get("image_token_id"))
    return by_id.get(image_id, "") if isinstance(image_id, int) else ""


def _question_at(text: str, messages: Sequence[Message]) -> int:
    """Return where the question begins in the prompt, or 0 if there is none.

    The question is the user's last text, if that is short and follows a guide or a picture. Otherwise it is the end of
    that text.
    """
    *earlier, last = (part for message in messages for part in message.parts)
    if not isinstance(last, Text):
        return 0
    question = last.text.strip()
    if not earlier or len(question) > _SHORT_TEXT:
        question = question.rpartition("\n")[2][-_QUESTION_CHARACTERS:]
    if not question:
        return 0
    return max(text.rfind(question, 0, _last_turn_end(text, last)), 0)


def _last_turn_end(text: str, last: Text) -> int:
    """Where the user's last text ends, so that a short question is not found again in the template's own words."""
    whole = last.text.strip()
    at = text.rfind(whole)
    return at + len(whole) if at >= 0 else len(text)
