"""What arrives on ComfyUI's sockets, to the pack's own values."""

import base64
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
import torch
from comfy_api.latest import Input, InputImpl
from numpy.typing import NDArray
from PIL import Image as Pillow

from ..core.errors import InputError
from ..core.options import MediaOptions
from ..core.values import Image, Part
from ..core.watcher import Watcher
from ..media.cuts import TimedFrame, cuts_in
from ..media.documents import DocumentFile
from ..media.images import bounded, picture_from_array
from ..media.video import video_from_file, video_from_frames
from ..tasks.question import Lazy

_CUT_FINDING_SIZE = (256, 256)


def as_array(tensor: torch.Tensor) -> NDArray[np.generic]:
    tensor = tensor.detach().cpu()
    return np.asarray(tensor if tensor.dtype == torch.uint8 else tensor.float())


def picture(tensor: torch.Tensor, number: int) -> Pillow.Image:
    return picture_from_array(as_array(tensor), f"Image {number + 1}")


def as_batch(pictures: Sequence[Pillow.Image]) -> torch.Tensor:
    """Stacks pictures into an IMAGE, or grey ones into a MASK."""
    return torch.from_numpy(np.stack([np.asarray(entry) for entry in pictures])).float().div_(255)


def _image(tensor: torch.Tensor, options: MediaOptions, number: int) -> Image:
    return bounded(picture(tensor, number), options.max_image_side)


def require_images(images: Sequence[torch.Tensor]) -> None:
    if not images:
        raise InputError("No image arrived at images. Check the node that it comes from.")


def single_images(batches: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    images: list[torch.Tensor] = []
    for batch in batches:
        if not isinstance(batch, torch.Tensor) or batch.ndim < 2 or not batch.numel():
            raise InputError("images is empty, or is not an image.")
        unbatched = batch.ndim == 2 or (batch.ndim == 3 and batch.shape[-1] <= 4)  # any other 3 axes are masks
        images += [batch] if unbatched else list(batch.flatten(0, -4) if batch.ndim > 4 else batch)
    return images


def lazy_images(images: Sequence[torch.Tensor], options: MediaOptions) -> list[Lazy]:
    def read(number: int) -> list[Part]:
        return [_image(images[number], options, number)]

    return [functools.partial(read, number) for number in range(len(images))]


def frames_as_video(frames: Sequence[torch.Tensor], rate: float, options: MediaOptions) -> list[Part]:
    def frame(index: int) -> Image:
        return _image(frames[index], options, index)

    return [video_from_frames(frame, len(frames), rate, options.video_frames, cuts_in(timed_frames(frames, rate)))]


def timed_frames(frames: Sequence[torch.Tensor], rate: float) -> Iterator[TimedFrame]:
    """Yields small frames with their times, for finding cuts."""
    for number, frame in enumerate(frames):
        small = picture(frame, number).convert("RGB")
        small.thumbnail(_CUT_FINDING_SIZE)
        yield TimedFrame(number / rate, av.VideoFrame.from_ndarray(np.asarray(small), "rgb24"))


def lazy_video(video: Input.Video, options: MediaOptions, watcher: Watcher) -> Lazy:
    @functools.cache
    def read() -> list[Part]:
        if isinstance(video, InputImpl.VideoFromComponents):  # its stream would have to be encoded first
            components = video.get_components()
            return frames_as_video(components.images, float(components.frame_rate), options)
        file, name = file_of(video)
        trim = video.get_active_trim_window()
        crop = getattr(video, "_VideoFromFile__crop", None)  # Crop Video's, which has no getter
        return [
            video_from_file(
                source=file,
                name=name,
                count=options.video_frames,
                max_side=options.max_image_side,
                watcher=watcher,
                trim=trim,
                crop=crop,
            )
        ]

    return read


def file_of(video: Input.Video) -> tuple[Path | BinaryIO, str]:
    """Returns a video's file or stream, and its name."""
    source = video.get_stream_source()
    return (Path(source), Path(source).name) if isinstance(source, str | Path) else (source, "The video")


class SocketFile:
    """A document on an OPENAI_INPUT_FILES socket. It has the fields of core's own, so the nodes can be chained."""

    type = "input_file"

    def __init__(self, document: DocumentFile) -> None:
        self.document = document
        self.filename = document.name

    @property
    def file_data(self) -> str:
        return f"data:application/octet-stream;base64,{base64.b64encode(self.document.data).decode()}"


def document_file(entry: object) -> DocumentFile:
    if isinstance(entry, SocketFile):
        return entry.document
    name, uri = (
        entry.get(key) if isinstance(entry, dict) else getattr(entry, key, None) for key in ("filename", "file_data")
    )
    if not isinstance(uri, str):
        raise InputError(f"{name or 'A file'} came without its content. Load it with LLM Load Files.")
    try:
        return DocumentFile(str(name or "document"), base64.b64decode(uri.rpartition(",")[2], validate=True))
    except ValueError as error:
        raise InputError(f"{name} came with damaged content. Load it with LLM Load Files.") from error
