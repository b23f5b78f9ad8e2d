"""What the page's review of a dataset shows and changes."""

import contextlib
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from PIL import Image as Pillow

from ...core import limits
from ...core.encodings import decode_text
from ...core.errors import InputError
from ...core.repetition import before_loop
from ...core.storage import write_atomically
from ...core.watcher import Watcher
from ...media.images import image_from_file
from ...media.video import video_from_file
from .caption import LOOPING
from .files import Item
from .source import Picture
from .store import FAILED, REDO, ChangedError, Store, Stored
from .text import certain_text, digest, encoded, fingerprint, required_text

_THUMBNAIL_SIDE = 320
DUPLICATE, MISSING = "duplicate", "no caption"


@dataclass
class Entry:
    name: str
    text: str = ""
    version: str = ""  # saving must quote it
    stamp: str = ""  # changes with the image
    flags: list[str] = field(default_factory=list)
    problem: str = ""
    is_editable: bool = False
    is_corrected: bool = False
    earlier: str = ""  # what our last write replaced


def entries(store: Store) -> list[Entry]:
    found = [entry_of(store, item) for item in store.dataset.items()]
    counts = Counter(entry.text.casefold() for entry in found)
    for entry in found:
        if entry.text and counts[entry.text.casefold()] > 1:
            entry.flags.append(DUPLICATE)
    return found


def entry_of(store: Store, item: Item) -> Entry:
    entry = Entry(item.name)
    try:
        item.require_usable()
        picture = Picture(item)
        entry.stamp, stored = picture.stamp, store.read(item.caption, picture.gave)
        entry.text, entry.version = _shown(stored.data), _version(stored)
        entry.earlier = _shown(stored.version.before) if stored.version else ""
        required_text(stored.data, item.caption.name)
        entry.is_editable, entry.is_corrected = True, stored.caption.is_corrected
        entry.flags = list(dict.fromkeys(stored.caption.flaws + [LOOPING] * bool(before_loop(entry.text))))
        entry.problem = store.marks(item).get(FAILED, "")
    except InputError as error:
        entry.problem = str(error)
    entry.flags += [FAILED] if entry.problem else [] if entry.text else [MISSING]
    return entry


def _shown(data: bytes | None) -> str:
    """A guess will do for showing."""
    if (text := certain_text(data)) is not None:
        return text
    with contextlib.suppress(InputError):
        return decode_text(data or b"", "")[0].strip()
    return ""


def _version(stored: Stored) -> str:
    return digest(stored.data)


def save(store: Store, item: Item, text: str, version: str) -> None:
    item.require_usable()
    if _version(stored := store.read(item.caption)) != version:
        raise ChangedError
    required_text(stored.data, item.caption.name)
    if len(data := encoded(text.strip())) > limits.CAPTION_BYTES:
        raise InputError(f"That text is over the limit of {limits.CAPTION_BYTES // 2**20} MiB for a caption.")
    with store.unchanged(stored):
        write_atomically(item.caption, data)
        store.record(item.caption.parent).unmark(item.caption.name)


def replace_all(store: Store, items: Sequence[Item], old: str, new: str) -> int:
    """How many captions changed. It is one step, which can be undone."""
    if not old:
        raise InputError("Type the text that is to be replaced.")
    changed = 0
    with store.idle():
        step = store.new_step("replace")
        for item in items:
            with contextlib.suppress(InputError):  # the review shows what is wrong with it
                item.require_usable()
                stored = store.read(item.caption, Picture(item).gave)
                text = required_text(stored.data, item.caption.name)
                if old in text and old != new and len(text) + text.count(old) * len(new) < limits.CAPTION_BYTES:
                    store.write(stored, stored.caption.corrected_to(text.replace(old, new).strip()), step)
                    changed += 1
    return changed


def mark_for_redo(store: Store, items: Sequence[Item]) -> None:
    """The next run that names them in `only` redoes them, unless they are edited first."""
    for item in items:
        with contextlib.suppress(InputError):  # that run reports it
            item.require_usable()
            store.mark(item, REDO, fingerprint(store.bytes_of(item.caption)))


def thumbnail(item: Item) -> bytes:
    item.dataset.require_inside(item.path)
    if item.is_video:
        [image] = video_from_file(item.path, item.path.name, 1, _THUMBNAIL_SIDE, Watcher()).frames
    else:
        image = image_from_file(item.path, _THUMBNAIL_SIDE)
    Pillow.open(io.BytesIO(image.png)).save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return jpeg.getvalue()
