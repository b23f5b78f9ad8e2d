"""A Word document as plain text."""

import io
import re
import zipfile

import mammoth

from ..core.values import Text
from .markup import read_html
from .reading import Reading, left_out
from .word_xml import Node, as_shown, part_of

# Lists become plain paragraphs, which have their true numbers already.
_STYLE_MAP = "\n".join(["comment-reference => sup", *(f"p:ordered-list({depth}) => p:fresh" for depth in range(1, 10))])


def read_word(archive: zipfile.ZipFile, name: str) -> Reading:
    had_hidden_text = False
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as rewritten:
        for path in archive.namelist():
            if re.fullmatch(r"word/(document|footnotes|endnotes|comments)\d*\.xml", path):
                content, had_more = as_shown(archive, path)
                rewritten.writestr(path, content)
                had_hidden_text |= had_more
            elif path.endswith((".xml", ".rels")):
                rewritten.writestr(path, archive.read(path))
    # The text goes through HTML, which keeps text boxes, footnotes, comments and tracked insertions.
    no_pictures = mammoth.images.img_element(lambda picture: {})
    page = mammoth.convert_to_html(copy, convert_image=no_pictures, style_map=_STYLE_MAP).value
    without_links_back = re.sub(r'<a href="#\w+-ref-[^"<]*">↑</a>', "", page)
    body = [part.text for part in read_html(without_links_back, name) if isinstance(part, Text)]
    yield Text("\n".join([*body, *_headers_and_footers(archive)]))
    if had_hidden_text:
        yield from left_out(["hidden words"], name)


def _headers_and_footers(archive: zipfile.ZipFile) -> list[str]:
    lines = []
    for path in archive.namelist():
        if match := re.fullmatch(r"word/(header|footer)\d*\.xml", path):
            pieces = part_of(archive, path).iter("{*}t", "{*}p", "{*}tab", "{*}ptab", "{*}br")
            if words := "".join(map(_text_or_space, pieces)).split():
                lines.append(f"[Page {match[1]}] {' '.join(words)}")
    return list(dict.fromkeys(lines))


def _text_or_space(piece: Node) -> str:
    if piece.tag.endswith("}t"):
        return piece.text or ""
    return " "
