"""What the page's review of a dataset shows and changes."""

import contextlib
import functools
import io
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from PIL import Image as Pillow

from ...core import limits
from ...core.encodings import certain_text, decode_text
from ...core.errors import InputError
from ...core.repetition import before_loop
from ...core.watcher import Watcher
from ...dataset import metadata_file
from ...dataset.controls import Controls
from ...dataset.items import Item
from ...dataset.moves import follow_moves
from ...dataset.parts import AVOIDED, LOOPING, lacks_trigger
from ...dataset.picture import Picture
from ...dataset.report_lines import named
from ...dataset.store import FAILED, TO_REDO, ChangedError, Store, redo_mark
from ...dataset.stored import Stored
from ...dataset.text import digest, encoded, required_text
from ...dataset.versions import REPLACE, SAVE, TRIGGER, Step
from ...media.images import image_from_file
from ...media.video import video_from_file
from ...prompts.refusals import is_refusal, misses_its_image
from ...prompts.tag_list import TagList
from .claim_check import doubtful_claims
from .recipe import list_digest
from .terms import MOST_REMEMBERED_CAPTIONS, renamed_by_code, sentences_with, unknown_tags, with_tag_replaced

_THUMBNAIL_SIDE = 320
_MOST_QUOTED = 40  # characters of a search, in the name of its step
DUPLICATE = "duplicate"
DOUBTFUL = "doubtful"
MISSING = "no caption"
NO_TRIGGER = "no trigger"
REFUSAL = "refusal"
UNKNOWN_TAG = "unknown tag"


@dataclass
class Entry:
    name: str
    text: str = ""
    version: str = ""  # a digest of the caption's bytes, which a save must quote
    stamp: str = ""  # the image's size and time
    flags: list[str] = field(default_factory=list)
    problem: str = ""
    is_editable: bool = False
    is_corrected: bool = False
    earlier: str = ""  # what our last write replaced
    doubtful: list[str] = field(default_factory=list)  # its claims that the model would not confirm
    avoided: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # its tags that are not real
    controls: list[str] = field(default_factory=list)  # names in the control folder

    def with_tags_checked(self, vocabulary: TagList | None, trigger: str) -> "Entry":
        unknown = unknown_tags(self.text, vocabulary, trigger) if vocabulary else []
        return replace(self, unknown=unknown, flags=[*self.flags, UNKNOWN_TAG]) if unknown else self


@dataclass
class Replaced:
    changed: int = 0
    notes: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # names of the captions with a sentence that could not be mended


def entries(store: Store, trigger: str = "") -> list[Entry]:
    follow_moves(store)
    items = store.dataset.items()
    found = [entry_of(store, item, trigger) for item in items]
    controls = Controls(store.dataset, items)
    for item, entry in zip(items, found, strict=True):
        entry.controls = [control.name for control in controls.of(item)]
    counts = Counter(entry.text.casefold() for entry in found)
    for entry in found:
        if entry.text and counts[entry.text.casefold()] > 1:
            entry.flags.append(DUPLICATE)
    return found


def entry_of(store: Store, item: Item, trigger: str = "") -> Entry:
    entry = Entry(item.name)
    try:
        item.require_usable()
        picture = Picture(item)
        entry.stamp = picture.stamp
        stored = store.read(item.caption, picture)
        entry.text = _shown(stored.data)
        entry.version = _version(stored)
        writes = (
            version for version in store.record(item.caption.parent).versions_of(item.caption.name) if version.step
        )
        entry.earlier = _shown(next((version.before for version in writes), None))
        required_text(stored.data, item.caption.name)
        entry.is_editable = True
        entry.is_corrected = stored.caption.is_corrected
        entry.flags = list(dict.fromkeys([*stored.caption.flaws, *_flaws_in(entry.text)]))
        entry.doubtful = doubtful_claims(store, picture, entry.text)
        entry.avoided = stored.caption.avoided_in(entry.text)
        entry.flags += [flag for flag, words in ((DOUBTFUL, entry.doubtful), (AVOIDED, entry.avoided)) if words]
        entry.flags += [NO_TRIGGER] if lacks_trigger(entry.text, trigger) else []
        entry.problem = store.marks(item).get(FAILED, "")
    except InputError as error:
        entry.problem = str(error)
    if entry.problem:
        entry.flags.append(FAILED)
    elif not entry.text:
        entry.flags.append(MISSING)
    return entry


