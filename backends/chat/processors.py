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

_SOFT_TOKEN_STEPS = (70, 140, 280, 560, 1120)  # all that Gemma 4 takes


def pixels(image: Image) -> Pillow.Image:
    return Pillow.open(io.BytesIO(image.png)).convert("RGB")


def samples(audio: Audio) -> NDArray[np.float32]:
    with wave.open(io.BytesIO(audio.wav)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float32) / np.float32(32768)


def media_shape(media: Media) -> object:
    """All that decides how many tokens it becomes."""
    if isinstance(media, Video):
        return media_shape(media.frames[0]), media.timestamps
    return (media.width, media.height, media.max_side) if isinstance(media, Image) else media.seconds


def side_limit(prompt: Prompt) -> int:
    images = [part for part in prompt.media if isinstance(part, Image)]
    return max((image.max_side or max(image.width, image.height) for image in images), default=0)


def _edge(size: object, name: str) -> int:
    return int((size.get(name) if isinstance(size, dict) else getattr(size, name, 0)) or 0)


@dataclass(frozen=True)
class MediaInputs:
    """Processors are told apart by their settings rather than their names, so that relatives work too."""

    processor: "ProcessorMixin"
    spec: LoadSpec

    def warnings(self) -> tuple[str, ...]:
        images = getattr(self.processor, "image_processor", None)
        bounded = hasattr(images, "max_soft_tokens") or hasattr(images, "merge_size")
        if (self.spec.min_image_tokens or self.spec.max_image_tokens) and not bounded:
            return ("This model has no image-token bounds. Use max_image_side to limit its work.",)
        return ()

    def arguments(self, prompts: Sequence[Prompt]) -> dict[str, Any]:
        """For prompts that have the same kinds of media and the same `side_limit`."""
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
        least = self.spec.min_image_tokens
        most = self.spec.max_image_tokens
        if tile := self._tile():
            return self.tile_options(side, tile)
        if hasattr(images, "max_soft_tokens"):
            allowed = side**2 // (images.patch_size * images.pooling_kernel_size) ** 2
            wanted = min(allowed, most or max(images.max_soft_tokens, least))
            steps = [step for step in _SOFT_TOKEN_STEPS if step <= wanted] or [_SOFT_TOKEN_STEPS[0]]
            return {"max_soft_tokens": max(steps[-1], next((s for s in _SOFT_TOKEN_STEPS if s >= least), steps[-1]))}
        size = getattr(images, "size", None)
        if getattr(images, "min_pixels", None) and getattr(images, "max_pixels", None):
            size = {"shortest_edge": images.min_pixels, "longest_edge": images.max_pixels}
        if hasattr(images, "merge_size") and _edge(size, "shortest_edge"):  # these two edges are areas
            token = (images.patch_size * images.merge_size) ** 2
            largest = most * token or max(_edge(size, "longest_edge"), least * token)
            smallest = least * token or min(_edge(size, "shortest_edge"), side**2 // 16, largest)
            return {"size": {"shortest_edge": smallest, "longest_edge": largest}}
        if hasattr(images, "max_patches") and _edge(size, "height"):
            return {"max_patches": max(1, min(images.max_patches, (side // _edge(size, "height")) ** 2))}
        return {}

    def tile_options(self, side: int, tile: int) -> dict[str, object]:
        return {"do_resize": False}

    @contextlib.contextmanager
    def settings(self, options: Mapping[str, Any]) -> Iterator[None]:
        """`image_options` as the processor's own settings, for MLX-VLM's processors, which drop such arguments."""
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
        images = self.processor.image_processor
        splits = getattr(images, "do_image_splitting", False)
        return _edge(getattr(images, "max_image_size", None), "longest_edge") if splits else 0

    def picture(self, image: Image) -> Pillow.Image:
        picture = pixels(image)
        if tile := self._tile():  # it will be stretched to whole tiles
            tiles = min(math.ceil(max(picture.size) / tile), image.max_side // tile)
            side = min(max(tiles, 1) * tile, _edge(self.processor.image_processor.size, "longest_edge"))
            picture.thumbnail((side, side), Pillow.Resampling.LANCZOS)
        return picture


def paired(video: Video) -> Video:
    """Video encoders take frames two at a time."""
    return video if len(video.frames) > 1 else Video(video.frames * 2, video.timestamps * 2, video.seconds)


def timing(video: Video) -> dict[str, object]:
    # Processors work times out as index / rate, so milliseconds as indices carry any timestamps exactly.
    indices = [round(seconds * 1000) for seconds in video.timestamps]
    total = max(round(video.seconds * 1000), indices[-1] + 1)
    return {"fps": 1000, "frames_indices": indices, "total_num_frames": total, "duration": video.seconds}
