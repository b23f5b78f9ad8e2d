"""`pages: relevant`."""

import gc
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Pillow
from support import assets, documents, manual
from support.command_line import cli
from support.steps import request_of

from resident_llm.core.errors import ContextError, InputError
from resident_llm.core.options import ModelOptions, Sampling
from resident_llm.core.values import Image, Job, Message, Passage, Text
from resident_llm.core.watcher import Watcher
from resident_llm.llm_inputs import estimate_tokens, shrink
from resident_llm.media import documents as reading
from resident_llm.media.passages import Searchable
from resident_llm.media.search import SearchIndex
from resident_llm.tasks.generate.items import ask
from resident_llm.tasks.question import Question

FILLER = [f"Entry {number} is about the weather, which was mild on that day." for number in range(3000)]


def relevant(name, data, **options):
    return documents.read(name, data, pages=" Relevant", **options)


def sent(prompt, *files, **more):
    return list(request_of(Question(prompt, documents=files, **more)).parts())


def passages(prompt, *files, **more):
    return [part for part in sent(prompt, *files, **more) if isinstance(part, Passage)]


def best(prompt, *files):
    return min(passages(prompt, *files), key=lambda passage: passage.rank)


def with_fact(fact, lines=FILLER):
    return [*lines[:2000], fact, *lines[2000:]]


@pytest.fixture(scope="module")
def book():
    data, places = manual.pdf(300)
    return relevant("book.pdf", data), places, data


def test_the_right_page_of_300_is_sent_in_order_and_with_its_number(book):
    document, places, _ = book
    found = 0
    for page, (fact, question) in zip(places, manual.FACTS, strict=True):
        picked = passages(question, document)
        pages = [passage.first for passage in picked]
        assert pages == sorted(pages) and len(set(pages)) < 30
        of_the_page = " ".join(passage.text for passage in picked if passage.text.startswith(f"[Page {page}]\n"))
        found += set(fact.rstrip(".").split()) <= {word.rstrip(".") for word in of_the_page.split()}
    assert found >= 18


@pytest.mark.parametrize("is_connected_again", [False, True])
def test_a_follow_up_searches_again_with_the_earlier_questions(book, is_connected_again):
    document, places, _ = book
    history = ()
    pages = []
    for prompt in (manual.FACTS[0][1], manual.FACTS[1][1], "Why?"):
        question = Question(prompt, history=history, documents=[document] * (is_connected_again or not history))
        request = request_of(question)
        pages.append({part.first for part in request.parts() if isinstance(part, Passage)})
        assert estimate_tokens(request) < 7000
        history = (*question.as_history(request.messages), Message("assistant", (Text("It is so."),)))
    assert places[1] not in pages[0] and {places[0], places[1]} <= pages[1] & pages[2]


@pytest.mark.parametrize("broken", ["refrig-\nerator", "refrig-\r\nerator", "refrig\u00aderator"])
def test_a_word_that_is_hyphenated_at_the_end_of_a_line_is_found(broken):
    text = "\n".join(with_fact(f"The crates were for the {broken} last spring."))
    assert "crates" in best("refrigerator", relevant("notes.txt", text.encode())).text


def test_a_page_that_the_question_names_is_sent(book):
    assert best("What is on page 61?", book[0]).first == best("第61页写了什么？", book[0]).first == 61


@pytest.mark.parametrize(("context", "filled"), [(0, 6500), (3000, 3000), (40_000, 40_000)])
def test_the_context_is_filled(book, context, filled):
    question = Question("Who restored the fresco?", documents=[book[0]], context_length=context)
    assert 0.85 * filled < estimate_tokens(request_of(question)) < 1.02 * filled


@pytest.mark.parametrize(
    ("filler", "fact", "question"),
    [
        ("第{}天的天气很好，我们在公园里散步。", "灯塔的钥匙藏在蓝色花瓶下面。", "钥匙在哪里？"),
        ("第{}天的天气很好，我们在公园里散步。", "那只猫叫做小虎。", "猫？"),
        ("{}日目の天気は晴れで、私たちは公園を歩きました。", "灯台のカギは青い花瓶の下にあります。", "ｶｷﾞはどこですか"),
        (
            "{}일째 날씨가 좋아서 공원을 걸었습니다. ",
            "등대의 열쇠는 파란 꽃병 밑에 있습니다. ",
            "열쇠가 어디에 있나요?",
        ),
        ("В день {} погода была мягкой. ", "Ключ от маяка лежит под вазой. ", "Где ключ?"),
        ("Am Tag {} ist die Luft mild. ", "Die Kündigungsfrist beträgt drei Monate. ", "Was gilt für die Kündigung?"),
    ],
)
def test_other_scripts_on_one_endless_line(filler, fact, question):
    text = "".join(with_fact(fact, [filler.format(number) for number in range(3000)]))
    passage = best(question, relevant("notes.txt", text.encode()))
    assert fact.strip() in passage.text and len(passage.text.encode()) < 1400


