"""A model's own chat template. Every engine renders through it, so the same messages give the same prompt."""

import datetime
import functools
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ...core.errors import ModelError, UnsupportedError
from ...core.gguf import Header
from ...core.values import Audio, Image, Media, Message, Part, Text, Video
from ...llm_reasoning import THINK, detect_format

_PLAIN_TEMPLATE = "{% for m in messages %}{{ m.role | capitalize }}: {{ m.content }}\n\n{% endfor %}Assistant:"
_PROBE = "qzprobe"
_QUESTION_CHARACTERS = 160
_KINDS = {Image: "image", Video: "video", Audio: "audio"}
Content = str | list[dict[str, str]]


@dataclass(frozen=True)
class Prompt:
    text: str
    media: tuple[Media, ...] = ()
    question_at: int = 0  # a follow-up request is likely to share all that comes before
    thought_open: bool = False
    messages: tuple[Message, ...] = ()  # as rendered, for a server that insists on rendering them itself
    switches: tuple[tuple[str, bool | str], ...] = ()
    written: str = ""  # what was added to the template's output

    def continued(self, text: str) -> "Prompt":
        return replace(self, text=self.text + text, written=self.written + text)


def defuse(text: str, tokens: "re.Pattern[str]") -> str:
    """A zero-width space inside a control token makes it ordinary text to every tokenizer."""
    return tokens.sub(lambda match: match[0] + "\u200b", text)


def control_pattern(tokens: Collection[str]) -> "re.Pattern[str]":
    """Matches the first character of each token, so that overlapping tokens are all found."""
    by_start: dict[str, list[str]] = {}
    for token in tokens:
        if len(token.strip()) > 2:
            by_start.setdefault(token[0], []).append(re.escape(token[1:]))
    return re.compile(
        "|".join(f"{re.escape(start)}(?={'|'.join(rests)})" for start, rests in by_start.items()) or "(?!)"
    )


def frames_as_images(video: Video) -> Iterator[Part]:
    yield Text(f"These are {len(video.frames)} frames from a video of {video.seconds:.1f} seconds.")
    for frame, seconds in zip(video.frames, video.timestamps, strict=True):
        minutes, hundredths = divmod(round(seconds * 100), 6000)
        yield Text(f"\nFrame from {minutes:02}:{hundredths / 100:05.2f}:")
        yield frame
    yield Text("\n\n")


