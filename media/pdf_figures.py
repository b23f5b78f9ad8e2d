"""How much of a PDF page is pictures, and whether it has a figure that its text does not tell."""

import ctypes
import itertools
from collections.abc import Iterator, Sequence

import pypdfium2
from pypdfium2 import raw

Bounds = tuple[float, float, float, float]
_LEAST_SHARE = 0.02  # the share of the page that a figure covers; a logo or a bullet is smaller
# So many paths and segments are enough to tell a drawing, however many a map has.
_MOST_PATHS = 2000
_MOST_SEGMENTS = 8
_LEAST_SLOPE = 2  # in points, both across and up
_THICKEST_RULE = 3  # in points
_NEARLY_WHITE = 250


def picture_share(page: pypdfium2.PdfPage) -> float:
    return sum(_share(page, [_box(picture)]) for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))


def has_drawing(page: pypdfium2.PdfPage) -> bool:
    """Detects a chart or diagram by curves, slopes or bars of several lengths. Tables have level lines, even bands."""
    shapes: list[Bounds] = []
    filled: list[Bounds] = []
    for path in _paths(page):
        is_block = _is_filled_block(path)
        if _is_curved_or_sloping(path) or (is_block and raw.FPDFPath_CountSegments(path) > _MOST_SEGMENTS):
            shapes.append(_box(path))
        elif is_block:
            filled.append(_box(path))
    return _share(page, shapes + _bars(filled)) >= _LEAST_SHARE


def _bars(boxes: Sequence[Bounds]) -> list[Bounds]:
    """Finds the bars: boxes as thick as another that starts on the same line and ends elsewhere."""
    groups: dict[tuple[int, int, int], dict[int, Bounds]] = {}
    for box in boxes:
        for along, across in ((0, 1), (1, 0)):
            start = round(box[along])
            end = round(box[along + 2])
            thickness = round(box[across + 2] - box[across])
            by_end = groups.setdefault((along, start, thickness), {})
            by_end[end] = box
    return [box for by_end in groups.values() if len(by_end) > 1 for box in by_end.values()]


def has_ruling(page: pypdfium2.PdfPage) -> bool:
    """Detects lines such as a table has. A table's text is read, but not which of its cells are empty."""
    return _share(page, [_box(path) for path in _paths(page)]) >= _LEAST_SHARE


def _paths(page: pypdfium2.PdfPage) -> Iterator[pypdfium2.PdfObject]:
    return itertools.islice(page.get_objects([raw.FPDF_PAGEOBJ_PATH]), _MOST_PATHS)


def has_figure(page: pypdfium2.PdfPage) -> bool:
    return picture_share(page) >= _LEAST_SHARE or has_drawing(page)


def _box(drawn: pypdfium2.PdfObject) -> Bounds:
    """Returns an object's bounds on the page, however deep in forms it is drawn."""
    box: Bounds = drawn.get_bounds()
    while drawn := drawn.container:
        box = drawn.get_matrix().on_rect(*box)
    return box


def _share(page: pypdfium2.PdfPage, boxes: Sequence[Bounds]) -> float:
    """Returns the share of the page that one box around all of `boxes` covers."""
    if not boxes:
        return 0.0
    left, bottom, right, top = zip(*boxes, strict=True)
    area = (max(right) - min(left)) * (max(top) - min(bottom))
    page_area = page.get_width() * page.get_height()
    return float(area / max(page_area, 1))


def _points(path: pypdfium2.PdfObject) -> Iterator[tuple[int, float, float]]:
    x = ctypes.c_float()
    y = ctypes.c_float()
    for index in range(min(raw.FPDFPath_CountSegments(path), _MOST_SEGMENTS)):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        yield raw.FPDFPathSegment_GetType(segment), x.value, y.value


def _is_curved_or_sloping(path: pypdfium2.PdfObject) -> bool:
    for (_, x_before, y_before), (kind, x, y) in itertools.pairwise(_points(path)):
        if kind == raw.FPDF_SEGMENT_BEZIERTO:
            return True
        if kind == raw.FPDF_SEGMENT_LINETO and min(abs(x - x_before), abs(y - y_before)) > _LEAST_SLOPE:
            return True
    return False


def _is_filled_block(path: pypdfium2.PdfObject) -> bool:
    fill = ctypes.c_int()
    stroke = ctypes.c_int()
    channels = [ctypes.c_uint() for _ in "RGBA"]
    raw.FPDFPath_GetDrawMode(path, fill, stroke)
    raw.FPDFPageObj_GetFillColor(path, *channels)
    colour = [channel.value for channel in channels[:3]]
    left, bottom, right, top = path.get_bounds()
    thickness = min(right - left, top - bottom)
    return bool(fill.value and min(colour) < _NEARLY_WHITE and thickness > _THICKEST_RULE)