@functools.lru_cache(MOST_REMEMBERED_CAPTIONS)
def _flaws_in(text: str) -> tuple[str, ...]:
    """Lists the flaws that show in any caption's text, whichever program wrote it."""
    flaws = []
    if before_loop(text):
        flaws.append(LOOPING)
    if is_refusal(text) or misses_its_image(text):
        flaws.append(REFUSAL)
    return tuple(flaws)


def _shown(data: bytes | None) -> str:
    """Decodes a caption for showing, where a guess at its encoding will do."""
    text = certain_text(data)
    if text is not None:
        return text
    with contextlib.suppress(InputError):
        return decode_text(data or b"", "")[0].strip()
    return ""


def _version(stored: Stored) -> str:
    return digest(stored.data)


def save(store: Store, item: Item, text: str, version: str) -> list[str]:
    """Saves an edited caption, and returns notes on what could not follow the change."""
    stored = _as_shown(store, item, version)
    text = text.strip()
    _require_size(len(encoded(text)))
    store.make_folder_for(item)
    store.write(stored, stored.caption.corrected_to(text), store.new_step(SAVE, f"of {item.caption.name}"))
    return metadata_file.follow(store)


@dataclass(frozen=True)
class Replacement:
    """A search and its replacement. Like the page's search, it takes capitals and small letters alike."""

    old: str
    new: str
    whole: str = ""  # "word" or "tag", if `old` is not to match inside a longer one
    sentences: Mapping[str, str] | None = None  # for a word: the new form of each sentence, as the user was shown it

    def __call__(self, text: str) -> str:
        _require_size(len(text) + text.lower().count(self.old.lower()) * len(self.new))
        if self.whole == "tag":
            return with_tag_replaced(text, self.old, self.new)
        if not self.whole:
            return re.sub(re.escape(self.old), lambda found: self.new, text, flags=re.IGNORECASE)
        for sentence in sentences_with(text, self.old):
            if (new := self._new_form_of(sentence)) is not None:
                place = re.escape(sentence) if new else rf"{re.escape(sentence)} +| *{re.escape(sentence)}"
                text = re.sub(place, new.replace("\\", r"\\"), text, count=1)
        return text

    def _new_form_of(self, sentence: str) -> str | None:
        if self.sentences is None:
            return renamed_by_code(sentence, self.old, self.new)
        return self._without_their_triggers.get(sentence)

    @functools.cached_property
    def _without_their_triggers(self) -> dict[str, str]:
        """The sentences, also as the record holds them: without the trigger that stands in front."""
        pairs = dict(self.sentences or {})
        for old, new in list(pairs.items()):
            for comma in re.finditer(", ", old):
                if new.startswith(old[: comma.end()]):
                    pairs.setdefault(old[comma.end() :], new[comma.end() :])
        return pairs

    def is_left_in(self, text: str) -> bool:
        return self.whole == "word" and any(self._new_form_of(one) is None for one in sentences_with(text, self.old))

    def count_in(self, text: str) -> int:
        return len(re.findall(re.escape(self.old), text, re.IGNORECASE))


