"""HTML as the text that a reader sees, in one pass."""

import email.policy
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from lxml import etree

from ..core import limits
from ..core.encodings import decode_text
from .reading import SUBSCRIPT, SUPERSCRIPT, GrowingText, Reading, left_out, require_at_most

_UNSEEN = {"script", "style", "template", "noscript"}
_LEFT_OUT = {"svg": "pictures", "video": "videos", "audio": "sounds", "iframe": "embedded pages", "math": "equations"}
_MARKS = {"sup": SUPERSCRIPT, "sub": SUBSCRIPT, **dict.fromkeys(("s", "del", "strike"), ("~~", "~~"))}
_BLOCKS = {
    *("title", "p", "div", "br", "hr", "li", "pre", "blockquote", "section", "article", "aside", "nav", "header"),
    *("footer", "main", "address", "form", "option", "figcaption", "summary", "dt", "dd", "caption", "table", "tr"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "figure", "fieldset", "legend", "center", "details", "textarea", "ul", "ol"),
}
_MOST_SPANNED = 1000
_CHUNK_CHARACTERS = 2**16


def read_html(markup: str, name: str) -> Reading:
    require_at_most(limits.PAGE_TAGS, markup.count("<"), "tags", name)
    page = _Page(GrowingText(name))
    parser = etree.HTMLParser(target=page, huge_tree=True)
    for start in range(0, len(markup) + 1, _CHUNK_CHARACTERS):
        parser.feed(markup[start : start + _CHUNK_CHARACTERS])
    parser.close()
    yield page.output.text()
    yield from left_out(page.left_out, name)


def read_saved_page(data: bytes, name: str) -> Reading:
    """Reads MHTML, which a browser saves as a mail with the page for its body."""
    body = email.message_from_bytes(data, policy=email.policy.default).get_body(("html",))
    payload = body.get_payload(decode=True) if body else None
    page = payload if isinstance(payload, bytes) else b""
    encoding = body.get_content_charset("auto") if body else "auto"
    markup, _ = decode_text(page, name, encoding)
    yield from read_html(markup, name)


@dataclass
class _Table:
    row: int = 0
    column: int = 0
    covered: dict[int, int] = field(default_factory=dict)  # the last row that a merged cell reaches, by column


@dataclass
class _Element:
    """An open element, with what it inherits from those around it."""

    tag: str = ""
    is_hidden: bool = False
    keeps_spaces: bool = False
    is_in_cell: bool = False
    table: _Table = field(default_factory=_Table)
    closing: str = ""
    next_number: int = 1


