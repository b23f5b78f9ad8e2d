"""Any picture, from a tensor or a file, to a bounded RGB image."""

import contextlib
import io
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageCms, ImageOps

from ..core import limits
from ..core.errors import InputError
from ..core.values import Image
from .avif import cropped_as_stored
from .files import read_file
from .levels import bytes_of, eight_bit, with_low_bits

IMAGE_SUFFIXES = frozenset(
    {".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".tif", ".tiff", ".gif", ".bmp", ".avif"}
    | {".heic", ".heif", ".hif"}
)
BACKGROUND = (255, 255, 255)
_DARK = (48, 48, 48)
_NEARLY_WHITE = 230
_MOST_CHANNELS = 8
_OPAQUE_SHARE = 0.98  # with less of it opaque, a picture is a cut-out
_WHITE_SHARE = 0.9
MIN_SIDE = 32
MAX_ASPECT = 16
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF", "HEIF")
_ANIMATED_FORMATS = ("PNG", "WEBP", "GIF", "AVIF")  # the further frames of a JPEG or a TIFF are previews or pages


Size = tuple[int, int]


@dataclass(frozen=True)
class Placement:
    """Where a picture goes on the canvas that a model gets."""

    size: Size
    canvas: Size

    @classmethod
    def of(cls, source: Size, max_side: int) -> "Placement":
        """Places a picture reduced, and padded to a shape that every processor takes."""
        longest = max(source)
        scale = min(max_side / longest, 1.0)
        if longest < MIN_SIDE:
            scale = MIN_SIDE / longest
        size = (max(round(source[0] * scale), 1), max(round(source[1] * scale), 1))
        least = max(MIN_SIDE, math.ceil(max(size) / MAX_ASPECT))
        return cls(size, canvas=(max(size[0], least), max(size[1], least)))

    @property
    def corner(self) -> tuple[int, int]:
        left = (self.canvas[0] - self.size[0]) // 2
        top = (self.canvas[1] - self.size[1]) // 2
        return left, top


def image_from_array(array: NDArray[np.generic], max_side: int, name: str = "The image") -> Image:
    return bounded(picture_from_array(array, name), max_side)


def picture_from_array(array: NDArray[np.generic], name: str) -> Pillow.Image:
    """Converts an array of height × width × channels, or with channels first. Channels past the fourth are dropped."""
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] > 4:
        array = np.moveaxis(array, 0, 2)
    if array.ndim != 3 or 0 in array.shape or array.shape[2] > _MOST_CHANNELS:
        raise InputError(
            f"{name} has the shape {tuple(array.shape)}; it must be height × width × channels, none empty. "
            "A latent needs VAE Decode first."
        )
    _require_size(array.shape[1], array.shape[0], name)
    array = array[..., :4]
    if array.dtype != np.uint8:
        array = bytes_of(array, name)
    return Pillow.fromarray(array[..., 0] if array.shape[2] == 1 else array)


def image_from_file(path: Path, max_side: int) -> Image:
    return image_from_bytes(read_file(path, limits.IMAGE_BYTES), path.name, max_side)


def image_from_bytes(data: bytes, name: str, max_side: int) -> Image:
    with opened_picture(data, name) as picture:
        picture.draft(None, (2 * max_side, 2 * max_side))  # a JPEG can be decoded at a fraction of its size
        return bounded(upright(picture, data), max_side)


def reduced_picture(path: Path, max_side: int) -> tuple[Pillow.Image, Size]:
    """Returns the picture reduced, and the full size that a viewer gives for the file."""
    data = read_file(path, limits.IMAGE_BYTES)
    with opened_picture(data, path.name) as stored:
        whole_width = stored.width
        stored.draft(None, (max_side, max_side))
        scale = whole_width / stored.width
        picture = upright(stored, data)
        size = Placement.of(picture.size, max_side).size
        return flattened(picture, Placement(size, size)), (round(picture.width * scale), round(picture.height * scale))


def picture_from_file(path: Path) -> Pillow.Image:
    """Reads a picture at its full size, as a viewer shows it."""
    data = read_file(path, limits.IMAGE_BYTES)
    with opened_picture(data, path.name) as stored:
        picture = upright(stored, data)
        return flattened(picture, Placement(picture.size, picture.size))


def is_animated(path: Path) -> bool:
    with opened_picture(read_file(path, limits.IMAGE_BYTES), path.name) as picture:
        return _frame_count(picture) > 1


def _frame_count(picture: Pillow.Image) -> int:
    return getattr(picture, "n_frames", 1) if picture.format in _ANIMATED_FORMATS else 1


