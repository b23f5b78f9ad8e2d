"""Media into a Transformers processor, without letting it scale up, tile or sample beyond what was asked."""

import contextlib
import io
import math
import wave
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow

from ...core.values import Audio, Image, LoadSpec, Media, Video
from .template import Prompt

if TYPE_CHECKING:
    from transformers import ProcessorMixin

_SOFT_TOKEN_STEPS = (70, 140, 280, 560, 1120)  # the only values that Gemma 4 takes
_FULL_SCALE = 32768  # the full scale of 16-bit samples


def count_frames_in_digits() -> None:
    """Let SmolVLM's processor load without num2words, which needs a package that has no wheel.

    The processor uses it only to spell out the number of a video's frames.
    """
    from transformers.models.smolvlm import processing_smolvlm

    processing_smolvlm.num2words = str


def pixels(image: Image) -> Pillow.Image:
    return Pillow.open(io.BytesIO(image.png)).convert("RGB")


def samples(audio: Audio) -> NDArray[np.float32]:
    with wave.open(io.BytesIO(audio.wav)) as file:
        frames = file.readframes(file.getnframes())
        return np.frombuffer(frames, "<i2").astype(np.float32) / np.float32(_FULL_SCALE)


def media_shape(media: Media) -> object:
    """Return the properties that decide how many tokens the media becomes."""
    if isinstance(media, Video):
        return media_shape(media.frames[0]), media.timestamps
    if isinstance(media, Image):
        return media.width, media.height, media.max_side
    return media.seconds


def side_limit(prompt: Prompt) -> int:
    images = [part for part in prompt.media if isinstance(part, Image)]
    return max((image.max_side or max(image.width, image.height) for image in images), default=0)


def _edge(size: object, name: str) -> int:
    """Read an edge of a processor's size, which is a dictionary or an object. A missing edge is 0."""
    edge = size.get(name) if isinstance(size, dict) else getattr(size, name, 0)
    return int(edge or 0)