class _Page:
    """A target for lxml's parser, which closes every element that it opens."""

    def __init__(self, output: GrowingText) -> None:
        self.output = output
        self.left_out = set[str]()
        self._open = [_Element()]
        self._gap = ""  # a space or a line break, written only if text follows
        self._unmarked: list[_Element] = []  # elements whose opening mark is written only if text follows
        self._is_after_link = False

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        outer = self._open[-1]
        is_hidden = outer.is_hidden or _is_hidden(tag, attributes)
        element = _Element(
            tag=tag,
            is_hidden=is_hidden or tag in _LEFT_OUT,
            keeps_spaces=outer.keeps_spaces or tag == "pre",
            is_in_cell=outer.is_in_cell or tag in ("td", "th"),
            table=_Table() if tag == "table" else outer.table,
        )
        if not is_hidden:
            if tag in _BLOCKS:
                self._break()
            elif self._is_after_link:
                self._space()
            self._begin(element, outer, attributes)
        self._open.append(element)
        self._is_after_link = False

    def _begin(self, element: _Element, outer: _Element, attributes: Mapping[str, str]) -> None:
        tag = element.tag
        if tag in _MARKS:
            self._unmarked.append(element)
        elif tag == "a" and attributes.get("href", "").startswith("#"):  # a footnote's mark is not an exponent
            self._unmarked.clear()
        elif tag == "ol":
            element.next_number = _number(attributes, "start")
        elif tag == "li" and outer.tag == "ol":
            self._begin_numbered_entry(outer, attributes)
        elif tag in ("input", "option"):
            self.data(_entry(tag, attributes))
        elif tag == "tr":
            element.table.row += 1
            element.table.column = 0
        elif tag in ("td", "th"):
            self._begin_cell(element, attributes)
        elif tag == "img" or tag in _LEFT_OUT:
            self.left_out.add(_LEFT_OUT.get(tag, "pictures"))
            if described := attributes.get("alt") or attributes.get("alttext"):
                self.data(f"[{described}]")

    def _begin_numbered_entry(self, numbered_list: _Element, attributes: Mapping[str, str]) -> None:
        if "value" in attributes:
            numbered_list.next_number = _number(attributes, "value")
        self.data(f"{numbered_list.next_number}. ")
        numbered_list.next_number += 1

    def _begin_cell(self, cell: _Element, attributes: Mapping[str, str]) -> None:
        """Starts a cell. Merged cells leave empty ones behind, so that the columns stay in line."""
        table = cell.table
        bars = 1 if table.column else 0
        while table.covered.get(table.column, 0) >= table.row > 0:
            table.column += 1
            bars += 1
        if bars:
            self.data(" | " * bars)
        width = min(max(_number(attributes, "colspan"), 1), _MOST_SPANNED)
        height = _number(attributes, "rowspan")
        if height > 1:
            columns = range(table.column, table.column + width)
            last_row = table.row + height - 1
            table.covered |= dict.fromkeys(columns, last_row)
        table.column += width
        cell.closing = " |" * (width - 1)

    def end(self, tag: str) -> None:
        element = self._open.pop()
        if self._unmarked and self._unmarked[-1] is element:
            self._unmarked.pop()
        if element.closing:
            self.output.write(element.closing)
        if tag in _BLOCKS and not element.is_hidden:
            self._break()
        self._is_after_link = tag in ("a", "button")

    def data(self, text: str) -> None:
        self._is_after_link = False
        element = self._open[-1]
        if element.is_hidden:
            return
        if element.keeps_spaces and not element.is_in_cell:
            self._write(text)
            return
        if text[:1].isspace():
            self._space()
        if words := text.split():
            self._write(" ".join(words))
            self._gap = " " if text[-1].isspace() else ""

    def _write(self, text: str) -> None:
        opening = self._gap if self.output.length else ""
        for element in self._unmarked:
            mark, element.closing = _MARKS[element.tag]
            opening += mark
        self.output.write(opening + text)
        self._gap = ""
        self._unmarked = []

    def _space(self) -> None:
        self._gap = self._gap or " "

    def _break(self) -> None:
        """Breaks the line, except in a cell, since a row stays on one line."""
        if self._open[-1].is_in_cell:
            self._space()
        else:
            self._gap = "\n"

    def close(self) -> None:
        pass


def _is_hidden(tag: str, attributes: Mapping[str, str]) -> bool:
    if tag in _UNSEEN and "shadowrootmode" not in attributes:
        return True
    if "hidden" in attributes and attributes["hidden"] != "until-found":  # "until-found" is only folded up
        return True
    style = attributes.get("style", "").replace(" ", "").lower()
    return "display:none" in style


def _entry(tag: str, attributes: Mapping[str, str]) -> str:
    """Returns what was filled into a form's field."""
    if tag == "option":
        return "[x] " if "selected" in attributes else ""
    kind = attributes.get("type", "").lower()
    if kind in ("checkbox", "radio"):
        return " [x] " if "checked" in attributes else " [ ] "
    return "" if kind in ("hidden", "password") else f" {attributes.get('value', '')} "


def _number(attributes: Mapping[str, str], name: str) -> int:
    value = attributes.get(name, "")
    return int(value) if re.fullmatch("[0-9]{1,9}", value) else 1
