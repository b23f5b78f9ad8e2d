"""LLM Locate's work: a description to boxes, in each picture's own pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from PIL import Image as Pillow

from ..core.errors import ContextError, InputError, UnsupportedError
from ..core.events import Result
from ..core.options import ModelOptions, Sampling
from ..core.settings import load_settings
from ..core.values import Chat, Job
from ..core.watcher import Watcher
from ..llm_inputs import build_chat
from ..media.framing import Box, Framing
from ..pipeline import Pipeline
from ..prompts import box_forms
from ..prompts.box_forms import CONVENTIONS, MOST_BOXES, TOKENS_FOR_A_BOX, Convention, Family
from .asking import Done, Steps, results

_SAMPLING = Sampling(max_new_tokens=MOST_BOXES * TOKENS_FOR_A_BOX, temperature=0)
_SAFE_TOKENS = (16, 1280)  # between these, no engine's default resizes an image again
_BLANK = "target is blank. Write what to find, such as: the red cup."
_TOO_LARGE = (
    "The image and its boxes do not fit the model's context. Lower max_image_side, raise context_length on LLM Model "
    "Options, or choose another model."
)


@dataclass(frozen=True)
class Search:
    target: str
    picture: Callable[[], Pillow.Image]


@dataclass(frozen=True)
class Found:
    boxes: Sequence[Box]
    result: Result  # its response says what was found, in words


def locate(
    pipeline: Pipeline,
    job: Job,
    searches: Sequence[Search],
    *,
    convention: str,
    max_side: int,
    watcher: Watcher,
    done: Done | None = None,
) -> list[Found]:
    targets = [" ".join(search.target.split()) for search in searches]
    if not any(targets):
        raise InputError(_BLANK)
    family = _family(pipeline, job, watcher)
    if family is box_forms.UNKNOWN and convention == "auto":
        raise UnsupportedError(
            f"{job.model} is not known to locate things, and would make its boxes up. Choose Qwen3.5 or Gemma 4. "
            "If you know that it can, set convention."
        )
    form = CONVENTIONS[family.convention if convention == "auto" else convention]
    tokens = _token_bounds(job.options) if form.in_pixels and family is not box_forms.UNKNOWN else None
    framings: dict[int, Framing] = {}

    def framed(at: int) -> tuple[Pillow.Image, Framing]:
        picture = searches[at].picture()
        framings[at] = Framing.of(picture.size, max_side, family.patch, tokens)
        return picture, framings[at]

    def chat(at: int) -> Chat:
        picture, framing = framed(at)
        image = framing.image(picture, max_side)
        asked = build_chat(form.instruction(targets[at]), _SAMPLING, media=[image], schema=form.schema(framing.sent))
        return replace(asked, may_shrink=False)

    def searching(at: int) -> Steps[Result]:
        if not targets[at]:
            raise InputError(_BLANK)
        try:
            result = yield chat(at)
        except ContextError as error:
            raise ContextError(_TOO_LARGE, error.needed) from error
        _found(result, form, framings[at], targets[at])  # raises where the boxes cannot be read
        return result

    try:
        found = results(pipeline, job, list(map(searching, range(len(searches)))), watcher, done=done)
    except ContextError as error:  # also before any model is loaded
        raise ContextError(_TOO_LARGE, error.needed) from error
    return [
        Found((), result) if result.error else _found(result, form, framings.get(at) or framed(at)[1], targets[at])
        for at, result in enumerate(found)
    ]


def _family(pipeline: Pipeline, job: Job, watcher: Watcher) -> Family:
    settings = load_settings()
    if architecture := pipeline.target_for(job, settings).architecture(job, settings, watcher):
        return box_forms.family_of_architecture(architecture, job.model)
    return box_forms.family_of_name(job.model.partition("/")[2])


def _token_bounds(options: ModelOptions) -> tuple[int, int]:
    """Picks token bounds within which no engine resizes an image, since a model's pixels are those of what it got."""
    least = options.min_image_tokens
    most = options.max_image_tokens
    return least or min(_SAFE_TOKENS[0], most or _SAFE_TOKENS[0]), most or max(_SAFE_TOKENS[1], 2 * least)


def _found(result: Result, form: Convention, framing: Framing, target: str) -> Found:
    written = form.read(result.response, framing.sent)
    placed = (framing.box(corners, " ".join(label.split()) or target) for label, corners in written)
    boxes = list(dict.fromkeys(filter(None, placed)))  # a model that loops repeats a box
    note = f"Found {len(boxes)}: {', '.join(box.label for box in boxes)}."
    if not boxes:
        note = f'Nothing was found for "{target}", so the mask is empty.'
    elif len(boxes) >= MOST_BOXES:
        note += " That is the limit, so there may be more."
    return Found(boxes, result.with_response(note))