@dataclass(frozen=True)
class MediaInputs:
    """Prepares media for a processor, which is told by its settings and not its name, so that relatives work too."""

    processor: "ProcessorMixin"
    spec: LoadSpec

    def warnings(self) -> tuple[str, ...]:
        images = getattr(self.processor, "image_processor", None)
        bounded = hasattr(images, "max_soft_tokens") or hasattr(images, "merge_size")
        if (self.spec.min_image_tokens or self.spec.max_image_tokens) and not bounded:
            return ("This model has no image-token bounds. Use max_image_side to limit its work.",)
        return ()

    def arguments(self, prompts: Sequence[Prompt]) -> dict[str, Any]:
        """Return the processor's arguments for prompts with the same kinds of media and the same `side_limit`."""
        arguments: dict[str, Any] = {"text": [prompt.text for prompt in prompts]}
        images = [[self.picture(part) for part in prompt.media if isinstance(part, Image)] for prompt in prompts]
        videos = [paired(part) for prompt in prompts for part in prompt.media if isinstance(part, Video)]
        if any(images):
            arguments |= {"images": images, "images_kwargs": self.image_options(side_limit(prompts[0]))}
        if videos:
            arguments["videos"] = [np.stack([np.asarray(pixels(frame)) for frame in video.frames]) for video in videos]
            arguments["videos_kwargs"] = {
                "do_sample_frames": False,
                "video_metadata": [timing(video) for video in videos],
            }
        if sounds := [samples(part) for prompt in prompts for part in prompt.media if isinstance(part, Audio)]:
            arguments["audio"] = sounds
        return arguments

    def image_options(self, side: int) -> dict[str, object]:
        images = self.processor.image_processor
        if tile := self._tile():
            return self.tile_options(side, tile)
        if hasattr(images, "max_soft_tokens"):
            return {"max_soft_tokens": self._soft_tokens(side)}
        size = getattr(images, "size", None)
        if getattr(images, "min_pixels", None) and getattr(images, "max_pixels", None):
            size = {"shortest_edge": images.min_pixels, "longest_edge": images.max_pixels}
        if hasattr(images, "merge_size") and _edge(size, "shortest_edge"):
            return {"size": self._area_bounds(side, size)}
        if hasattr(images, "max_patches") and _edge(size, "height"):
            fitting = (side // _edge(size, "height")) ** 2
            return {"max_patches": max(1, min(images.max_patches, fitting))}
        return {}

    def _soft_tokens(self, side: int) -> int:
        """The highest step that the side and the upper bound allow, unless the lower bound needs a higher one."""
        images = self.processor.image_processor
        least = self.spec.min_image_tokens
        most = self.spec.max_image_tokens or max(images.max_soft_tokens, least)
        allowed = side**2 // (images.patch_size * images.pooling_kernel_size) ** 2
        wanted = min(allowed, most)
        highest = max((step for step in _SOFT_TOKEN_STEPS if step <= wanted), default=_SOFT_TOKEN_STEPS[0])
        needed = min((step for step in _SOFT_TOKEN_STEPS if step >= least), default=highest)
        return max(highest, needed)

    def _area_bounds(self, side: int, size: object) -> dict[str, int]:
        """Return the size for a processor that merges patches. Its two "edges" are areas, in pixels."""
        images = self.processor.image_processor
        token_area = (images.patch_size * images.merge_size) ** 2
        smallest = self.spec.min_image_tokens * token_area
        largest = self.spec.max_image_tokens * token_area
        if not largest:
            largest = max(_edge(size, "longest_edge"), smallest)
        if not smallest:
            smallest = min(_edge(size, "shortest_edge"), side**2 // 16, largest)
        return {"shortest_edge": smallest, "longest_edge": largest}

    def tile_options(self, side: int, tile: int) -> dict[str, object]:
        return {"do_resize": False}

    @contextlib.contextmanager
    def settings(self, options: Mapping[str, Any]) -> Iterator[None]:
        """Apply `image_options` as the processor's own settings, since MLX-VLM's processors drop such arguments."""
        images = getattr(self.processor, "image_processor", None)
        size = options.get("size", {})
        areas = {"min_pixels": size["shortest_edge"], "max_pixels": size["longest_edge"]} if size else {}
        with contextlib.ExitStack() as restore:
            for name, value in {**options, **areas}.items():
                if hasattr(images, name) and not isinstance(getattr(type(images), name, None), property):
                    restore.callback(setattr, images, name, getattr(images, name))
                    setattr(images, name, value)
            yield

    def _tile(self) -> int:
        """The side of a tile, or 0 if the processor does not split images."""
        images = self.processor.image_processor
        splits = getattr(images, "do_image_splitting", False)
        return _edge(getattr(images, "max_image_size", None), "longest_edge") if splits else 0

    def picture(self, image: Image) -> Pillow.Image:
        picture = pixels(image)
        if tile := self._tile():  # the processor will stretch the picture to whole tiles
            tiles = min(math.ceil(max(picture.size) / tile), image.max_side // tile)
            side = min(max(tiles, 1) * tile, _edge(self.processor.image_processor.size, "longest_edge"))
            picture.thumbnail((side, side), Pillow.Resampling.LANCZOS)
        return picture


def paired(video: Video) -> Video:
    """Double a lone frame, since video encoders take frames two at a time."""
    if len(video.frames) > 1:
        return video
    return Video(video.frames * 2, video.timestamps * 2, video.seconds)


def timing(video: Video) -> dict[str, object]:
    # Processors work times out as index / rate, so milliseconds as indices carry any timestamps exactly.
    indices = [round(seconds * 1000) for seconds in video.timestamps]
    total = max(round(video.seconds * 1000), indices[-1] + 1)
    return {"fps": 1000, "frames_indices": indices, "total_num_frames": total, "duration": video.seconds}
