"""A PDF's notes and filled form fields. This runs in the helper, whose output is dropped, and pypdf's log with it."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import Any

import pypdf
import pypdfium2
from pypdf import generic

Entries = dict[str, Any]
_WITHOUT_TEXT_OF_ITS_OWN = ("/Link", "/Popup")
_PUSH_BUTTON = 1 << 16  # a bit of a field's flags
_LANGUAGE_TAG = re.compile("\x1b[^\x1b]*\x1b")
_UNDEFINED_BYTES = b"\x00\x16\x7f\x9f\xad"  # bytes that PDF's own encoding does not define

# pypdf would try GBK before Latin-1, and read a box named "männlich" as Chinese.
generic.NameObject.CHARSETS = ("utf-8", "latin1")  # type: ignore[assignment]


class Annotations:
    def __init__(self, document: pypdfium2.PdfDocument) -> None:
        # pypdf reads PDFium's copy, since PDFium mends more damage, and decrypts AES without a further package.
        copy = io.BytesIO()
        document.save(copy, flags=pypdfium2.raw.FPDF_REMOVE_SECURITY)
        self._pages = list(_pages_under(pypdf.PdfReader(copy).root_object["/Pages"], seen=set()))
        self._is_form = bool(document.formenv)

    def lines_on(self, page_number: int) -> list[str]:
        annotations = _items(self._pages[page_number - 1].get("/Annots"))
        lines = [self._line(_entries(annotation)) for annotation in annotations]
        return list(dict.fromkeys(filter(None, lines)))

    def _line(self, annotation: Entries) -> str:
        kind = annotation.get("/Subtype")
        if kind in _WITHOUT_TEXT_OF_ITS_OWN:
            return ""
        if kind != "/Widget":
            note = _text(annotation.get("/Contents"))
            return f"[Note] {note}" if note else ""
        if self._is_form:
            return _field_line(annotation)
        value = _text(annotation.get("/V"))  # the value of a field that was copied out of its form
        return f"{_text(annotation.get('/T'))}: {value}" if value else ""


def _pages_under(node: object, seen: set[int]) -> Iterator[Entries]:
    """Lists pages as PDFium counts them. pypdf's list skips damaged entries, which would move notes to other pages."""
    entries = _entries(node)
    if "/Kids" not in entries:
        yield entries
    elif id(node) not in seen:
        seen.add(id(node))
        for kid in _items(entries["/Kids"]):
            yield from _pages_under(kid, seen)


def _field_line(widget: Entries) -> str:
    """Writes a field and its value, in the words that the form shows where it has any."""
    lineage = _lineage(widget)
    field = {key: value for entries in lineage for key, value in entries.items()}  # a field inherits from its parents
    names = [_text(entries.get("/T")) for entries in lineage]
    full_name = ".".join(filter(None, names))
    if not full_name or "/FT" not in field:
        return ""
    flags = field.get("/Ff")
    is_push_button = isinstance(flags, int) and flags & _PUSH_BUTTON
    values = [_text(value) for value in _items(field.get("/V"))]
    if field["/FT"] != "/Tx" and "/V" not in field:
        values = [_text(default) for default in _items(field.get("/DV"))]
    shown = values[0] if values else ""
    if field["/FT"] == "/Btn" and not is_push_button:
        shown = _ticked(widget, labels=_items(field.get("/Opt")))
    elif field["/FT"] == "/Ch":
        shown = ", ".join(_chosen(field)) or shown
    return f"{_text(field.get('/TU')) or full_name}: {shown}" if shown else ""


def _lineage(widget: Entries) -> list[Entries]:
    """Lists the widget's parents from the outermost, then the widget. Parents may lead round in a loop."""
    lineage: list[Entries] = []
    while widget and widget not in lineage:
        lineage.insert(0, widget)
        widget = _entries(widget.get("/Parent"))
    return lineage


def _ticked(widget: Entries, labels: list[Any]) -> str:
    """Names the box or radio button that is drawn as on. Widgets without a name of their own are one group."""
    buttons = [widget]
    if "/T" not in widget:
        group = _entries(widget.get("/Parent"))
        buttons = [_entries(kid) for kid in _items(group.get("/Kids"))]
    for index, button in enumerate(buttons):
        state = button.get("/AS")
        drawings = _entries(_entries(button.get("/AP")).get("/N"))
        if isinstance(state, str) and state != "/Off" and state in drawings:
            return _text(labels[index] if index < len(labels) else state)
    return "Off"


def _chosen(field: Entries) -> list[str]:
    """Returns the chosen options' labels.

    An option is one text, or a value and its label. Indices tell apart the options that share a value.
    """
    options = [_items(option) or [None] for option in _items(field.get("/Opt"))]
    values = {_text(value) for value in _items(field.get("/V"))}
    indices = _items(field.get("/I"))
    chosen = [option for index, option in enumerate(options) if index in indices]
    if "/V" in field and values != {_text(option[0]) for option in chosen}:
        chosen = [option for option in options if _text(option[0]) in values]
    return [_text(option[-1]) for option in chosen]


def _entries(dictionary: object) -> Entries:
    """Returns a dictionary's entries with references followed, and none for anything else."""
    if not isinstance(dictionary, dict):
        return {}
    return {key: value.get_object() for key, value in dictionary.items()}


def _items(value: object) -> list[Any]:
    """Returns a list's items with references followed. A lone value counts as a list of one."""
    if isinstance(value, list):
        return [item.get_object() for item in value]
    return [] if value is None else [value]


def _text(value: object) -> str:
    """Converts a PDF value to text on one line."""
    if isinstance(value, generic.StreamObject):
        value = generic.create_string_object(value.get_data())
    if isinstance(value, generic.NameObject):
        value = value.removeprefix("/")
    if isinstance(value, generic.TextStringObject) and value.original_bytes.startswith(codecs.BOM_UTF8):
        value = value.original_bytes.decode("utf-8-sig", "replace")  # older versions of pypdf know no UTF-8
    if isinstance(value, bytes):
        value = _leniently_decoded(value)
    if not isinstance(value, str):
        return ""
    return " ".join(_LANGUAGE_TAG.sub("", value).split())


def _leniently_decoded(data: bytes) -> str:
    """Decodes a text that pypdf has left as bytes, as it does if one character is wrong."""
    if data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)):
        return data.decode("utf-16", "replace")
    return generic.decode_pdfdocencoding(data.translate(None, _UNDEFINED_BYTES))
