"""Documents of any size, written as bytes, since the libraries that write them are slower than our readers."""

import io
import zipfile

from resident_llm.core.values import Text
from resident_llm.core.watcher import Watcher
from resident_llm.media.documents import DocumentFile, read_document


def read(name, data, **options):
    return read_document(DocumentFile(name, data, **options), 512, Watcher())


def text_of(name, data, **options):
    return "".join(part.text for part in read(name, data, **options).parts[1:-1] if isinstance(part, Text))


def saved(document):
    document.save(data := io.BytesIO())
    return data.getvalue()


def with_parts(document, changes):
    """An Office file, with each named part of its archive put through a function."""
    with (
        zipfile.ZipFile(io.BytesIO(saved(document))) as before,
        zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as after,
    ):
        for path in dict.fromkeys([*before.namelist(), *changes]):
            content = before.read(path).decode("latin-1") if path in before.namelist() else ""
            after.writestr(path, changes.get(path, str)(content).encode("latin-1"))
    return data.getvalue()


def word(paragraphs, text="A short paragraph."):
    import docx

    body = "<w:body>" + f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" * paragraphs
    return with_parts(docx.Document(), {"word/document.xml": lambda part: part.replace("<w:body>", body)})


def workbook(rows, text="shared"):
    """Each row has one shared text and four numbers."""
    import openpyxl

    cells = '<row><c t="s"><v>0</v></c>' + "<c><v>12.5</v></c>" * 4 + "</row>"
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    return with_parts(
        openpyxl.Workbook(),
        {
            "xl/worksheets/sheet1.xml": lambda _: (
                f'<worksheet {main}><dimension ref="A1"/><sheetData>{cells * rows}</sheetData></worksheet>'
            ),
            "xl/sharedStrings.xml": lambda _: f"<sst {main}><si><t>{text}</t></si></sst>",
            "[Content_Types].xml": lambda part: part.replace(
                "</Types>", f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
            ),
        },
    )


def page(lines, text="A line of the page."):
    return f"{text}<br>".encode() * lines


def pdf(pages, lines=40, text="The quick brown fox jumps over the lazy dog, again and again and again."):
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(data := io.BytesIO())
    canvas.beginForm("lines")
    for line in range(lines):
        canvas.drawString(20, 800 - 15 * line, text)
    canvas.endForm()
    for _ in range(pages):
        canvas.doForm("lines")
        canvas.showPage()
    canvas.save()
    return data.getvalue()
