"""Rewrites a Word document's XML so that mammoth keeps what it would drop or misnumber."""

import collections
import re
import string
import zipfile
from dataclasses import dataclass
from typing import Any

from lxml import etree

Node = Any  # an element of lxml's
_ROMAN = (("m", 1000), ("cm", 900), ("d", 500), ("cd", 400), ("c", 100), ("xc", 90), ("l", 50), ("xl", 40), ("x", 10),
          ("ix", 9), ("v", 5), ("iv", 4), ("i", 1))  # fmt: skip
_OFF = ("0", "false", "off")


def part_of(archive: zipfile.ZipFile, path: str) -> Node:
    data = archive.read(path) if path in archive.namelist() else b"<none/>"
    return etree.fromstring(data, etree.XMLParser(resolve_entities=False, huge_tree=True))


def as_shown(archive: zipfile.ZipFile, path: str) -> tuple[bytes, bool]:
    """Returns the part's XML as Word shows it, and whether it had hidden text."""
    root = part_of(archive, path)
    namespace = root.tag.partition("}")[0] + "}"
    hiding_marks = root.iterfind(".//{*}r/{*}rPr/{*}vanish")
    hidden = [mark.getparent().getparent() for mark in hiding_marks if _value(mark) not in _OFF]
    had_hidden_text = any(run.find("{*}t") is not None for run in hidden)
    for run in hidden:
        run.clear()
    for mark in root.iter("{*}dstrike"):
        mark.tag = f"{namespace}strike"
    etree.strip_elements(root, "{*}rt", "{*}rubyPr")  # the reading aids over Japanese words
    etree.strip_tags(root, "{*}fldSimple", "{*}ruby", "{*}rubyBase")
    numbering = _Numbering(part_of(archive, "word/numbering.xml"), part_of(archive, "word/styles.xml"))
    for paragraph in root.iter("{*}p"):
        if label := numbering.next_label(paragraph):
            run = etree.Element(f"{namespace}r")
            paragraph.insert(1, run)
            etree.SubElement(run, f"{namespace}t").text = f"{label} "
    return etree.tostring(root), had_hidden_text


def _attribute(node: Node, name: str) -> str:
    return next((value for key, value in node.items() if key.endswith(f"}}{name}")), "")


def _value(node: Node, *path: str) -> str:
    if node is not None and path:
        node = node.find("/".join(f"{{*}}{step}" for step in path))
    return "" if node is None else _attribute(node, "val")


@dataclass(frozen=True)
class _Level:
    form: str = "decimal"
    pattern: str = ""  # such as "%1.%2"
    start: int = 1

    def written(self, number: int) -> str:
        text = str(number)
        if self.form.endswith("Letter") and 0 < number < 100:
            rounds, place = divmod(number - 1, len(string.ascii_lowercase))
            text = string.ascii_lowercase[place] * (rounds + 1)  # z is followed by aa, then bb
        elif self.form.endswith("Roman") and 0 < number < 4000:
            text = ""
            for letters, worth in _ROMAN:
                times, number = divmod(number, worth)
                text += letters * times
        return text.upper() if self.form.startswith("upper") else text


class _Numbering:
    """The numbers of lists and headings. A list goes on counting across the paragraphs between its entries."""

    def __init__(self, numbering: Node, styles: Node) -> None:
        self._styles = {_attribute(style, "styleId"): style for style in styles.iterfind("{*}style")}
        self._lists = {_attribute(entry, "numId"): entry for entry in numbering.iterfind("{*}num")}
        self._levels = {
            (_attribute(kind, "abstractNumId"), int(_attribute(level, "ilvl"))): _Level(
                form=_value(level, "numFmt"), pattern=_value(level, "lvlText"), start=int(_value(level, "start") or 1)
            )
            for kind in numbering.iterfind("{*}abstractNum")
            for level in kind.iterfind("{*}lvl")
        }
        self._counts = collections.defaultdict[str, dict[int, int]](dict)

    def next_label(self, paragraph: Node) -> str:
        if paragraph.find("{*}pPr") is None:
            return ""
        style = self._styles.get(_value(paragraph, "pPr", "pStyle"))

        def setting(key: str) -> str:
            return _value(paragraph, "pPr", "numPr", key) or _value(style, "pPr", "numPr", key)

        name = setting("numId")
        kind = _value(self._lists.get(name), "abstractNumId")
        depth = int(setting("ilvl") or 0)
        own = self._levels.get((kind, depth))
        if own is None or own.form == "bullet":
            return ""
        counts = self._counts[kind]
        counts[depth] = counts.get(depth, own.start - 1) + 1
        for restart in self._lists[name].findall("{*}lvlOverride"):
            if _attribute(restart, "ilvl") == str(depth) and (start := _value(restart, "startOverride")):
                counts[depth] = int(start)
                self._lists[name].remove(restart)  # a restart holds for the first entry only
        for deeper in [other for other in counts if other > depth]:
            del counts[deeper]

        def written(place: re.Match[str]) -> str:
            shown_depth = int(place[1]) - 1
            shown = self._levels.get((kind, shown_depth), _Level())
            return shown.written(counts.get(shown_depth, shown.start))

        return re.sub(r"%(\d)", written, own.pattern)
