"""`pages: relevant`: of long documents, as many of the passages that bear on a question as there is room for."""

import collections
import itertools
from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import InputError
from ..core.values import Image, Part, Text, number_ranges
from ..llm_inputs import part_tokens
from ..media.documents import Document
from ..media.passages import Stretch, searchable

_USUAL_TOKENS = 6000  # a far longer context would take minutes to read, and small models lose their way in it
_LEAST_TOKENS = 1000
_SHORT_FILE_PASSAGES = 5
_PLACE_TOKENS = 8


def with_relevant_passages(documents: Sequence[Document], questions: Sequence[str], room: int | None) -> list[Document]:
    """Picks passages for the last of `questions`, and in turn for the earlier ones. Other documents stay whole.

    `room` is the tokens that the user's own context_length leaves.
    """
    searched = tuple(dict.fromkeys(document for document in documents if document.picks_passages))
    if not searched:
        return list(documents)
    collection = searchable(searched)
    stretches = collection.stretches
    tokens = _USUAL_TOKENS if room is None else max(room, _LEAST_TOKENS)
    *earlier, question = questions
    in_turn = itertools.zip_longest(collection.best_first(question), collection.best_first("\n".join(earlier)))
    matching = [at for pair in in_turn for at in pair if at is not None]
    order = list(dict.fromkeys([*matching[:1], *_of_short_files(stretches), *matching, *range(len(stretches))]))
    is_whole = len(_that_fit(order, stretches, tokens, is_whole=True)) == len(order)
    if not is_whole and not matching:
        raise InputError(
            f"pages is relevant, but no word of the prompt is in the text of {searched[0].name}. Ask in the "
            "document's own words and language, or choose pages by number. Scanned pages cannot be searched."
        )
    if not is_whole:
        order = _that_fit([at for at in order if stretches[at].text], stretches, tokens, is_whole=False)
    ranks = {at: rank for rank, at in enumerate(order)}
    contents: dict[Document, list[Text | Image]] = {document: [] for document in searched}
    for at in sorted(ranks):
        stretch = stretches[at]
        contents[stretch.document].append(stretch.as_passage(ranks[at], among=len(stretches)))
        contents[stretch.document] += _pictures(stretch, is_whole)

    def excerpt(document: Document) -> Document:
        warnings = () if is_whole else _about_scans(document, stretches)
        if not contents[document]:
            warnings += (f"Nothing of {document.name} was sent, since other files match the prompt better.",)
        return replace(document, content=tuple(contents[document]), warnings=(*document.warnings, *warnings))

    return [excerpt(document) if document.picks_passages else document for document in documents]


def _of_short_files(stretches: Sequence[Stretch]) -> list[int]:
    """Lists the stretches of short files, since a brief or a style guide matters even without the question's words."""
    counts = collections.Counter(stretch.document.name for stretch in stretches)
    return [at for at, stretch in enumerate(stretches) if counts[stretch.document.name] <= _SHORT_FILE_PASSAGES]


def _pictures(stretch: Stretch, is_whole: bool) -> list[Image]:
    """Returns a stretch's picture if it is wanted.

    A cover that happens to match must not call for a model that sees.
    """
    is_wanted = is_whole or stretch.document.sends_figures
    return [stretch.picture] if stretch.picture and is_wanted else []


def _that_fit(order: Sequence[int], stretches: Sequence[Stretch], tokens: float, is_whole: bool) -> list[int]:
    kept: list[int] = []
    for at in order:
        stretch = stretches[at]
        parts: list[Part] = [Text(stretch.heading + stretch.text), *_pictures(stretch, is_whole)]
        tokens -= _PLACE_TOKENS + sum(map(part_tokens, parts))
        if kept and tokens < 0:
            break
        kept.append(at)
    return kept


def _about_scans(document: Document, stretches: Sequence[Stretch]) -> tuple[str, ...]:
    pages = [stretch.first for stretch in stretches if not stretch.text and stretch.document.name == document.name]
    if not pages:
        return ()
    return (f"Scanned pages of {document.name} cannot be searched, and were left out: {number_ranges(pages)}.",)
