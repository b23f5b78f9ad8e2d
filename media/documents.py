"""Documents to text, and scanned pages to images. The content decides the kind, since names often lie."""

import functools
import math
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from ..core import limits
from ..core.encodings import decode_text, encodable
from ..core.errors import InputError
from ..core.events import Warned
from ..core.process.isolated import Budget, isolated
from ..core.values import Image, Part, Text, gib
from ..core.watcher import Watcher
from .images import IMAGE_SUFFIXES
from .reading import Reading, require_readable_length

_OLE = b"\xd0\xcf\x11\xe0"  # how old and encrypted Office files start
_ZIP = b"PK\x03\x04"
_MOST_BYTES_A_CHARACTER = 4
_RELEVANT = "relevant"  # the value of `pages` that asks for passages


@dataclass(frozen=True)
class DocumentFile:
    """A document as it travels between nodes. It is read once the model's image size is known."""

    name: str
    data: bytes = field(repr=False)
    pages: str = ""
    encoding: str = "auto"
    sends_figures: bool = False

    @property
    def kind(self) -> str:
        suffix = PurePath(self.name).suffix.lower()
        if self.data.startswith(b"%PDF-") or suffix == ".pdf":
            return "pdf"
        if self.data.startswith(_OLE):
            raise InputError(
                f"{self.name} is encrypted, or in an old Office format. Save it as DOCX or XLSX without a password."
            )
        if self.data.startswith(_ZIP) or suffix in (".docx", ".xlsx"):
            return "office"
        if suffix in IMAGE_SUFFIXES:
            raise InputError(f"{self.name} is an image, not a document. Connect it to images, or pass it with --image.")
        if suffix in (".mhtml", ".mht"):
            return "saved page"
        return "html" if suffix in (".html", ".htm", ".xhtml") else "text"


@dataclass(frozen=True)
class Document:
    name: str
    kind: str
    content: tuple[Text | Image, ...]
    warnings: tuple[str, ...] = ()
    picks_passages: bool = False  # whether to send only the passages that bear on a question
    sends_figures: bool = False

    @property
    def parts(self) -> tuple[Part, ...]:
        return (Text(f"File: {self.name}\n"), *self.content, Text(f"\nEnd of {self.name}\n\n"))


# Each file's readings, by image size. They last as long as the file, which ComfyUI keeps until Load Files runs again.
_READINGS: weakref.WeakKeyDictionary[DocumentFile, dict[int, Document]] = weakref.WeakKeyDictionary()


def read_document(file: DocumentFile, max_side: int, watcher: Watcher) -> Document:
    if len(file.data) > limits.DOCUMENT_BYTES:
        raise InputError(f"{file.name} is {gib(len(file.data))}, over the limit of {gib(limits.DOCUMENT_BYTES)}.")
    readings = _READINGS.setdefault(file, {})
    if max_side not in readings:
        readings[max_side] = _read(file, max_side, watcher)
    return readings[max_side]


def _read(file: DocumentFile, max_side: int, watcher: Watcher) -> Document:
    picks_passages = file.pages.strip().lower() == _RELEVANT
    if picks_passages:
        file = replace(file, pages="")
    content = _content(file, max_side, watcher)
    texts = [part.text for part in content if isinstance(part, Text)]
    require_readable_length(sum(map(len, texts)), file.name)
    warnings = [entry.text for entry in content if isinstance(entry, Warned)]
    if not any(map(str.strip, texts)):
        raise InputError(" ".join([f"{file.name} has no text in it.", *warnings]))
    if file.pages.strip() and file.kind != "pdf":
        warnings.insert(0, f"{file.name} is not a PDF, so all of it was read, not pages {file.pages}.")
    return Document(
        name=" ".join(file.name.split()),
        kind=file.kind,
        content=tuple(
            Text(encodable(part.text)) if isinstance(part, Text) else part
            for part in content
            if not isinstance(part, Warned)
        ),
        warnings=tuple(warnings),
        picks_passages=picks_passages,
        sends_figures=file.sends_figures,
    )


def _content(file: DocumentFile, max_side: int, watcher: Watcher) -> Iterable[Text | Image | Warned]:
    if file.kind == "text":  # plain text needs no helper process, since its cost follows from its size
        require_readable_length(len(file.data) // _MOST_BYTES_A_CHARACTER, file.name)
        return watcher.call(functools.partial(list, _read_text(file)), math.inf)
    budget = Budget(f"Reading {file.name}", limits.DOCUMENT_SECONDS, "Save the part that matters as a new file.")
    return isolated(_read_formatted, vars(file), max_side, budget=budget, watcher=watcher)


def _read_formatted(fields: dict[str, object], max_side: int) -> Reading:
    file = DocumentFile(**fields)  # type: ignore[arg-type]
    if file.kind == "pdf":
        from .pdf import read_pdf

        yield from read_pdf(
            data=file.data, name=file.name, pages=file.pages, max_side=max_side, sends_figures=file.sends_figures
        )
    elif file.kind == "office":
        from .office import read_office

        yield from read_office(file.data, file.name)
    elif file.kind == "saved page":
        from .markup import read_saved_page

        yield from read_saved_page(file.data, file.name)
    else:
        from .markup import read_html

        for entry in _read_text(file):
            if isinstance(entry, Text):
                yield from read_html(entry.text, file.name)
            else:
                yield entry


def _read_text(file: DocumentFile) -> Reading:
    text, warning = decode_text(file.data, file.name, file.encoding.strip() or "auto")
    if text.startswith("{\\rtf"):
        raise InputError(f"{file.name} is rich text (RTF). Save it as plain text or DOCX.")
    yield Text(text.strip("\n"))
    if warning:
        yield Warned(warning)
