"""Describes the members of a cast whose lines name a picture."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import InputError
from ..core.events import Result
from ..core.options import Sampling
from ..core.values import Job
from ..core.watcher import Watcher
from ..pipeline import Pipeline
from ..prompts.cast import Cast, Member
from ..prompts.presets import Preset
from ..prompts.prompt_syntax import split_sentences
from ..prompts.words import ARTICLES, keys_in
from .answering import Answering
from .asking import Done, run_the_rest
from .question import Lazy, Question
from .write.pictures import pictures_named_in, with_plain_names

_LOOKS = Preset(
    name="looks",
    instruction=(
        "Describe only the main person, animal, thing or place in this picture, in one sentence: what it is, its "
        "colours, and its hair and clothes if it has any. Leave out its pose and the background."
    ),
    output="paragraph",
)
_SAMPLING = Sampling(max_new_tokens=96, temperature=0)


def pictures_in(cast: Cast) -> dict[Member, list[int]]:
    """Finds the members whose descriptions begin with a picture's number, as in `Mara: picture 1, a red scarf`."""
    starts = {member: with_plain_names(member.description) for member in cast.members}
    return {member: pictures_named_in(text) for member, text in starts.items() if text.startswith("picture ")}


def described_from(
    pipeline: Pipeline, job: Job, cast: Cast, pictures: Sequence[Lazy], watcher: Watcher
) -> tuple[Cast, Result | None]:
    """Returns the described cast, and one of the model's answers for its metadata, unless no line names a picture."""
    wanted = pictures_in(cast)
    for member, numbers in wanted.items():
        if missing := [number for number in numbers if not 0 < number <= len(pictures)]:
            raise InputError(f"{member.name} is to be described from picture {missing[0]}, which is not connected.")
    numbers = sorted({number for own in wanted.values() for number in own})
    if unused := [number for number in range(1, len(pictures) + 1) if number not in numbers]:
        raise InputError(f"No line says who is in picture {unused[0]}. Add one, such as: Mara: picture {unused[0]}")
    answers: Done = {}
    tasks = {at: Answering(Question("", _SAMPLING, preset=_LOOKS, media=[pictures[at - 1]])).run() for at in numbers}
    for error in (run_the_rest(pipeline, job, tasks, watcher, answers) if tasks else {}).values():
        raise error
    described = tuple(_with_looks(member, answers) for member in wanted)
    return cast.overridden_by(Cast(described)), next(iter(answers.values()), None)


def _with_looks(member: Member, answers: Done) -> Member:
    description = with_plain_names(member.description)
    for number in sorted(answers, reverse=True):  # picture 10 before picture 1
        description = description.replace(f"picture {number}", _as_a_phrase(answers[number].response))
    return replace(member, description=description)


def _as_a_phrase(answer: str) -> str:
    sentence = " ".join(split_sentences(answer)[0].split()).rstrip(".")
    return sentence[0].lower() + sentence[1:] if ARTICLES.intersection(keys_in(sentence)[:1]) else sentence
