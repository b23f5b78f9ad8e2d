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
    """Parses page numbers such as `1-3, 7, 10-`. Blank means all."""
    numbers: set[int] = set()
    with_tight_ranges = re.sub(" ?[-\u2013] ?", "-", " ".join(typed.split()))
    for entry in re.findall(r"[^,;\s]+", with_tight_ranges):
        match = re.fullmatch(r"(\d{1,9})(-(\d{0,9}))?", entry)
        if not match:
            raise InputError(f"pages must look like 1-3, 7, 10- or be the word relevant, not {typed!r}.")
        first = int(match[1])
        last = first
        if match[2]:
            last = int(match[3] or total)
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
            if document.count_attachments():
                yield from left_out(["attached files"], name)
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
    """Refuses too much text or too many scans up front, since counting is many times quicker than reading."""
    characters = 0
    blank_pages = 0
    for _, page in _pages(document, numbers):
        count = page.get_textpage().count_chars()
        characters += count
        if not count:
            blank_pages += 1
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
            from .pdf_annotations import Annotations  # imported late, since few files need pypdf and its second reading

            annotations = annotations or Annotations(document)
            lines = annotations.lines_on(number)
        is_scan = _is_scan(page, text, has_annotations=bool(lines))
        is_illustrated = not is_scan and has_figure(page)
        picture = None
        if is_scan or (sends_figures and (is_illustrated or has_ruling(page))):
            drawn += 1
            _require_few(drawn, limits.SCANNED_PAGES, "pages that are sent as images", name)
            picture = _rendered(page, max_side)
        elif is_illustrated:
            unsent.append(number)
            lines.insert(0, "[A figure on this page is not shown]")
        text = "\n".join([text, *lines]).strip()
        characters += len(text)
        require_readable_length(characters, name)
        line_break = "" if number == numbers[0] else "\n"
        yield Text(f"{line_break}[Page {number}]\n")
        yield from _page_parts(picture, text)
    if unsent:
        yield _figures_left_out(unsent, name)


def _is_scan(page: pypdfium2.PdfPage, text: str, has_annotations: bool) -> bool:
    if not text:
        return not has_annotations or has_figure(page)
    # A watermark or a page number over a picture that fills the page is not the page's text.
    return len(text) < _STAMP_CHARACTERS and picture_share(page) >= _SCAN_SHARE


def _page_parts(picture: Image | None, text: str) -> Reading:
    if picture:
        yield picture
    if text:
        yield Text(text)
    if not picture and not text:
        yield Text("(blank)")


def _figures_left_out(numbers: Sequence[int], name: str) -> Warned:
    pages = "pages" if len(numbers) > 1 else "page"
    named = ", ".join(map(str, numbers[:_MOST_PAGES_NAMED]))
    if len(numbers) > _MOST_PAGES_NAMED:
        named += " and more"
    return Warned(
        f"The figures on {pages} {named} of {name} were left out. To show them to a model that sees, "
        "turn on send_figures."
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
    is_blank = picture.convert("L").getextrema() == (255, 255)
    return None if is_blank else bounded(picture, max_side)
