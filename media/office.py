"""Tells an Office file's kind, and refuses one that is too large, before a library builds it in memory."""

import collections
import io
import re
import zipfile
from xml.parsers import expat

from ..core import limits
from ..core.errors import InputError, LLMError
from ..core.values import gib
from .hidden_cells import HiddenCells
from .reading import Reading, left_out, require_at_most, require_readable_length

_FOLDERS = {"media": "pictures", "charts": "charts", "diagrams": "diagrams", "embeddings": "embedded files"}
_CHUNK_BYTES = 2**18
_WORD_PARTS = r"word/(document|footnotes|endnotes|comments|header|footer)\d*\.xml"
_WORKBOOK_PARTS = r"xl/(sharedStrings|(worksheets|drawings)/[^/]+|comments.*)\.xml"


def read_office(data: bytes, name: str) -> Reading:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield from _read(archive, data, name)
    except (LLMError, ImportError):
        raise
    except Exception as error:  # the readers raise nearly anything for a damaged file
        raise InputError(f"{name} is damaged ({type(error).__name__}: {error}). Open it and save it again.") from error


def _read(archive: zipfile.ZipFile, data: bytes, name: str) -> Reading:
    if sum(entry.file_size for entry in archive.infolist()) > limits.UNPACKED_BYTES:
        raise InputError(f"{name} unpacks to more than the limit of {gib(limits.UNPACKED_BYTES)}.")
    paths = [path.split("/") for path in archive.namelist()]
    missing = [_FOLDERS[path[1]] for path in paths if len(path) > 2 and path[2] and path[1] in _FOLDERS]
    if any(path[0] == "word" for path in paths):
        from .word import read_word

        found = _ElementCounter(name, limits.WORD_ELEMENTS).of(archive, _WORD_PARTS)
        if "oMath" in found:
            missing.append("equations")
        if "altChunk" in found:
            missing.append("embedded files")
        yield from read_word(archive, name)
    elif any(path[0] == "xl" for path in paths):
        from .workbook import read_workbook

        counter = _ElementCounter(name, limits.SHEET_ELEMENTS)
        found = counter.of(archive, _WORKBOOK_PARTS)
        if "txBody" in found:
            missing.append("text boxes")
        yield from read_workbook(data, name, counter.hidden, has_formulas="f" in found)
    else:
        raise InputError(f"{name} is an archive, not a DOCX or XLSX document. Save it as one of those, or as PDF.")
    yield from left_out(missing, name)


class _ElementCounter:
    """Counts XML elements by name as they stream by, and refuses at a limit."""

    def __init__(self, name: str, most_elements: int) -> None:
        self._name = name
        self._most_elements = most_elements
        self._counts = collections.Counter[str]()
        self._elements = 0
        self._characters = 0
        self._is_in_text = False
        self._path = ""
        self.hidden = collections.defaultdict[str, HiddenCells](HiddenCells)  # by the path of a workbook's sheet

    def of(self, archive: zipfile.ZipFile, parts: str) -> collections.Counter[str]:
        for path in archive.namelist():
            if re.fullmatch(parts, path):
                self._path = path
                parser = expat.ParserCreate()
                parser.buffer_text = True
                parser.StartElementHandler = self._start
                parser.CharacterDataHandler = self._text
                with archive.open(path) as part:
                    while chunk := part.read(_CHUNK_BYTES):
                        parser.Parse(chunk)
                        self._check()
        return self._counts

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        self._counts[tag] += 1
        self._elements += 1
        self._is_in_text = tag == "t"
        if tag in ("row", "col"):
            self.hidden[self._path].note(tag, attributes)

    def _text(self, text: str) -> None:
        if self._is_in_text:
            self._characters += len(text)

    def _check(self) -> None:
        filled_cells = self._counts["v"] + self._counts["is"]  # values, and inline strings
        require_at_most(limits.SHEET_CELLS, filled_cells, "filled cells", self._name)
        require_at_most(self._most_elements, self._elements, "pieces of text and formatting", self._name)
        require_readable_length(self._characters, self._name)
