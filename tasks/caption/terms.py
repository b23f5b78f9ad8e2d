"""The words and tags that recur in a dataset's captions, and taking one out or renaming it."""

import functools
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ...dataset.phrases import pattern_for
from ...prompts.prompt_syntax import bare, is_tag_list, spliced, split_sentences, split_tags, tag_key
from ...prompts.quotes import without_quotes
from ...prompts.tag_list import TagList
from ...prompts.words import SMALL_WORDS

MOST_REMEMBERED_CAPTIONS = 8192  # Review reads a whole folder again after each edit
_MOST_TERMS = 40
_WORD = re.compile(r"\w+(?:-\w+)*|[^\w\s]")
_WEIGHTED = re.compile(r"\(+(.+?)(?::[\d.]+)?\)+")
_PLAIN_CONSONANT = re.compile("[b-df-gj-np-tv-z]", re.IGNORECASE)
_COVERS = 0.8  # a pair that holds this share of a word's uses stands for it


@dataclass(frozen=True)
class Term:
    text: str
    is_tag: bool
    names: list[str]  # the names of the files whose captions have the term


def frequent_terms(captions: Mapping[str, str]) -> list[Term]:
    names: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
    for name, caption in captions.items():
        for key in _distinct_terms_in(caption):
            names[key].append(name)
    terms = [Term(text, is_tag, found) for (text, is_tag), found in names.items() if len(found) > 1]
    covered = {
        word
        for term in terms
        if not term.is_tag and " " in term.text
        for word in term.text.split()
        if len(term.names) >= _COVERS * len(names[word, False])
    }
    shown = (term for term in terms if term.is_tag or term.text not in covered)
    return sorted(shown, key=lambda term: (-len(term.names), term.text))[:_MOST_TERMS]


@functools.lru_cache(MOST_REMEMBERED_CAPTIONS)
def _distinct_terms_in(caption: str) -> tuple[tuple[str, bool], ...]:
    return tuple(dict.fromkeys((sys.intern(text), is_tag) for text, is_tag in _terms_in(caption)))


def _terms_in(caption: str) -> Iterator[tuple[str, bool]]:
    for sentence in (sentence for line in caption.splitlines() for sentence in split_sentences(line)):
        if _holds_tags(sentence):
            yield from ((_key(tag), True) for tag in split_tags(sentence) if _key(tag))
            continue
        words = _WORD.findall(without_quotes(sentence).lower())
        yield from ((word, False) for word in words if _has_content(word))
        yield from ((" ".join(pair), False) for pair in itertools.pairwise(words) if all(map(_has_content, pair)))


def _unweighted(tag: str) -> str:
    words = bare(tag).removesuffix(".")
    weighted = _WEIGHTED.fullmatch(words)
    return weighted[1] if weighted else words


def _key(tag: str) -> str:
    return tag_key(_unweighted(tag))


def _holds_tags(sentence: str) -> bool:
    return is_tag_list(sentence) and not (sentence.endswith(".") and len(split_tags(sentence)) < 4)


def _has_content(word: str) -> bool:
    return word[0].isalnum() and word not in SMALL_WORDS


def with_tag_replaced(text: str, term: str, new: str) -> str:
    """Replaces a whole tag. Where `new` is empty, the comma beside it goes too."""
    return re.sub(r"[^\r\n]+", lambda line: _with_tag_replaced(line[0], term, new), text)


def _with_tag_replaced(line: str, term: str, new: str) -> str:
    for sentence in split_sentences(line):
        tags = split_tags(sentence)
        if not any(_key(tag) == term for tag in tags):
            continue
        is_there = not new or any(_key(tag) == tag_key(new) != term for tag in tags)
        kept = [tag for tag in tags if not (is_there and _key(tag) == term)]
        changed = "".join(tag.replace(_unweighted(tag), new) if _key(tag) == term else tag for tag in kept)
        line = line.replace(sentence, bare(changed), 1)
    return line


def uses_of(text: str, term: str) -> list[re.Match[str]]:
    """Finds a word where it stands whole. What is said in quotes stays as it was said."""
    return list(re.finditer(rf"(?<!\w[-_]){pattern_for(term).pattern}(?![-_]\w)", without_quotes(text), re.IGNORECASE))


def sentences_with(text: str, term: str) -> list[str]:
    return [sentence for line in text.splitlines() for sentence in split_sentences(line) if uses_of(sentence, term)]


def renamed_by_code(sentence: str, term: str, new: str) -> str | None:
    """Renames a term in a sentence, or gives None if the words around it may have to change, which a model must do."""
    uses = uses_of(sentence, term)
    follows_an_article = any(re.search(r"\ban? $", sentence[: use.start()], re.IGNORECASE) for use in uses)
    may_change_an_article = follows_an_article and not all(_PLAIN_CONSONANT.match(words) for words in (term, new))
    may_change_a_verb = not new or term.endswith("s") != new.endswith("s")
    if (may_change_an_article or may_change_a_verb) and not _holds_tags(sentence):
        return None
    renamed = spliced(sentence, {use.span(): new[:1].upper() + new[1:] if use[0][0].isupper() else new for use in uses})
    return renamed if new else ", ".join(filter(None, (" ".join(bare(tag).split()) for tag in split_tags(renamed))))


def unknown_tags(caption: str, vocabulary: TagList, trigger: str) -> list[str]:
    """Lists the tags of a caption in booru tags that are not real. A caption in other phrases has none."""
    own = set(map(tag_key, split_tags(trigger)))
    sentences = (sentence for line in caption.splitlines() for sentence in split_sentences(line))
    tags = [_unweighted(tag) for sentence in sentences if _holds_tags(sentence) for tag in split_tags(sentence)]
    unknown = [tag for tag in tags if tag and tag_key(tag) not in own and not vocabulary.real(tag)]
    return unknown if len(unknown) <= len(tags) / 2 else []