def replace_all(store: Store, items: Sequence[Item], replacement: Replacement, versions: Mapping[str, str]) -> Replaced:
    """Replaces in the items' captions, as one step. `versions` holds those of the captions that the user was shown."""
    if not replacement.old:
        raise InputError("Type the text that is to be replaced.")
    left = []

    def change(item: Item, stored: Stored, step: Step) -> bool:
        left.extend([item.name] if replacement.is_left_in(_shown(stored.data)) else [])
        return _replace_in(store, stored, replacement, step)

    detail = f"of “{replacement.old[:_MOST_QUOTED]}” with “{replacement.new[:_MOST_QUOTED]}”"
    replaced = _in_one_step(store, items, versions, (REPLACE, detail), change)
    replaced.left = left
    if left:
        replaced.notes.append(f"“{replacement.old}” was left in {named(left)}, for you to edit.")
    return replaced


def add_trigger(store: Store, items: Sequence[Item], trigger: str, versions: Mapping[str, str]) -> Replaced:
    def change(item: Item, stored: Stored, step: Step) -> bool:
        is_due = lacks_trigger(_shown(stored.data), trigger)
        if is_due:
            store.write(stored, stored.caption.with_trigger(trigger), step)
        return is_due

    return _in_one_step(store, items, versions, (TRIGGER, f"“{trigger[:_MOST_QUOTED]}”"), change)


def _in_one_step(
    store: Store,
    items: Sequence[Item],
    versions: Mapping[str, str],
    title: tuple[str, str],
    change: Callable[[Item, Stored, Step], bool],
) -> Replaced:
    """Changes each item under one step, whose kind and detail are `title`. `change` returns whether it wrote."""
    replaced = Replaced()
    with store.idle():
        step = store.new_step(*title)
        try:
            for item in items:
                try:
                    replaced.changed += change(item, _as_shown(store, item, versions.get(item.name)), step)
                except InputError as error:
                    replaced.notes.append(str(error))
        finally:
            replaced.notes += metadata_file.follow(store)
    return replaced


def _replace_in(store: Store, stored: Stored, replacement: Replacement, step: Step) -> bool:
    text = required_text(stored.data, stored.path.name)
    wanted = replacement(text).strip()
    if wanted == text:
        return False
    if replacement.whole == "word" and not wanted:
        raise InputError(f"{stored.path.name} says nothing else, and was left as it is.")
    caption = stored.caption.reworded(replacement)
    if replacement.count_in(caption.text) > replacement.count_in(wanted):
        # A match ran across two parts, and joining them again would bring it back.
        caption = stored.caption.corrected_to(wanted)
    store.write(stored, caption, step, text=wanted)
    return True


def _as_shown(store: Store, item: Item, version: str | None) -> Stored:
    item.require_usable()
    stored = store.read(item.caption, Picture(item))
    if version is not None and version != _version(stored):
        raise ChangedError(f"{item.caption.name} was changed meanwhile, and was left as it is.")
    required_text(stored.data, item.caption.name)
    return stored


def _require_size(size: int) -> None:
    if size > limits.CAPTION_BYTES:
        raise InputError(f"That text is over the limit of {limits.CAPTION_BYTES // 2**20} MiB for a caption.")


def mark_for_redo(store: Store, items: Sequence[Item], only: str = "") -> None:
    """Has the next run that names these items redo them, unless they are edited first.

    `only` is that run's list, if known.
    """
    for item in items:
        with contextlib.suppress(InputError):  # that run reports an unusable item
            item.require_usable()
            store.mark(item, TO_REDO, redo_mark(store.bytes_of(item.caption), list_digest(only)))


def thumbnail(item: Item) -> bytes:
    item.dataset.require_inside(item.path)
    if item.is_video:
        [image] = video_from_file(
            source=item.path, name=item.path.name, count=1, max_side=_THUMBNAIL_SIDE, watcher=Watcher()
        ).frames
    else:
        image = image_from_file(item.path, _THUMBNAIL_SIDE)
    jpeg = io.BytesIO()
    Pillow.open(io.BytesIO(image.png)).save(jpeg, "JPEG", quality=80)
    return jpeg.getvalue()
