"""What a caption for a trainer must have and must lack: its trigger's place, the spoken words, the words to avoid."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...dataset.phrases import pattern_for
from ...prompts.presets import Preset
from ...prompts.prompt_syntax import bare, split_tags
from ...prompts.quotes import likeness, without_quotes

_ONLY_THE_SPEECH = 0.8  # the likeness to the speech above which a caption says nothing else


@dataclass(frozen=True)
class Purpose:
    preset: Preset
    name: str = ""  # the trigger, if it is to stand in the sentence
    avoid_words: Sequence[str] = ()
    speech: str | None = None  # all that is said, if the caption is to quote it
    trigger: str = ""  # the whole trigger, wherever it stands

    def shaped(self, answer: str) -> str:
        """Mends all that can be mended in an answer without the model."""
        if self.preset.output == "tags":
            return self.without_avoided_tags(answer) or answer
        return self._with_its_name(answer) if self.name else answer

    def without_avoided_tags(self, tags: str) -> str:
        return bare("".join(tag for tag in split_tags(tags) if not self.avoided_in(tag)))

    def has_its_name(self, answer: str) -> bool:
        return bool(self.name and self._mentions.search(answer))

    def avoided_in(self, answer: str) -> list[str]:
        """Lists the words to avoid that the answer has, as it spells them.

        What is said, or written on a sign, is not the caption's own wording.
        """
        own = without_quotes(answer)
        for tag in filter(None, map(bare, (self.name, *split_tags(self.trigger)))):
            own = pattern_for(tag).sub(" ", own)
        patterns = (pattern_for(words, in_any_form=True) for words in (*self.avoid_words, *self.preset.avoid) if words)
        return list(dict.fromkeys(found[0] for pattern in patterns for found in pattern.finditer(own)))

    def reminders(self, answer: str) -> list[str]:
        """Says what a second try is to do better."""
        reminders = []
        if avoided := self.avoided_in(answer):
            reminders.append(f"leave out these words and what they describe: {', '.join(avoided)}.")
        if self.name and not self.has_its_name(answer) and self.preset.output != "tags":
            reminders.append(f"call {self._stand_in} {self.name}.")
        if self.speech and likeness(answer, self.speech) > _ONLY_THE_SPEECH:
            reminders.append("describe what is seen, and not only what is said.")
        return reminders

    @property
    def _mentions(self) -> re.Pattern[str]:
        """A pattern for the name. For a character called Rose, "a rose" does not match."""
        anyhow = pattern_for(self.name).pattern
        if not self.name[0].isupper():
            return pattern_for(self.name)
        return re.compile(rf"(?-i:{anyhow})|(?<!\ba )(?<!\ban )(?<!\bthe ){anyhow}", re.IGNORECASE)

    @property
    def _stand_in(self) -> str:
        return self.preset.trigger_stands_for or "the subject"

    def _with_its_name(self, answer: str) -> str:
        """Spells the name as the trigger is, once. Where the model did not use it, the trigger later goes in front."""
        name = self._mentions
        answer = re.sub(rf"[\"“']({name.pattern})([,.]?)[\"”']", r"\1\2", answer, flags=re.IGNORECASE)
        first = name.search(answer)
        if not first:
            return answer
        return answer[: first.start()] + self.name + name.sub(self._mentioned_again, answer[first.end() :])

    def _mentioned_again(self, mention: re.Match[str]) -> str:
        before = mention.string[: mention.start()]
        words = self._stand_in
        if re.search(r"\b(?:an?|the|this|her|his|their|its) $", before, re.IGNORECASE):
            words = words.removeprefix("the ")
        return words[0].upper() + words[1:] if re.search(r"[.!?] $", before) else words
