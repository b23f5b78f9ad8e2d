"""Documents and settings as people really save them."""

import datetime
import io
import zipfile

import pytest
from PIL import Image as Pillow
from support.samples import mean_colour, write_pdf

from resident_llm.core import limits
from resident_llm.core.errors import InputError, SettingsError
from resident_llm.core.settings import Endpoint, load_settings, save_setting, settings_path
from resident_llm.core.values import Image, Text
from resident_llm.core.watcher import Watcher
from resident_llm.media.documents import DocumentFile, read_document

LEGACY = [
    ("cp1252", "It’s the café – “Zoë” paid £5."),
    ("cp1252", "Die Tür öffnet sich für größere Gäste."),
    ("cp1252", "price £12"),
    ("iso2022_jp", "田中さん"),
    ("cp1250", "Zażółć gęślą jaźń w Łodzi"),
    ("cp1251", "Привет, как дела?"),
    ("cp932", "田中さんは猫が好きです。"),
    ("gbk", "今天天气很好，我们去公园。"),
    ("cp949", "안녕하세요 반갑습니다"),
]


def read(name, data, **options):
    return read_document(DocumentFile(name, data, **options), 512, Watcher())


def text_of(name, data, **options):
    return "".join(part.text for part in read(name, data, **options).parts[1:-1] if isinstance(part, Text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_unicode_text_reads_the_same_however_it_is_saved(encoding, ending):
    text = 'name;note\n田中 é;"🐈 {x}"\n    indented'
    assert text_of("a.csv", text.replace("\n", ending).encode(encoding)) == text


@pytest.mark.parametrize(("encoding", "text"), LEGACY)
def test_code_pages_are_read_right_and_the_guess_is_shown(encoding, text):
    assert text_of("a.srt", text.encode(encoding)) == text
    assert "was read as" in read("a.srt", text.encode(encoding)).warnings[0]


def test_an_unsure_encoding_is_never_misread_but_refused_until_it_is_named():
    """Which of these the detector is sure of depends on its release."""
    samples = {"Çok güzel bir şehir, İstanbul": "cp1254", "The café in Köln": "mac_roman", "Jiří,Plzeň": "cp1250"}
    refusals = []
    for text, encoding in samples.items():
        try:
            assert text_of("a.txt", f"first\n{text}".encode(encoding)) == f"first\n{text}"
        except InputError as error:
            refusals.append(str(error))
        assert text_of("a.txt", text.encode(encoding), encoding=encoding) == text
    assert refusals and all("not UTF-8 (see line 2)" in refusal for refusal in refusals)


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("a.txt", b" \n", "no text"),
        ("a.txt", b"one\0NUL!", "binary"),
        ("a.png", b"x", "is an image"),
        ("a.txt", bytes(range(256)), "binary"),
        ("a.txt", "é ü ö\n".encode() + b"\xe9", "not UTF-8"),
        ("a.txt", b"{\\rtf1 hello}", "rich text"),
        ("a.docx", b"\xd0\xcf\x11\xe0" + bytes(600), "encrypted"),
        ("a.xlsx", b"PK\x03\x04 cut", "damaged"),
        ("a.pdf", b"%PDF-1.7 cut", "damaged"),
    ],
)
def test_an_unreadable_file_is_named_with_the_cause(name, data, reason):
    with pytest.raises(InputError, match=f"{name}.*{reason}"):
        read(name, data)


def test_html_reads_as_it_is_seen():
    page = """<meta charset="windows-1254"><style>p{}</style><script>hidden()</script><h1>Şehir</h1><p>A <b>bold</b>
    word &amp; more<!-- note --></p>
    <table><tr><td>a</td><td></td><td><p>c</p></td></tr></table><pre>if x:\n    y</pre>"""
    assert (
        text_of("a.html", page.encode("cp1254"))
        == text_of("a.html", page.encode())
        == "Şehir\nA bold word & more\na |  | c\nif x:\n    y"
    )


