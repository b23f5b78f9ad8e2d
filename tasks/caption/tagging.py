"""A tagger's part in a run: it writes the captions alone, or gives a language model each picture's {tags}."""

import contextlib
import functools
import io
from collections.abc import Sequence

from PIL import Image as Pillow

from ...core.errors import LLMError
from ...core.events import Progress, Result
from ...core.values import Image
from ...core.watcher import Watcher
from ...dataset.items import Item
from ...media.squares import SIDE, square_from_file, squared
from ...media.video import video_from_file
from ...pipeline import Pipeline
from ..asking import outcomes
from ..tagging.tagger import Tagger, prepared_ahead


def square_of(item: Item, watcher: Watcher) -> Image:
    """Returns an item's square for the tagger. A video gives a frame from its middle."""
    if not item.is_video:
        return square_from_file(item.path)
    frames = video_from_file(item.path, item.path.name, 3, 2 * SIDE, watcher).frames
    return squared(Pillow.open(io.BytesIO(frames[len(frames) // 2].png)))


def tags_for(pipeline: Pipeline, tagger: Tagger, items: Sequence[Item], watcher: Watcher) -> dict[Item, str | LLMError]:
    """Tags all items before any is captioned, so that the two models do not take turns in memory."""
    squares = prepared_ahead(functools.partial(square_of, item, Watcher(stopped=watcher.stopped)) for item in items)
    found: dict[Item, str | LLMError] = {}
    with contextlib.closing(outcomes(pipeline, tagger.job, map(tagger.tagging, squares), watcher, len(items))) as ended:
        for outcome in ended:
            found[items[outcome.item]] = outcome.response if isinstance(outcome, Result) else outcome.error()
            watcher.emit(Progress("survey", f"the tags of {len(found)} of {len(items)} files"))
    return found
