"""The task of writing one caption."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace

from ...core.errors import AnswerError
from ...core.events import Result
from ...core.values import Chat
from ...core.watcher import Watcher
from ..answering import Answering
from ..asking import Steps
from ..question import Question
from ..retries import reminded
from ..write.instructions import as_plain_preset
from ..write.writing import Writing
from .purpose import Purpose
from .spoken import with_speech_as_heard

UNHEARD = "unheard"  # key of the result's metadata: the speech that a caption quotes and its clip lacks


class _AnsweringForATrainer(Answering):
    """Answering for a caption.

    It is checked whatever the preset, and escapes no brackets, which a trainer reads as they are.
    """

    @property
    def is_checked(self) -> bool:
        return True

    def restored(self, text: str) -> str:
        return self.protected.restored(text)


@dataclass(frozen=True)
class Captioning:
    writer: Answering | Writing
    request: Chat
    purpose: Purpose
    words_of: Callable[[Result], str]

    @classmethod
    def of(
        cls, question: Question, purpose: Purpose, words_of: Callable[[Result], str], watcher: Watcher
    ) -> "Captioning":
        """Reads the picture at once, so that a bad file fails by itself and not in the middle of the run."""
        writer: Answering | Writing = Writing.of_preset(question, watcher)
        if question.schema or not question.preset.modes:
            writer = _AnsweringForATrainer(replace(question, preset=as_plain_preset(question.preset)), watcher)
        return cls(writer, writer.request(), purpose, words_of)

    def run(self) -> Steps[Result]:
        """Reminds the model once of what a caption lacks. Review flags what the second answer still gets wrong."""
        result, reminder = yield from self._tried(self.request)
        if reminder:
            with contextlib.suppress(AnswerError):
                result, _ = yield from self._tried(reminded(self.request, reminder))
        return result

    def _tried(self, request: Chat) -> Steps[tuple[Result, str]]:
        result = yield from self.writer.answer_to(request)
        words = self.words_of(result)
        reminders = self.purpose.reminders(words)
        if self.purpose.speech is not None and words:
            words, unheard = yield from with_speech_as_heard(words, self.purpose.speech)
            result = replace(result.with_response(words), metadata={**result.metadata, UNHEARD: bool(unheard)})
            reminders += [f'nobody says "{quote}".' for quote in unheard]
        return result, " Also ".join(reminders)
