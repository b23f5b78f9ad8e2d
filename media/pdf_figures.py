"""How much of a PDF page is pictures, and whether it has a figure that its text does not tell."""

import ctypes
import itertools
from collections.abc import Iterator, Sequence

import pypdfium2
from pypdfium2 import raw

Box = tuple[float, float, float, float]
_LEAST_SHARE = 0.02  # of the page; a logo or a bullet is smaller
_LEAST_BARS = 3
_MOST_PATHS, _MOST_SEGMENTS = 2000, 8  # enough to tell, however many a map has


def picture_share(page: pypdfium2.PdfPage) -> float:
    return sum(_share(page, [_box(picture)]) for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))


def has_drawing(page: pypdfium2.PdfPage) -> bool:
    """Tables are drawn with level lines and greys. A chart or a diagram has curves, slopes or coloured bars."""
    curved: list[Box] = []
    coloured: list[Box] = []
    for path in itertools.islice(page.get_objects([raw.FPDF_PAGEOBJ_PATH]), _MOST_PATHS):
        if _is_curved_or_sloping(path):
            curved.append(_box(path))
        elif _is_filled_in_colour(path):
            coloured.append(_box(path))
    return _share(page, curved + (coloured if len(coloured) >= _LEAST_BARS else [])) >= _LEAST_SHARE


def has_figure(page: pypdfium2.PdfPage) -> bool:
    return picture_share(page) >= _LEAST_SHARE or has_drawing(page)


def _box(drawn: pypdfium2.PdfObject) -> Box:
    """On the page, however deep in forms it is drawn."""
    box: Box = drawn.get_bounds()
    while drawn := drawn.container:
        box = drawn.get_matrix().on_rect(*box)
    return box


def _share(page: pypdfium2.PdfPage, boxes: Sequence[Box]) -> float:
    """Of the one box around them all."""
    if not boxes:
        return 0.0
    left, bottom, right, top = zip(*boxes, strict=True)
    return float((max(right) - min(left)) * (max(top) - min(bottom)) / max(page.get_width() * page.get_height(), 1))


def _points(path: pypdfium2.PdfObject) -> Iterator[tuple[int, float, float]]:
    x, y = ctypes.c_float(), ctypes.c_float()
    for index in range(min(raw.FPDFPath_CountSegments(path), _MOST_SEGMENTS)):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        yield raw.FPDFPathSegment_GetType(segment), x.value, y.value


def _is_curved_or_sloping(path: pypdfium2.PdfObject) -> bool:
    return any(
        kind == raw.FPDF_SEGMENT_BEZIERTO or (kind == raw.FPDF_SEGMENT_LINETO and min(abs(x - x0), abs(y - y0)) > 2)
        for (_, x0, y0), (kind, x, y) in itertools.pairwise(_points(path))
    )


def _is_filled_in_colour(path: pypdfium2.PdfObject) -> bool:
    fill, stroke, channels = ctypes.c_int(), ctypes.c_int(), [ctypes.c_uint() for _ in "RGBA"]
    raw.FPDFPath_GetDrawMode(path, fill, stroke)
    raw.FPDFPageObj_GetFillColor(path, *channels)
    colour = [channel.value for channel in channels[:3]]
    left, bottom, right, top = path.get_bounds()
    return bool(fill.value and max(colour) - min(colour) > 60 and min(right - left, top - bottom) > 3)
