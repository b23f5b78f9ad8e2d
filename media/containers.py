"""Opening a video or a sound file, and its clock."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import av
from packaging.version import Version

from ..core import limits
from ..core.errors import InputError
from .files import require_file

Trim = tuple[float, float]  # ComfyUI's trim: a start on the file's own clock, and a duration, where 0 is to the end
# Playlists and scripts are left out: they would make FFmpeg open other files and URLs.
_CONTAINERS = "mov,matroska,avi,asf,flv,mpeg,mpegts,ogg,gif,apng,mxf,wav,w64,mp3,flac,aac,aiff,caf,ac3,amr"
# Before version 19, PyAV refuses a file whose title is not UTF-8. Since then it has no such option.
_ANY_TITLE: dict[str, Any] = {"metadata_errors": "replace"} if Version(av.__version__).major < 19 else {}


@contextlib.contextmanager
def open_media(source: Path | BinaryIO, name: str) -> Iterator["av.container.InputContainer"]:
    with contextlib.ExitStack() as cleanup:
        try:
            if isinstance(source, Path):
                require_file(source)
                source = cleanup.enter_context(source.open("rb"))
            source.seek(0)
            yield cleanup.enter_context(av.open(source, "r", options={"format_whitelist": _CONTAINERS}, **_ANY_TITLE))
        except (av.FFmpegError, OSError) as error:
            raise InputError(
                f"{name} is damaged, or is not video or audio that can be read ({error.strerror})."
            ) from error


def video_stream(container: "av.container.InputContainer", name: str) -> "av.VideoStream":
    for stream in _moving_pictures(container):
        if stream.codec_context.width * stream.codec_context.height > limits.IMAGE_PIXELS:
            raise InputError(f"{name} has frames over the limit of {limits.IMAGE_PIXELS // 10**6} megapixels.")
        return stream
    raise InputError(f"{name} has no video frames.")


def _moving_pictures(container: "av.container.InputContainer") -> list["av.VideoStream"]:
    is_a_cover = av.stream.Disposition.attached_pic
    return [stream for stream in container.streams.video if not stream.disposition & is_a_cover]


def origin_of(container: "av.container.InputContainer") -> float:
    """Returns the file's clock at its first frame. A camcorder's clock does not start at 0."""
    for stream in (*_moving_pictures(container), *container.streams.audio):
        return float((stream.start_time or 0) * (stream.time_base or 0))
    return 0.0


def start_of(trim: Trim, container: "av.container.InputContainer") -> float:
    """Returns the trim's start, counted from the first frame."""
    return max(trim[0] - origin_of(container), 0) if trim[0] else 0.0
