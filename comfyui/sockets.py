"""What arrives on ComfyUI's sockets, to the pack's own values."""

import base64
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from comfy_api.latest import Input, InputImpl
from numpy.typing import NDArray
from PIL import Image as Pillow

from ..core.errors import InputError
from ..core.options import MediaOptions
from ..core.values import Image, Part
from ..core.watcher import Watcher
from ..media.audio import audio_from_array, audio_from_file
from ..media.documents import DocumentFile
from ..media.images import bounded, picture_from_array
from ..media.video import video_from_file, video_from_frames
from ..tasks.question import Lazy


def _array(tensor: torch.Tensor) -> NDArray[np.generic]:
    tensor = tensor.detach().cpu()
    return np.asarray(tensor if tensor.dtype == torch.uint8 else tensor.float())


def picture(tensor: torch.Tensor, number: int) -> Pillow.Image:
    return picture_from_array(_array(tensor), f"Image {number + 1}")


def as_batch(pictures: Sequence[Pillow.Image]) -> torch.Tensor:
    """An IMAGE, or from grey pictures a MASK."""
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
    return [
        video_from_frames(lambda index: _image(frames[index], options, index), len(frames), rate, options.video_frames)
    ]


def lazy_video(video: Input.Video, options: MediaOptions, watcher: Watcher) -> Lazy:
    @functools.cache
    def read() -> list[Part]:
        if isinstance(video, InputImpl.VideoFromComponents):  # its stream would have to be encoded first
            components = video.get_components()
            return frames_as_video(components.images, float(components.frame_rate), options)
        source = video.get_stream_source()
        trim = video.get_active_trim_window()
        crop = getattr(video, "_VideoFromFile__crop", None)  # Crop Video's, which has no getter
        file: Path | BinaryIO = Path(source) if isinstance(source, str | Path) else source
        name = file.name if isinstance(file, Path) else "The video"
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


def lazy_soundtrack(video: Input.Video, watcher: Watcher) -> Lazy:
    @functools.cache
    def read() -> Sequence[Part]:
        if isinstance(video, InputImpl.VideoFromComponents):
            audio = video.get_components().audio
            if not audio:
                raise InputError("The video has no sound.")
            return lazy_sounds(audio, watcher)[0]()
        source = video.get_stream_source()
        file: Path | BinaryIO = Path(source) if isinstance(source, str | Path) else source
        return audio_from_file(file, watcher, video.get_active_trim_window())

    return read


def lazy_sounds(audio: Input.Audio, watcher: Watcher) -> list[Lazy]:
    """One for each entry of the batch."""
    waveform = audio["waveform"].float()
    if not waveform.numel():
        raise InputError("The audio is empty.")
    entries = waveform if waveform.ndim == 3 else waveform.reshape(1, -1, waveform.shape[-1])
    return [
        functools.cache(functools.partial(audio_from_array, _array(entry), int(audio["sample_rate"]), watcher))
        for entry in entries
    ]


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
