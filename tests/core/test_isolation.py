"""Whatever a library does with a file, a schema or a template, it can be stopped and its cost has a cap."""

import os
import threading
from pathlib import Path

import psutil
import pytest
from support import documents, samples

from resident_llm.core import limits
from resident_llm.core.errors import InputError, ModelError, StoppedError
from resident_llm.core.process import isolated
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher
from resident_llm.llm_staging import has_weights
from resident_llm.media.documents import DocumentFile, read_document


def helpers():
    children = psutil.Process().children()
    return [child for child in children if child.status() != psutil.STATUS_ZOMBIE and "--helper" in child.cmdline()]


@pytest.fixture(autouse=True)
def no_helper_waits():
    isolated._SPARE.dismiss()


@pytest.fixture(scope="module")
def long_document():
    return documents.word(160_000)


def is_at_work():
    return any(helper.memory_info().rss > 150e6 for helper in helpers())


def test_plain_text_starts_no_process_and_other_documents_share_one():
    assert documents.text_of("a.csv", b"a,b") == "a,b" and not helpers()
    documents.read("a.html", documents.page(1))
    [first] = helpers()
    with pytest.raises(InputError, match="damaged"):
        documents.read("a.pdf", b"%PDF-")
    assert documents.text_of("a.docx", documents.word(1, "Hello")) == "Hello" and helpers() == [first]


def test_stop_ends_a_reader_in_the_middle_of_a_librarys_call(long_document):
    with pytest.raises(StoppedError):
        read_document(DocumentFile("a.docx", long_document), 512, Watcher(stopped=is_at_work))
    assert not helpers()


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("HELPER_BYTES", 150 * 2**20, "more memory than the limit of 150 MiB"), ("DOCUMENT_SECONDS", 0.2, "longer than")],
)
def test_a_reader_that_takes_too_much_is_ended(long_document, monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"Reading a.docx takes {message}"):
        documents.read("a.docx", long_document)
    assert not helpers()


def test_a_crash_names_the_file_and_the_next_one_is_read(long_document):
    crash = Watcher(stopped=lambda: is_at_work() and bool(helpers()[0].kill()))
    with pytest.raises(InputError, match=r"Reading a\.docx crashed"):
        read_document(DocumentFile("a.docx", long_document), 512, crash)
    assert documents.text_of("a.html", b"<p>Fine") == "Fine"


def test_a_helper_that_died_while_it_waited_is_replaced():
    documents.read("a.html", b"One")
    [waiting] = helpers()
    waiting.kill()
    while waiting.status() != psutil.STATUS_ZOMBIE:
        threading.Event().wait(0.01)
    assert documents.text_of("a.html", b"Two") == "Two"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "takes longer"),
        ("{% for a in range(99999) %}{{ messages[0].role * 9999999 }}{% endfor %}", "takes more memory"),
    ],
)
def test_a_runaway_chat_template_is_refused_before_the_weights_come(
    hub, scripted, pipeline, monkeypatch, template, message
):
    monkeypatch.setattr(limits, "TEMPLATE_SECONDS", 1 if "longer" in message else 60)
    hub.add("a/b", samples.model_files(template=template))
    with pytest.raises(ModelError, match=f"The chat template of a/b {message}"):
        pipeline.answer(Job("a/b"), [samples.request("?")], Watcher())
    assert not has_weights(Path(os.environ["RESIDENT_LLM_HOME"]), "a/b")
