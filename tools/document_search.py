"""The tool `documents`: search in the connected files, which are then not sent whole."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import InputError
from ..core.values import Text
from ..media.documents import Document
from ..media.passages import searchable
from .offers import OfferedTool, Returned, built_in, words

_PASSAGES = 4


def only_named(document: Document) -> Document:
    return replace(document, content=(Text("Search it with the tool documents."),), picks_passages=False)


def documents_tool(documents: Sequence[Document]) -> OfferedTool:
    if not documents:
        raise InputError("The tool documents has nothing to search. Connect LLM Load Files, or take it off the list.")

    def run(search: str) -> Returned:
        collection = searchable(tuple(documents))
        best = (collection.stretches[at] for at in sorted(collection.best_first(search)[:_PASSAGES]))
        found = [f"{stretch.document.name} {stretch.labelled}" for stretch in best if stretch.text]
        return Returned("\n".join(found) or "No passage has any of these words. Try others.")

    return built_in(
        "documents",
        "Searches the user's files, and gives the passages that match best, with their page numbers.",
        {"search": words("Words that the passage is likely to have, in the file's own language.")},
        run,
        required=["search"],
    )