def upright(picture: Pillow.Image, data: bytes) -> Pillow.Image:
    """Returns the picture as a viewer shows it, or an animation's middle frame, since many begin in black."""
    frames = _frame_count(picture)
    if frames > 1:
        picture.seek(frames // 2)
    picture.load()
    if picture.format == "AVIF":
        picture = cropped_as_stored(picture, data)
    elif frames == 1:
        picture = with_low_bits(picture, data)
    with contextlib.suppress(Exception):  # the EXIF may be damaged where the pixels are sound
        return ImageOps.exif_transpose(picture)
    return picture


@contextlib.contextmanager
def opened_picture(data: bytes, name: str) -> Iterator[Pillow.Image]:
    """Opens a picture. Pixels are decoded late, so a fault inside the block is also put down to the file."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of odd metadata, which we do not need
            picture = _open(data, name)
            _require_size(*picture.size, name)
            yield picture
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Pillow.DecompressionBombError) as error:
        raise InputError(f"{name} is damaged, or of a kind that cannot be read ({error}).") from error


def _open(data: bytes, name: str) -> Pillow.Image:
    if data[4:8] == b"ftyp":
        with contextlib.suppress(ImportError):
            import pi_heif

            if pi_heif.is_supported(io.BytesIO(data)) and b"avi" not in data[8:12]:
                file = pi_heif.open_heif(io.BytesIO(data))
                _require_size(file.size[0], file.size[1], name)
                picture: Pillow.Image = file.to_pillow()
                return picture
    Pillow.init()
    # The openers are called directly, since `Image.open` has a lower pixel limit, shared with all of ComfyUI.
    for opener, accepts in (Pillow.OPEN[kind] for kind in _FORMATS if kind in Pillow.OPEN):
        if accepts and accepts(data[:16]) is True:
            return opener(io.BytesIO(data), "")
    raise InputError(f"{name} is damaged, or is not a PNG, JPEG, WebP, TIFF, GIF, BMP, AVIF or HEIC image.")


def _require_size(width: int, height: int, name: str) -> None:
    if width * height > limits.IMAGE_PIXELS:
        raise InputError(f"{name} is {width} × {height}, over the limit of {limits.IMAGE_PIXELS // 10**6} megapixels.")


def bounded(picture: Pillow.Image, max_side: int, *, tiled: bool = True) -> Image:
    flat = flattened(picture, Placement.of(picture.size, max_side))
    return encoded(flat, max_side if tiled else 0)


def encoded(picture: Pillow.Image, max_side: int) -> Image:
    data = io.BytesIO()
    picture.save(data, "PNG", compress_level=1)
    return Image(data.getvalue(), picture.width, picture.height, max_side)


def flattened(picture: Pillow.Image, place: Placement) -> Pillow.Image:
    """Draws the picture on its canvas in sRGB, with no transparency."""
    profile = picture.info.get("icc_profile")
    picture = eight_bit(picture)
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
    elif picture.mode not in ("RGB", "CMYK", "LAB"):
        picture = picture.convert("RGB")
    picture = picture.resize(place.size, Pillow.Resampling.LANCZOS, reducing_gap=3)
    canvas = Pillow.new("RGB", place.canvas, _background(picture))
    opacity = picture.getchannel("A") if picture.mode == "RGBA" else None
    canvas.paste(_srgb(picture, profile), place.corner, mask=opacity)
    return canvas


def _background(picture: Pillow.Image) -> tuple[int, int, int]:
    """Picks white, or a dark grey for a white cut-out such as a logo, which would vanish on white."""
    if picture.mode != "RGBA":
        return BACKGROUND
    shades = picture.convert("L").histogram(picture.getchannel("A"))
    is_cut_out = sum(shades) < _OPAQUE_SHARE * picture.width * picture.height
    is_white = sum(shades[_NEARLY_WHITE:]) > _WHITE_SHARE * sum(shades)
    return _DARK if is_cut_out and is_white else BACKGROUND


def _srgb(picture: Pillow.Image, profile: bytes | None) -> Pillow.Image:
    if profile:
        with contextlib.suppress(ImageCms.PyCMSError, OSError):  # a profile that does not suit the pixels
            source = picture.convert("RGB") if picture.mode == "RGBA" else picture
            converted = ImageCms.profileToProfile(
                source, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
            if converted:
                return converted
    return picture.convert("RGB")


def reduced(image: Image, side: int) -> Image:
    if max(image.width, image.height, image.max_side) <= side:
        return image
    return bounded(Pillow.open(io.BytesIO(image.png)), side, tiled=bool(image.max_side))


def same_size(frames: list[Image]) -> Iterator[Image]:
    """Gives all of a video's frames the size of the first, and turns tiling off."""
    size = (frames[0].width, frames[0].height)
    for frame in frames:
        if (frame.width, frame.height) == size:
            yield replace(frame, max_side=0)
        else:
            padded = ImageOps.pad(Pillow.open(io.BytesIO(frame.png)), size, color=BACKGROUND)
            yield bounded(padded, max(size), tiled=False)
