"""One idea as the user gave it, with all that is connected to it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...core.errors import InputError
from ...core.options import PromptOptions
from ...prompts.cast import Cast
from ...prompts.guides import Role
from ...prompts.presets import Preset
from ..question import Lazy, Question
from ..speech.hearing import MediaWithSound
from .brief import Brief, Footage, mode_for
from .dialogue import Reading
from .idea import Idea
from .pictures import require_named_pictures
from .rewriters import instructed


@dataclass(frozen=True)
class Staging:
    """What a story has settled for one of its shots."""

    place: str = ""
    opens_on: str = ""  # words that stand in for a first frame which is not rendered yet
    present: tuple[str, ...] = ()
    readings: tuple[Reading, ...] = ()
    is_a_shot: bool = False


@dataclass(frozen=True)
class Order:
    question: Question  # has the idea, the sampling and the words to keep
    guide: Preset
    options: PromptOptions = PromptOptions()
    first_frame: Lazy | None = None
    last_frame: Lazy | None = None
    references: Sequence[Lazy] = ()
    cast: Cast = Cast()
    video: MediaWithSound | None = None
    audio: MediaWithSound | None = None
    footage: Footage = Footage()  # what was made of those two
    staging: Staging = Staging()

    @property
    def pictures(self) -> list[Lazy]:
        """Lists the frames last, so that a reference keeps the number of its socket."""
        return [picture for picture in (*self.references, self.first_frame, self.last_frame) if picture]

    @property
    def has_footage(self) -> bool:
        return bool(self.video or self.audio)

    def brief(self) -> Brief:
        """Raises if the generator cannot be given what is connected."""
        self.question.require_no_fault()
        count = len(self.pictures)
        opens_on = self.staging.opens_on if not count and "first-frame" in self.guide.modes else ""
        frames: dict[Role, object] = {"first-frame": self.first_frame or opens_on, "last-frame": self.last_frame}
        frame_roles = tuple(role for role, frame in frames.items() if frame)
        guide = instructed(self.guide, self.options.instructions)
        brief = Brief(
            guide,
            mode_for(guide, frame_roles, references=len(self.references), footage=self.footage),
            freedom=self.options.freedom,
            seconds=self.footage.seconds or self.options.seconds,
            pictures=(opens_on,) if opens_on else (),
            frames=frame_roles,
            take="" if frame_roles else self.staging.place,
            cast=self.cast,
            present=self.staging.present,
            is_a_shot=self.staging.is_a_shot,
            footage=self.footage,
        )
        if count > brief.mode.most_pictures:
            raise InputError(f"{self.guide.title} takes at most {brief.mode.most_pictures} pictures, not {count}.")
        if not (count or self.has_footage or self.question.prompt.strip()):
            raise InputError("The idea is blank. Write one, or connect a picture.")
        if self.audio and not self.guide.is_video:
            raise InputError(f"{self.guide.title} makes no video, so it takes no audio. Disconnect that.")
        Idea.of(self.question.prompt, brief)
        require_named_pictures(self.question.prompt, count)
        return brief
