"""A decoded video frame as a player shows it: in ordinary colours, the right way round, and cropped."""

from dataclasses import dataclass

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageOps

Crop = tuple[int, int, int, int]  # left, top, width and height, of the upright frame
Light = NDArray[np.floating]

# FFmpeg's numbers, and the constants of ITU-R BT.2100, BT.2408 and BT.2087.
_PQ = 16
_HLG = 18
_WIDE_PRIMARIES = 9
_PQ_WHITE = 203 / 10_000
_HLG_WHITE = 0.265
_WIDE_TO_ORDINARY = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_KNEE = 0.75  # the level above which light is compressed, so that highlights keep their detail


@dataclass(frozen=True)
class Display:
    stream: "av.VideoStream"
    max_side: int
    crop: Crop | None = None

    def picture(self, frame: "av.VideoFrame") -> Pillow.Image:
        is_turned = abs(frame.rotation) == 90
        upright_size = (frame.height, frame.width) if is_turned else (frame.width, frame.height)
        left, top, right, bottom = self._shares(*upright_size)
        kept_across = bottom - top if is_turned else right - left
        kept_down = right - left if is_turned else bottom - top
        shown_width = frame.width * float(self.stream.sample_aspect_ratio or 1)
        scale = min(self.max_side / max(shown_width * kept_across, frame.height * kept_down), 1)
        width = max(round(shown_width * scale), 1)
        height = max(round(frame.height * scale), 1)
        picture = _upright(self._coloured(frame, width, height), frame)
        x = int(left * picture.width)
        y = int(top * picture.height)
        x_end = max(round(right * picture.width), x + 1)
        y_end = max(round(bottom * picture.height), y + 1)
        return picture.crop((x, y, x_end, y_end))

    def _shares(self, width: int, height: int) -> tuple[float, float, float, float]:
        """Returns the crop's edges, from 0 to 1. As in ComfyUI, a crop that misses the frame is ignored."""
        x, y, across, down = self.crop or (0, 0, 0, 0)
        left = max(x, 0)
        top = max(y, 0)
        right = min(x + across, width)
        bottom = min(y + down, height)
        if left >= right or top >= bottom:
            return 0, 0, 1, 1
        return left / width, top / height, right / width, bottom / height

    def _coloured(self, frame: "av.VideoFrame", width: int, height: int) -> Pillow.Image:
        codec = self.stream.codec_context
        is_hdr = codec.color_trc in (_PQ, _HLG)
        values = frame.to_ndarray(
            format="rgb48le" if is_hdr else "rgba", interpolation="AREA", width=width, height=height
        )
        if not is_hdr:
            return Pillow.fromarray(values)
        signal = np.linspace(0, 1, 2**16, dtype=np.float32)
        light_by_value = _pq_light(signal) if codec.color_trc == _PQ else _hlg_light(signal)
        light = light_by_value[values.astype(np.uint16)]
        if codec.color_primaries == _WIDE_PRIMARIES:
            light = (light @ _WIDE_TO_ORDINARY.T).clip(0)
        return Pillow.fromarray(np.rint(255 * _srgb(_with_highlights_compressed(light))).astype(np.uint8))


def _upright(picture: Pillow.Image, frame: "av.VideoFrame") -> Pillow.Image:
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if a * d < b * c:  # mirrored, which the angle alone does not tell
            picture = ImageOps.flip(picture)
    return picture.rotate(frame.rotation, expand=True)


def _pq_light(signal: Light) -> Light:
    """Converts a PQ signal to linear light, where 1 is the white of paper."""
    root = signal ** (1 / 78.84375)
    light: Light = ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    return light / _PQ_WHITE


def _hlg_light(signal: Light) -> Light:
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, bright) / _HLG_WHITE


def _with_highlights_compressed(light: Light) -> Light:
    """Compresses highlights by the brightest channel, which keeps the hue."""
    peak = np.maximum(light.max(axis=-1, keepdims=True), _KNEE)
    over = (peak - _KNEE) / (1 - _KNEE)
    compressed: Light = light * (_KNEE + (1 - _KNEE) * over / (1 + over)) / peak
    return compressed


def _srgb(light: Light) -> Light:
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
