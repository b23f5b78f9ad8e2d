"""Works out what `metadata.jsonl` should hold, given the captions and their history.

A row mirrors a caption if its text is one that the caption has had. Such a row follows every change and every rename.
Any other row is the user's own: it follows its picture's name, and only write_metadata changes its text.
"""

import contextlib
import itertools
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..core.encodings import certain_text
from ..core.errors import InputError
from ..core.storage import write_atomically
from .metadata_rows import MetadataRow, joined, rows_of
from .picture import Picture
from .renames import is_set_aside
from .store import Store, is_a_captions_name
from .text import digest, encoded, fingerprint
from .versions import METADATA, Version

# Marks in the record, each under a digest of a row.
_SPELLINGS = f"{METADATA}/spellings"  # the line as the user spelt it, for an undo to put back
_SUBJECTS = f"{METADATA}/subjects"  # the picture that a row of the user's own is about
_AWAY = f"{METADATA}/away"  # the line of a picture that has gone, under the picture's digest, in case it comes back


@dataclass(frozen=True, eq=False)
class _Known:
    """A caption that a record knows, and whose picture is there."""

    path: Path
    picture: Picture
    name: str  # the picture's name, as a row has it
    text: str  # empty if the caption is missing, or not UTF-8
    lineage: Sequence[Version]
    texts: frozenset[str]  # the fingerprints of every text that the caption has held

    @property
    def kind(self) -> tuple[str, str]:
        return posixpath.dirname(self.name), self.path.suffix

    @property
    def is_ours(self) -> bool:
        """Whether a step wrote the caption where there was none."""
        return any(each.step and not each.reverts and not certain_text(each.before) for each in self.lineage)

    @property
    def is_emptied_by_a_step(self) -> bool:
        newest = self.lineage[0]
        return not self.text and (bool(newest.reverts) or newest.after == fingerprint(b""))

    def is_mirrored_by(self, row: MetadataRow) -> bool:
        return row.text is not None and (row.text == self.text != "" or _text_fingerprint(row.text) in self.texts)


@dataclass
class _Followed:
    rows: list[MetadataRow] = field(default_factory=list)  # the rows as they should be
    mirrored: set[_Known] = field(default_factory=set)
    subjects: dict[str, str] = field(default_factory=dict)
    away: dict[str, str] = field(default_factory=dict)


