"""The task of taking a word out of captions' sentences, or renaming it. Nothing is saved until the user has seen it."""

from collections.abc import Iterable
from dataclasses import dataclass

from ...core.events import Result
from ...core.options import Sampling
from ...core.values import Job
from ...core.watcher import Watcher
from ...dataset.phrases import pattern_for
from ...pipeline import Pipeline
from ...prompts.markers import unwrapped
from ...prompts.quotes import quoted_in
from ...prompts.words import SMALL_WORDS, keys_in, stems_in
from ..asking import Steps, outcomes
from ..question import side_request
from .terms import renamed_by_code, sentences_with, uses_of

_NOTHING_LEFT = "DELETE"
_MOST_WORDS_THAT_GO_WITH_IT = 3  # as "wrapped" and "neck" do with a scarf
_SPARE_TOKENS = 24
_RULES = (
    "You edit one sentence of a caption. Remove or rename what you are told to, and mend the grammar around it. Keep "
    f"every other word, and every name as it is spelt. If nothing else is said in the sentence, answer {_NOTHING_LEFT}."
)
_EXAMPLES = (
    ("Sentence: zq9 with a green cap leans on a gate.\nRemove: green cap", "zq9 leans on a gate."),
    ("Sentence: He is wearing a green cap.\nRemove: green cap", _NOTHING_LEFT),
    (
        "Sentence: Her green cap and white boots are wet, and she smiles.\nRemove: green cap",
        "Her white boots are wet, and she smiles.",
    ),
    ("Sentence: zq9 wears a green cap and holds a rake.\nRemove: green cap", "zq9 holds a rake."),
    ("Sentence: A stool stands by an old door.\nRename: stool, to: ottoman", "An ottoman stands by an old door."),
)


@dataclass(frozen=True)
class Rewording:
    old: str
    new: str  # the new word, or blank to remove the old
    trigger: str = ""

    def proposed(
        self, pipeline: Pipeline, job: Job, captions: Iterable[str], watcher: Watcher
    ) -> dict[str, str | None]:
        """Maps each sentence that has the word to its new form, or to None if it could not be mended."""
        found = dict.fromkeys(sentence for caption in captions for sentence in sentences_with(caption, self.old))
        proposals = {sentence: renamed_by_code(sentence, self.old, self.new) for sentence in found}
        due = [sentence for sentence, proposal in proposals.items() if proposal is None]
        for outcome in outcomes(pipeline, job, map(self._asked, due), watcher, len(due)):
            if isinstance(outcome, Result):
                proposals[due[outcome.item]] = self.accepted(due[outcome.item], outcome.response)
        return proposals

    def _asked(self, sentence: str) -> Steps[Result]:
        order = f"Rename: {self.old}, to: {self.new}" if self.new else f"Remove: {self.old}"
        sampling = Sampling(max_new_tokens=len(sentence + self.new) + _SPARE_TOKENS, temperature=0)
        return (yield side_request(_RULES, _EXAMPLES, f"Sentence: {sentence}\n{order}", sampling))

    def accepted(self, sentence: str, answer: str) -> str | None:
        """Gives the model's sentence if it has made this change and no other."""
        answer = unwrapped(answer).removeprefix("Sentence:").strip()
        answer = "" if keys_in(answer) == (_NOTHING_LEFT.lower(),) else answer
        before = set(stems_in(sentence))
        after = set(stems_in(answer))
        lost = before - after - set(stems_in(self.old))
        triggers = [tag.strip() for tag in self.trigger.split(",") if tag.strip()]
        ending = keys_in(answer)[-1:]
        checks = (
            after <= before | set(stems_in(self.new)),
            len(lost) <= (0 if self.new else _MOST_WORDS_THAT_GO_WITH_IT),
            bool(pattern_for(self.new).search(answer)) if self.new else True,
            not uses_of(pattern_for(self.new).sub("", answer) if self.new else answer, self.old),
            quoted_in(answer) == quoted_in(sentence) and "\n" not in answer,
            all(tag in answer for tag in triggers if tag in sentence and not uses_of(tag, self.old)),
            ending == keys_in(sentence)[-1:] or SMALL_WORDS.isdisjoint(ending),  # "She is." has broken off
        )
        return answer if all(checks) else None