def test_every_kind_of_document_and_a_table_keeps_its_heading():
    import docx
    import openpyxl

    lines = with_fact("The spare key,hangs behind the barometer")
    word = docx.Document()
    book = openpyxl.Workbook()
    book.active.append(["Unrelated"])
    sheet = book.create_sheet("Things")
    sheet.append(["A title"])
    for line in ["What,Where", *lines]:
        word.add_paragraph(line)
        sheet.append(line.split(","))
    table = "".join(f"<tr><td>{line.replace(',', '<td>')}" for line in ["What,Where", *lines])
    files = {
        "a.txt": ("\r\n".join(lines).encode("utf-16"), "[Lines "),
        "a.html": ("<p>".join(lines).encode(), "[Part "),
        "table.html": (f"<p>Before<table>{table}</table>".encode(), "]\nWhat | Where\n"),
        "a.docx": (documents.saved(word), "[Part "),
        "a.csv": ("\n".join(["What,Where", *lines]).encode(), "]\nWhat,Where\n"),
        "a.xlsx": (documents.saved(book), "]\n[Sheet Things]\nA title\nWhat,Where\n"),
    }
    for name, (data, mark) in files.items():
        document = relevant(name, data)
        passage = best("Where are the keys?", document)
        assert "barometer" in passage.text and mark in passage.text and not document.warnings, name
    of_text = best("keys", relevant("a.txt", files["a.txt"][0]))
    assert of_text.text.splitlines()[1:] == lines[of_text.first - 1 : of_text.last]


def test_several_files_are_ranked_together_and_one_that_is_not_relevant_stays_whole():
    long, short = relevant("long.txt", "\n".join(FILLER).encode()), relevant("short.txt", b"The key is in the vase.")
    brief = documents.read("brief.txt", b"Be kind.")
    assert best("Where is the key?", long, short).file == "short.txt"
    assert Text("Be kind.") in sent("Where is the key?", long, brief, short)
    assert "short.txt" in [passage.file for passage in passages("Mild weather?", long, short)]
    other = relevant("other.txt", b"Unrelated words. " * 2000)
    assert "Nothing of other.txt was sent" in request_of(Question("Mild?", documents=[long, other])).warnings[-1]


def test_a_short_document_goes_whole_and_a_long_one_needs_a_word_in_common():
    assert "Be kind." in best("Résume.", relevant("a.txt", b"Be kind.")).text
    for prompt in ("Résume.", "", '" * ( -'):
        with pytest.raises(InputError, match=r"no word of the prompt is in the text of a\.txt"):
            sent(prompt, relevant("a.txt", "\n".join(FILLER).encode()))


def test_a_scanned_cover_is_named_and_needs_no_model_that_sees(book, tmp_path):
    import pypdf

    Pillow.new("RGB", (300, 400), "red").save(tmp_path / "cover.pdf")
    writer = pypdf.PdfWriter(clone_from=tmp_path / "cover.pdf")
    writer.append(io.BytesIO(book[2]), pages=(0, 30))
    writer.write(data := io.BytesIO())
    request = request_of(Question("fresco or lantern or error", documents=[relevant("a.pdf", data.getvalue())]))
    assert request.modalities() == {"text"} and request.warnings[-1].endswith("were left out: 1.")
    alone = sent("What is it?", relevant("a.pdf", (tmp_path / "cover.pdf").read_bytes()))
    assert sum(isinstance(part, Image) for part in alone) == 1


def test_the_worst_passages_give_way_and_the_best_never(book):
    request = request_of(Question("Who restored the fresco?", documents=[book[0]]))
    counts = []
    while smaller := shrink(request, 0.8):
        request = smaller
        counts.append(sum(isinstance(part, Passage) for part in request.parts()))
    assert counts == sorted(set(counts), reverse=True) and counts[-1] == 1
    assert "Okonkwo" in "".join(part.text for part in request.parts())


@given(st.text(st.characters(), max_size=40))
def test_no_question_is_search_syntax(question):
    assert 1 in SearchIndex(["one", "NEAR two"]).scores(f'{question} NEAR( "two')


@given(st.lists(st.sampled_from(["word ", "\n", "\n\n", "。", "猫" * 300, "a" * 900, ". "]), max_size=40))
def test_passages_lose_no_text(pieces):
    text = "".join(pieces)
    stretches = Searchable((reading.Document("a.txt", "text", (Text(text),)),)).stretches
    assert "".join(stretch.text for stretch in stretches) == text


def test_a_file_is_read_once_and_forgotten_with_its_node(monkeypatch):
    file = reading.DocumentFile("once.html", b"<p>Words")
    first = reading.read_document(file, 512, Watcher())
    monkeypatch.setattr(reading, "isolated", None)
    assert reading.read_document(file, 512, Watcher()) is first
    del file
    gc.collect()
    assert "once.html" not in [file.name for file in reading._READINGS]


@pytest.mark.slow
def test_a_real_model_gets_what_fits_and_the_pages_are_said(book, pipeline, tmp_path, monkeypatch):
    document, places, data = book
    job = Job(str(assets.gguf_folder() / "smollm2-Q8_0.gguf"), ModelOptions(context_length=1024))
    sampling = Sampling(max_new_tokens=20, temperature=0)
    [(result, _)] = ask(pipeline, job, [Question(manual.FACTS[1][1], sampling, documents=[document])], Watcher())
    pages = result.metadata["passages"]["book.pdf"]
    assert f"Of book.pdf, the model was sent only passages from {pages}." in result.warnings
    assert str(places[1]) in pages and result.metadata["input_tokens"] <= 1004
    monkeypatch.setenv("RESIDENT_LLM_RUNS_IN", "comfyui")
    with pytest.raises(ContextError, match="set pages to relevant on LLM Load Files"):
        ask(pipeline, job, [Question("Who?", documents=[documents.read("book.pdf", data, pages="1-9")])], Watcher())
    monkeypatch.delenv("RESIDENT_LLM_RUNS_IN")
    (tmp_path / "book.pdf").write_bytes(data)
    flags = ("--model", job.model, "--file", tmp_path / "book.pdf", "--pages", "relevant", "--dry-run", "--json")
    assert "Okonkwo" in json.loads(cli("run", manual.FACTS[1][1], *flags))["prompt"]