class Mirror:
    """One folder's `metadata.jsonl`, against the captions as they are when this is made."""

    def __init__(self, store: Store, folder: Path) -> None:
        self._store = store
        self._folder = folder
        self._pictures_folder = store.dataset.folder / folder.relative_to(store.dataset.output)
        self._spellings = store.record(folder).marks(_SPELLINGS)
        self._subjects = store.record(folder).marks(_SUBJECTS)
        self._away = store.record(folder).marks(_AWAY)
        self._gone: dict[tuple[str, str], str] = {}  # pictures that have gone, by each stem and text of their captions
        self._known = [known for inner in store.recorded_folders(folder) for known in self._known_in(inner)]
        self._by_stem = defaultdict(list)  # captions, under each stem that they have had
        self._by_picture = defaultdict(list)
        for known in self._known:
            for picture in {version.picture for version in known.lineage}:
                self._by_picture[picture].append(known)
            for name in {known.path.name, *(version.written_as for version in known.lineage)}:
                self._by_stem[_stem(name)].append(known)

    def is_the_same(self, one: bytes | None, other: bytes | None) -> bool:
        """Whether two states of the file differ only in what follows from the captions."""
        meanings = [sorted(row.meaning for row in self._followed(rows_of(data)).rows) for data in (one, other)]
        return meanings[0] == meanings[1]

    def follow(self) -> None:
        path = self._folder / METADATA
        data = self._store.bytes_of(path)
        if data is None:
            return
        old_rows = rows_of(data)
        followed = self._followed(old_rows)
        self._remember(followed.mirrored)
        self._mark(_SUBJECTS, dict(followed.subjects.items() - self._subjects.items()))
        self._mark(_AWAY, followed.away)
        self._mark(_SPELLINGS, _unusual_spellings(old_rows, followed.rows))
        if followed.rows != old_rows:
            with self._store.writing_in(self._folder):
                write_atomically(path, joined(followed.rows, like=data), makes_folder=False)

    def _followed(self, old_rows: Sequence[MetadataRow]) -> _Followed:
        followed = _Followed()
        for row in old_rows:
            self._place(row, followed)
        listed = {row.name for row in followed.rows}
        for known in self._known:
            line = self._away.get(known.lineage[0].picture)
            if line and known.name not in listed:  # the row's picture has come back
                self._place(MetadataRow.read(line).with_name(known.name), followed)
                listed.add(known.name)

        kinds = {known.kind for known in followed.mirrored} if old_rows else self._kinds_of_the_dataset()
        listed = {row.name for row in followed.rows}
        for known in self._known:
            if known.kind in kinds and known.name not in listed and known.text and known.is_ours:
                followed.rows.append(MetadataRow.of({"file_name": known.name, "text": known.text}))
                followed.mirrored.add(known)
                listed.add(known.name)
        return followed

    def _place(self, row: MetadataRow, followed: _Followed) -> None:
        mirrors = [known for known in self._candidates(row) if known.is_mirrored_by(row)]
        if mirrored := next((known for known in mirrors if known not in followed.mirrored), None):
            followed.mirrored.add(mirrored)
            followed.rows += self._mirroring(row, mirrored)
        elif picture := self._gone_picture_of(row):
            followed.away[picture] = row.line
        elif subject := self._subject_of(row):
            renamed = self._as_spelt(row.with_name(subject.name))
            followed.rows.append(renamed)
            followed.subjects[digest(renamed.meaning)] = subject.lineage[0].picture
        else:
            followed.rows.append(row)

    def _gone_picture_of(self, row: MetadataRow) -> str:
        """Returns the digest of the row's picture if that has gone, or else a blank.

        Such a row would fail a trainer, or give its text to the picture that has taken its name.
        """
        picture = self._subjects.get(digest(row.meaning)) or self._gone.get(
            (_stem(row.name), _text_fingerprint(row.text or ""))
        )
        if not picture or self._by_picture.get(picture):
            return ""
        is_name_free = not os.path.lexists(self._pictures_folder / row.name)
        return picture if is_name_free or any(known.name == row.name for known in self._candidates(row)) else ""

    def _subject_of(self, row: MetadataRow) -> _Known | None:
        """Finds the caption whose picture a row of the user's own is about.

        The row's text does not tell, and another picture may have taken its name since.
        """
        picture = self._subjects.get(digest(row.meaning))
        if picture and self._by_picture[picture]:
            return min(self._by_picture[picture], key=lambda known: known.name != row.name)
        likeliest = next(iter(self._candidates(row)), None)
        if likeliest and likeliest.name != row.name and os.path.lexists(self._pictures_folder / row.name):
            return None
        return likeliest

    def _candidates(self, row: MetadataRow) -> list[_Known]:
        """Lists the captions whose picture has had the row's name, the likeliest first."""
        folder = posixpath.dirname(row.name)
        alike = self._by_stem.get(_stem(row.name), []) if row.fields else []
        found = [known for known in alike if posixpath.dirname(known.name) == folder]
        # The picture is in another subfolder now.
        if not found and not os.path.lexists(self._pictures_folder / row.name):
            found = [known for known in alike if known.is_mirrored_by(row)]
        own_suffix = f".{self._store.dataset.extension}"

        def differences(known: _Known) -> tuple[bool, bool, bool]:
            return known.name != row.name, known.text != row.text, known.path.suffix != own_suffix

        return sorted(found, key=differences)

    def _mirroring(self, row: MetadataRow, known: _Known) -> list[MetadataRow]:
        if not known.is_emptied_by_a_step:
            return [self._as_spelt(row.changed(known.name, known.text or row.text))]
        emptied = row.changed(known.name, "")
        is_the_users = row.has_other_columns or row.text == "" or digest(emptied.meaning) in self._spellings
        return [self._as_spelt(emptied)] if is_the_users else []

    def _kinds_of_the_dataset(self) -> set[tuple[str, str]]:
        dataset = self._store.dataset
        kinds = {known.kind for known in self._known if known.path.suffix == f".{dataset.extension}"}
        return {(folder, suffix) for folder, suffix in kinds if dataset.recursive or not folder}

    def _as_spelt(self, row: MetadataRow) -> MetadataRow:
        spelt = self._spellings.get(digest(row.meaning))
        return row if spelt is None else MetadataRow.read(spelt)

    def _mark(self, name: str, marks: Mapping[str, str]) -> None:
        if not marks:
            return
        record = self._store.record(self._folder)
        with self._store.writing_in(self._folder), record.all_or_nothing():
            for kind, detail in marks.items():
                record.mark(name, kind, detail)

    def _remember(self, mirrored: Iterable[_Known]) -> None:
        """Records a text or a name that came from outside our steps, so that its row is still a mirror next time."""
        for known in sorted(mirrored, key=lambda known: known.path):
            has_its_name = any(version.written_as == known.path.name for version in known.lineage)
            if known.text and not (has_its_name and _text_fingerprint(known.text) in known.texts):
                stored = self._store.read(known.path, known.picture)
                self._store.adopt(stored, stored.caption)

    def _known_in(self, folder: Path) -> Iterator[_Known]:
        pictures = self._store.pictures_for(folder)
        for name, lineage in self._store.record(folder).lineages().items():
            picture = pictures.get(_stem(name))
            if not is_a_captions_name(posixpath.basename(name)):
                continue
            texts = _texts_of(lineage)
            if not picture or is_set_aside(name):
                stems = {_stem(name), *(_stem(version.written_as) for version in lineage)}
                self._gone |= dict.fromkeys(itertools.product(stems, texts), lineage[0].picture)
                continue
            with contextlib.suppress(InputError):  # Review shows what is wrong with the caption
                yield _Known(
                    path=folder / name,
                    picture=picture,
                    name=picture.item.path.relative_to(self._pictures_folder).as_posix(),
                    text=certain_text(self._store.bytes_of(folder / name)) or "",
                    lineage=lineage,
                    texts=texts,
                )


def _unusual_spellings(old_rows: Sequence[MetadataRow], rows: Sequence[MetadataRow]) -> dict[str, str]:
    """Returns the lines of the rows that change, where we would not write them again just as they are."""
    lines = {row.line for row in rows}
    return {
        digest(row.meaning): row.line
        for row in old_rows
        if row.line not in lines
        and (not row.text or row.line != MetadataRow.of((row.fields or {}) | {"text": row.text}).line)
    }


def _texts_of(lineage: Sequence[Version]) -> frozenset[str]:
    earlier = (_text_fingerprint(certain_text(version.before) or "") for version in lineage)
    return frozenset({*earlier, *(version.after for version in lineage)})


def _text_fingerprint(text: str) -> str:
    return fingerprint(encoded(text))


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]