class ChatTemplate:
    def __init__(
        self,
        source: str,
        special: Mapping[str, str],
        control_tokens: Collection[str],
        added_tokens: Collection[str] = (),
        marker: str = "",
    ) -> None:
        """With a `marker`, each image or sound becomes that text instead of the template's own placeholder."""
        self.source, self._special, self._marker = source or _PLAIN_TEMPLATE, dict(special), marker
        self.warnings = () if source else ("This model has no chat template. It is probably not an instruct model.",)
        self.reasoning = detect_format(source, {*control_tokens, *added_tokens})
        self.kept_tokens = (self.reasoning or THINK).tokens
        # Added tokens include plain markup such as <table>; only those that steer the chat are defused.
        steering = [token for token in added_tokens if token in source or "|" in token]
        self._controls = control_pattern(
            {*control_tokens, *steering, marker, *(self.kept_tokens if self.reasoning else ())}
        )
        self._template = _compile(self.source)
        self._takes_strings = _PROBE in self._try(_PROBE)
        self._takes_system = _PROBE in self._try_turns(
            [("system", self._as_content(_PROBE)), ("user", self._as_content("?"))]
        )
        bare = self._try([{"type": "text", "text": _PROBE}])
        shown = {kind: self._try([{"type": kind}, {"type": "text", "text": _PROBE}]) for kind in _KINDS.values()}
        self._kinds = {kind for kind, text in shown.items() if len(text) > len(bare) and "'type'" not in text}
        self.native_video = "video" in self._kinds and not marker
        self.video_beside_images = self.several_videos = True
        # Some checkpoints leave the token that ends a turn out of their list of stop tokens.
        after = self._try_turns([("user", self._as_content("?")), ("assistant", self._as_content(_PROBE))]).partition(
            _PROBE
        )[2]
        ends = (token for token in control_tokens if after.lstrip().startswith(token) and token not in self.kept_tokens)
        self.turn_end = max(ends, key=len, default="")

    @classmethod
    def from_gguf(cls, header: Header, marker: str) -> "ChatTemplate":
        special = {"bos_token": header.bos_token, "eos_token": header.eos_token}
        source = str(header.values.get("tokenizer.chat_template", ""))
        return cls(source, special, header.control_tokens, header.added_tokens, marker)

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
            if (folder / "chat_template.jinja").is_file():
                source = (folder / "chat_template.jinja").read_text("utf-8-sig")
        except ValueError as error:
            raise ModelError(f"The tokenizer files in {folder} are damaged ({error}). Download them again.") from error
        if isinstance(source, list):
            source = next((entry for entry in source if entry["name"] == "default"), source[0])["template"]
        tokens = {key: value.get("content") if isinstance(value, dict) else value for key, value in config.items()}
        special = {key: value for key, value in tokens.items() if key.endswith("_token") and isinstance(value, str)}
        controls = [*special.values(), *(token["content"] for token in added if token.get("special"))]
        return cls(source, special, controls, [token["content"] for token in added])

    def render(self, messages: Sequence[Message], reasoning: bool) -> Prompt:
        if messages[0].role == "system" and not self._takes_system:
            system, first, *later = messages
            messages = [Message(first.role, (*system.parts, Text("\n\n"), *first.parts)), *later]
        kinds = [type(part) for message in messages for part in message.parts]
        native_video = (
            self.native_video
            and (self.video_beside_images or Image not in kinds)
            and (self.several_videos or kinds.count(Video) < 2)
        )
        messages = tuple(Message(message.role, self._flatten(message.parts, native_video)) for message in messages)
        switches: dict[str, bool | str] = {"enable_thinking": reasoning, "thinking": reasoning}
        if not reasoning and self.reasoning and self.reasoning.header:
            switches["reasoning_effort"] = "low"
        try:
            text = self._render([(message.role, self._content(message.parts)) for message in messages], switches)
        except (jinja2.TemplateError, TypeError) as error:
            raise UnsupportedError(f"The model's chat template refused these messages: {error}") from error
        last = messages[-1].parts[-1]
        question = last.text.strip().rpartition("\n")[2][-_QUESTION_CHARACTERS:] if isinstance(last, Text) else ""
        form = self.reasoning or THINK
        prompt = Prompt(
            text,
            tuple(part for message in messages for part in message.parts if not isinstance(part, Text)),
            max(text.rfind(question, 0, _last_turn_end(text, last)), 0) if question else 0,
            text.rstrip().endswith(form.opening),
            messages,
            tuple(switches.items()),
        )
        if prompt.thought_open and not reasoning:  # the template has no switch
            return replace(prompt.continued(form.handover), thought_open=False)
        return prompt if reasoning else prompt.continued(form.answer_header)

    def _flatten(self, parts: Sequence[Part], native_video: bool) -> tuple[Part, ...]:
        merged: list[Part] = []
        for whole in parts:
            for part in frames_as_images(whole) if isinstance(whole, Video) and not native_video else [whole]:
                if isinstance(part, Text) and merged and isinstance(merged[-1], Text):
                    merged[-1] = Text(merged[-1].text + part.text)
                else:
                    merged.append(part)
        return tuple(Text(defuse(part.text, self._controls)) if isinstance(part, Text) else part for part in merged)

    def _content(self, parts: Sequence[Part]) -> Content:
        if self._marker or all(isinstance(part, Text) for part in parts):
            return self._as_content("".join(part.text if isinstance(part, Text) else self._marker for part in parts))
        for kind in {_KINDS[type(part)] for part in parts if not isinstance(part, Text)} - self._kinds:
            raise UnsupportedError(f"This model's chat template has no place for {kind}. Choose another model.")
        return [{"type": "text", "text": p.text} if isinstance(p, Text) else {"type": _KINDS[type(p)]} for p in parts]

    def _as_content(self, text: str) -> Content:
        return text if self._takes_strings else [{"type": "text", "text": text}]

    def _render(self, turns: Sequence[tuple[str, Content]], switches: Mapping[str, bool | str]) -> str:
        messages = [{"role": role, "content": content} for role, content in turns]
        return self._template.render(messages=messages, add_generation_prompt=True, **self._special, **switches)

    def _try(self, content: Content) -> str:
        return self._try_turns([("user", content)])

    def _try_turns(self, turns: Sequence[tuple[str, Content]]) -> str:
        try:
            return self._render(turns, {})
        except (jinja2.TemplateError, TypeError):
            return ""


def _last_turn_end(text: str, last: Part) -> int:
    """Where the user's last text ends, so that a short question is not found again in the template's own words."""
    whole = last.text.strip() if isinstance(last, Text) else ""
    at = text.rfind(whole)
    return at + len(whole) if at >= 0 else len(text)


def _refuse(message: str) -> None:
    raise jinja2.TemplateError(message)


def _compile(source: str) -> jinja2.Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda pattern: datetime.datetime.now().strftime(pattern)
    # Transformers' `generation` blocks only mark text for training.
    source = re.sub(
        r"(\{%-?\s*)(end)?generation(\s*-?%\})", lambda m: m[1] + ("endif" if m[2] else "if true") + m[3], source
    )
    try:
        return environment.from_string(source)
    except jinja2.TemplateError as error:
        raise ModelError(f"The model's chat template cannot be read: {error}") from error