def test_markup_that_changes_a_number_or_a_column_is_kept():
    page = (
        "<p>10<sup>6</sup> <s>20</s>15<i style='display:none'>no</i></p><ol start=3><li>step</li></ol>"
        "<table><tr><td rowspan=2>a</td><td colspan=2>b<br>c</td><td>d</td></tr><tr><td>e</td></tr></table>"
    )
    assert text_of("a.html", page.encode()) == "10^(6) ~~20~~15\n3. step\na | b c |  | d\n| e"


def test_form_entries_and_stamped_scans(tmp_path):
    from reportlab.lib.utils import ImageReader
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(data := io.BytesIO(), pagesize=(500, 500))
    canvas.drawImage(ImageReader(Pillow.new("RGB", (40, 40))), 0, 0, 40, 40)
    canvas.acroForm.textfield(name="Applicant", value="Maria Lopez")
    canvas.showPage()
    canvas.drawImage(ImageReader(Pillow.new("RGB", (600, 600), "red")), 0, 0, 500, 500)
    canvas.drawString(10, 10, "Downloaded from the library on 12 March 2024, for personal use")
    canvas.showPage()
    canvas.drawImage(ImageReader(Pillow.new("RGB", (2000, 2000), "blue")), 100, 100, 300, 300)
    canvas.drawString(10, 450, "A title over a photo")
    canvas.save()
    assert all(words in text_of("a.pdf", data.getvalue()) for words in ("12 March", "A title"))
    assert "Applicant: Maria Lopez" in text_of("a.pdf", data.getvalue())
    assert sum(isinstance(part, Image) for part in read("a.pdf", data.getvalue()).parts) == 1


def test_word_text_and_tables_keep_their_order():
    import docx

    document = docx.Document()
    document.add_heading("Title é")
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "left", "<right>"
    document.add_paragraph("After.")
    document.sections[0].footer.paragraphs[0].text = "IBAN 12"
    document.save(data := io.BytesIO())
    assert (
        text_of("a.docx", data.getvalue())
        == text_of("renamed.txt", data.getvalue())
        == "Title é\nleft | <right>\nAfter.\n[Page footer] IBAN 12"
    )


def test_workbook_values_read_as_they_are_shown():
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["a, b", 0.1 + 0.2, datetime.datetime(2026, 1, 2), 0.25, 42, "=1+1", None])
    book.active["D1"].number_format, book.active["E1"].number_format = "0%", "00000"
    book.create_sheet("Secret").sheet_state = "hidden"
    second = book.create_sheet("Two")
    for place, number_format in zip("BCDE", ("0\\%", "0.0%_);(0.0%)", "[$€-407] #,##0.00", "[$-409]0"), strict=True):
        second[f"{place}3"].value, second[f"{place}3"].number_format = 15, number_format
    book.save(data := io.BytesIO())
    assert (
        text_of("a.xlsx", data.getvalue())
        == '[Sheet Sheet]\n"a, b",0.3,2026-01-02,25%,00042,=1+1\n[Sheet Two]\n,15%,1500%,€15,15'
    )
    assert "hidden sheet Secret" in read("a.xlsx", data.getvalue()).warnings[0]


def test_pdf_pages_are_text_or_images(tmp_path):
    data = write_pdf(
        tmp_path / "a.pdf", ["First page.", Pillow.new("RGB", (600, 600), "red"), None, "Last page."]
    ).read_bytes()
    assert text_of("a.pdf", data, pages="4, 1") == "[Page 1]\nFirst page.\n[Page 4]\nLast page."
    assert text_of("a.pdf", data, pages="3 -") == "[Page 3]\n(blank)\n[Page 4]\nLast page."
    [scan] = [part for part in read("a.pdf", data).parts if isinstance(part, Image)]
    assert (scan.width, mean_colour(scan)) == (512, (255, 0, 0))
    for pages, reason in (
        ("5", "pages 1 to 4"),
        ("0", "pages 1 to 4"),
        ("3-2", "pages 1 to 4"),
        ("one", "must look like"),
    ):
        with pytest.raises(InputError, match=reason):
            read("a.pdf", data, pages=pages)


