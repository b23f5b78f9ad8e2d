"""A PDF's text page by page. A page without text becomes an image, and so may one with a figure."""

import contextlib
import re
from collections.abc import Iterator, Sequence

import pypdfium2
from pypdfium2 import raw

from ..core import limits
from ..core.errors import InputError
from ..core.events import Warned
from ..core.values import Image, Text
from .images import bounded
from .pdf_figures import has_figure, has_ruling, picture_share
from .pdf_text import page_text
from .reading import Reading, left_out, require_readable_length

_STAMP_CHARACTERS = 200
_SCAN_SHARE = 0.6
_MOST_PAGES_NAMED = 10


def page_numbers(typed: str, total: int, name: str) -> list[int]:
    """From text such as `1-3, 7, 10-`. Blank means all."""
    numbers: set[int] = set()
    for entry in filter(None, re.split(r"[,;\s]+", re.sub(" ?[-\u2013] ?", "-", " ".join(typed.split())))):
        match = re.fullmatch(r"(\d{1,9})(-(\d{0,9}))?", entry)
        if not match:
            raise InputError(f"pages must look like 1-3, 7, 10- and not {typed!r}.")
        first = int(match[1])
        last = int(match[3] or total) if match[2] else int(match[1])
        if not 1 <= first <= last <= total:
            raise InputError(f"pages asks for {entry}, but {name} has pages 1 to {total}.")
        numbers.update(range(first, last + 1))
    return sorted(numbers or range(1, total + 1))


def read_pdf(data: bytes, name: str, pages: str, max_side: int, sends_figures: bool) -> Reading:
    try:
        with contextlib.closing(pypdfium2.PdfDocument(data)) as document:
            document.init_forms()
            numbers = page_numbers(pages, len(document), name)
            _require_few(len(numbers), limits.PDF_PAGES, "pages", name)
            _require_short(document, numbers, name)
            yield from _read(
                document=document, numbers=numbers, name=name, max_side=max_side, sends_figures=sends_figures
            )
            yield from left_out(["attached files"] * document.count_attachments(), name)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise InputError(f"{name} is encrypted. Save a copy without a password.") from error
        raise InputError(f"{name} is damaged, or is not a PDF ({error})") from error


def _pages(document: pypdfium2.PdfDocument, numbers: Sequence[int]) -> Iterator[tuple[int, pypdfium2.PdfPage]]:
    for number in numbers:
        with contextlib.closing(document[number - 1]) as page:
            yield number, page


def _require_few(count: int, limit: int, kind: str, name: str) -> None:
    if count > limit:
        raise InputError(f"{name} is over the limit of {limit:,} {kind}. Choose fewer with pages.")


def _require_short(document: pypdfium2.PdfDocument, numbers: Sequence[int], name: str) -> None:
    """Counting is many times quicker than reading."""
    characters = blank_pages = 0
    for _, page in _pages(document, numbers):
        count = page.get_textpage().count_chars()
        characters = characters + count
        blank_pages = blank_pages + (not count)
        _require_few(characters, limits.TEXT_CHARACTERS, "characters", name)
        _require_few(blank_pages, limits.SCANNED_PAGES, "pages without text", name)


def _read(
    document: pypdfium2.PdfDocument, numbers: Sequence[int], name: str, max_side: int, sends_figures: bool
) -> Reading:
    characters = 0
    drawn = 0
    unsent = []
    annotations = None
    for number, page in _pages(document, numbers):
        text = page_text(page)
        lines = []
        if _has_more_than_links(page):
            from .pdf_annotations import Annotations  # here, since few files need pypdf and its second reading

            annotations = annotations or Annotations(document)
            lines = annotations.lines_on(number)
        # A watermark or a page number over a picture that fills the page is not the page's text.
        is_stamped = len(text) < _STAMP_CHARACTERS and picture_share(page) >= _SCAN_SHARE
        is_scan = is_stamped if text else not lines or has_figure(page)
        is_illustrated = not is_scan and has_figure(page)
        picture = None
        if is_scan or (sends_figures and (is_illustrated or has_ruling(page))):
            drawn = drawn + 1
            _require_few(drawn, limits.SCANNED_PAGES, "pages that are sent as images", name)
            picture = _rendered(page, max_side)
        elif is_illustrated:
            unsent.append(number)
            lines.insert(0, "[A figure on this page is not shown]")
        text = "\n".join([text, *lines]).strip()
        characters = characters + len(text)
        require_readable_length(characters, name)
        yield Text(("" if number == numbers[0] else "\n") + f"[Page {number}]\n")
        yield from [part for part in (picture, Text(text) if text else None) if part] or [Text("(blank)")]
    if unsent:
        named = ", ".join(map(str, unsent[:_MOST_PAGES_NAMED])) + " and more" * (len(unsent) > _MOST_PAGES_NAMED)
        yield Warned(
            f"The figures on page{'s' * (len(unsent) > 1)} {named} of {name} were left out. To show them to a model "
            "that sees, turn on send_figures."
        )


def _has_more_than_links(page: pypdfium2.PdfPage) -> bool:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        raw.FPDFPage_CloseAnnot(annotation)
        if kind != raw.FPDF_ANNOT_LINK:
            return True
    return False


def _rendered(page: pypdfium2.PdfPage, max_side: int) -> Image | None:
    picture = page.render(scale=max_side / max(page.get_size())).to_pil().convert("RGB")
    return None if picture.convert("L").getextrema() == (255, 255) else bounded(picture, max_side)
