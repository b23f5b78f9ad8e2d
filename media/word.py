"""A Word document as plain text."""

import io
import re
import zipfile
from xml.etree import ElementTree

import mammoth

from ..core.values import Text
from .markup import read_html


def read_word(data: bytes, archive: zipfile.ZipFile, name: str) -> Text:
    # Through HTML, which keeps text boxes, footnotes, comments and tracked insertions.
    page = mammoth.convert_to_html(
        io.BytesIO(data),
        convert_image=mammoth.images.img_element(lambda picture: {}),
        style_map="comment-reference => sup",
        include_embedded_style_map=False,
    ).value
    without_links_back = re.sub(r'<a href="#\w+-ref-[^"<]*">↑</a>', "", page)
    body = [part.text for part in read_html(without_links_back, name) if isinstance(part, Text)]
    return Text("\n".join([*body, *_margins(archive)]))


def _margins(archive: zipfile.ZipFile) -> list[str]:
    lines = []
    for path in archive.namelist():
        if match := re.fullmatch(r"word/(header|footer)\d*\.xml", path):
            paragraphs = ElementTree.fromstring(archive.read(path)).iterfind(".//{*}p")
            texts = ("".join(run.text or "" for run in paragraph.iterfind(".//{*}t")) for paragraph in paragraphs)
            if text := " ".join(texts).strip():
                lines.append(f"[Page {match[1]}] {text}")
    return list(dict.fromkeys(lines))