def test_a_scan_that_only_the_renderer_can_decode(tmp_path):
    import pypdf
    from pypdf.generic import NameObject

    writer = pypdf.PdfWriter(write_pdf(tmp_path / "a.pdf", ["Text.", Pillow.new("1", (600, 600))]))
    [scan] = writer.pages[1]["/Resources"]["/XObject"].values()
    scan.get_object()[NameObject("/Filter")] = NameObject("/JBIG2Decode")  # as office scanners use
    writer.write(data := io.BytesIO())
    assert text_of("a.pdf", data.getvalue()).startswith("[Page 1]\nText.\n[Page 2]")


def test_an_encrypted_pdf_is_named_and_one_that_only_forbids_editing_is_read(tmp_path):
    import pypdf

    with pytest.raises(InputError, match=r"a.pdf is encrypted"):
        read("a.pdf", write_pdf(tmp_path / "a.pdf", ["Secret."], "password").read_bytes())
    writer = pypdf.PdfWriter(write_pdf(tmp_path / "b.pdf", ["Open."]))
    writer.encrypt("", "owner", algorithm="AES-256")
    writer.write(data := io.BytesIO())
    assert "Open." in text_of("b.pdf", data.getvalue())


def test_limits_refuse(tmp_path, monkeypatch):
    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", bytes(10**6))
    pdf = write_pdf(tmp_path / "a.pdf", [None] * 3).read_bytes()
    cases = (
        ("UNPACKED_BYTES", bomb.getvalue()),
        ("PDF_PAGES", pdf),
        ("SCANNED_PAGES", pdf),
        ("DOCUMENT_BYTES", b"text"),
        ("TEXT_CHARACTERS", b"text"),
    )
    for limit, data in cases:
        with monkeypatch.context() as patch, pytest.raises(InputError, match=r"limit of|over 2 characters"):
            patch.setattr(limits, limit, 2)
            read("file", data)


@pytest.fixture
def write_settings(home):
    settings_path().parent.mkdir()
    return lambda text, encoding="utf-8": settings_path().write_bytes(text.encode(encoding))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_settings_as_notepad_saves_them_survive_a_change(write_settings, encoding):
    write_settings(
        "# Zoë's\r\nallowed_folders = ['D:\\données']\r\n[endpoints.lm]\r\nurl = 'http://127.0.0.1:1/v1/'\r\n", encoding
    )
    save_setting("modal_consent", True)
    settings = load_settings()
    assert (settings.allowed_folders, settings.modal_consent) == (("D:\\données",), True)
    assert settings.endpoints == {"lm": Endpoint("http://127.0.0.1:1/v1")} and "# Zoë's" in settings_path().read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("resident_limt = 2", "Did you mean 'resident_limit'"),
        ("resident_limit = 0", "1 or more"),
        ("resident_limit = 1.5", "whole number"),
        ("download_limit_gib = nan", "must be a number"),
        ('modal_consent = "false"', "true or false"),
        ('llama_server = "C:\\Users\\a"', "single quotes"),
        ('llama_server = "C:\\tools\\new"', "single quotes"),
        ("[endpoints.a]\nkey = 'secret'", "a url"),
    ],
)
def test_a_wrong_setting_is_named(write_settings, text, reason):
    write_settings(text)
    with pytest.raises(SettingsError, match=reason) as raised:
        load_settings()
    assert "secret" not in str(raised.value).replace(str(settings_path()), "")


def test_the_environment_outranks_the_file(write_settings, monkeypatch):
    write_settings("resident_limit = 5\nbatch_size = 4")
    monkeypatch.setenv("RESIDENT_LLM_RESIDENT_LIMIT", "2")
    assert (load_settings().resident_limit, load_settings().batch_size) == (2, 4)
    monkeypatch.setenv("RESIDENT_LLM_RESIDENT_LIMIT", "two")
    with pytest.raises(SettingsError, match="RESIDENT_LLM_RESIDENT_LIMIT"):
        load_settings()
