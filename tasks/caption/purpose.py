"""What a caption for a trainer must have and must lack: its trigger's place, the spoken words, the words to avoid."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...prompts.presets import Preset
from ...prompts.prompt_syntax import bare, split_sentences, split_tags
from ...writing import lexicon
from ...writing.quotes import likeness, quotes_in, with_exact_quotes, without_quotes
from .phrases import pattern_for

_BEINGS = (lexicon.PEOPLE - lexicon.BYSTANDERS - lexicon.PRONOUNS - {"people", "men", "women"}) | lexicon.CREATURES
_DESCRIBING = rf"(?!(?:{'|'.join(sorted(lexicon.SMALL_WORDS - {'and'}))}|an?|the)\b)[\w-]+,? "
_BEING = rf"(?:{'|'.join(sorted(_BEINGS))})"
_A_BEING = rf"\b(?:an?|the|this) (?:{_DESCRIBING}){{0,5}}?{_BEING}(?: {_BEING})*(?![\w-])"
_AS_GOOD_AS_WHOLE = 0.9


@dataclass(frozen=True)
class Purpose:
    preset: Preset
    name: str = ""  # the trigger, if it is to stand in the sentence
    avoid_words: Sequence[str] = ()
    speech: str = ""  # that is to be quoted

    def shaped(self, answer: str) -> str:
        """All that can be mended without the model."""
        if self.preset.output == "tags":
            kept = bare("".join(tag for tag in split_tags(answer) if not self.avoided_in(tag)))
            return kept or answer
        return self._with_its_name(answer) if self.name else answer

    def has_its_name(self, answer: str) -> bool:
        return bool(self.name and pattern_for(self.name).search(answer))

    def avoided_in(self, answer: str) -> list[str]:
        """As the answer spells them. What is said, or written on a sign, is not the caption's own wording."""
        own = without_quotes(answer)
        if self.name:
            own = pattern_for(self.name).sub(" ", own)
        patterns = (pattern_for(words, in_any_form=True) for words in (*self.avoid_words, *self.preset.avoid))
        return list(dict.fromkeys(found[0] for pattern in patterns for found in pattern.finditer(own)))

    def reminder(self, answer: str) -> str:
        """For another try. Empty if the answer is as it should be."""
        reminders = []
        if avoided := self.avoided_in(answer):
            reminders.append(f"leave out these words and what they describe: {', '.join(avoided)}.")
        if self.name and not self.has_its_name(answer) and self.preset.output != "tags":
            reminders.append(f"call {self._stand_in} {self.name}.")
        return " Also ".join(reminders)

    def with_speech(self, answer: str) -> str:
        """The model shows where the words go. Whatever it left out follows at the end."""
        if not self.speech:
            return answer
        is_in_one_quote = any(likeness(quote.words, self.speech) > _AS_GOOD_AS_WHOLE for quote in quotes_in(answer))
        wanted = [self.speech] if is_in_one_quote else split_sentences(self.speech)
        [answer] = with_exact_quotes([answer], wanted, may_be_translated=False)
        missing = [words for words in wanted if f'"{words}"' not in answer]
        if not missing:
            return answer
        stop = "" if re.search(r'[.!?。！？]["”]?$', answer) else "."
        words = self.speech if missing == wanted else " ".join(missing)
        return f'{answer}{stop} A voice says, "{words}"'

    @property
    def _stand_in(self) -> str:
        return self.preset.trigger_stands_for or "the subject"

    def _with_its_name(self, answer: str) -> str:
        """Once, and spelt as the trigger is."""
        name = pattern_for(self.name)
        if self.preset.trigger_replaces_the_subject:
            introduced = rf"{_A_BEING},? (?:named|called|known as) (?=[\"“']?{name.pattern})"
            answer = re.sub(introduced, "", answer, flags=re.IGNORECASE)
        answer = re.sub(rf"[\"“']({name.pattern})([,.]?)[\"”']", r"\1\2", answer, flags=re.IGNORECASE)
        first = name.search(answer) or self._subject_in(answer)
        if not first:
            return answer
        return answer[: first.start()] + self.name + name.sub(self._mentioned_again, answer[first.end() :])

    def _subject_in(self, answer: str) -> re.Match[str] | None:
        """Only a character can be found by its kind. Any noun might be an object's name."""
        if self.preset.trigger_replaces_the_subject:
            first_sentence = without_quotes(answer)[: len(split_sentences(answer)[0])]
            return re.search(rf"^(?:she|he)(?= )|{_A_BEING}", first_sentence, re.IGNORECASE)
        return pattern_for(self._stand_in).search(answer)

    def _mentioned_again(self, mention: re.Match[str]) -> str:
        before = mention.string[: mention.start()]
        words = self._stand_in
        if re.search(r"\b(?:an?|the|this|her|his|their|its) $", before, re.IGNORECASE):
            words = words.removeprefix("the ")
        return words[0].upper() + words[1:] if re.search(r"[.!?] $", before) else words
