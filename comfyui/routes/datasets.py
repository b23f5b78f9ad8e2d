"""One function for each route of the review of a dataset. Each keeps to the allowed folders."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ...core.errors import InputError
from ...core.watcher import Watcher
from ...tasks.caption import review, undo
from ...tasks.caption.dataset import Item
from ...tasks.caption.report import left_out_lines
from ...tasks.caption.store import ChangedError, Store
from ..inputs import dataset_from
from .bodies import Body, flag, text

_MOST_STEPS_OF_A_KIND = 30


def _store(body: Body) -> Store:
    place = {name: text(body, name, "") for name in ("folder", "output_folder", "extension")}
    return Store(dataset_from({**place, "recursive": flag(body, "recursive", False)}), Watcher())


def _items(store: Store, names: object) -> list[Item]:
    if not isinstance(names, list):
        raise InputError("names must be a list of the dataset's files.")
    by_name = {item.name: item for item in store.dataset.items()}
    if unknown := [name for name in names if not isinstance(name, str) or name not in by_name]:
        raise InputError(f"{store.dataset.folder} has no image or video {unknown[0]!r}.")
    return [by_name[name] for name in names]


def _undoing(undoing: undo.Undoing) -> Body:
    step = undoing.step
    return {
        "step": str(step.id),  # too large for JavaScript's numbers
        "what": str(step),
        "kind": step.kind,
        "files": len(undoing.changes),
        "restored": undoing.restored,
        "removed": undoing.removed,
        "kept": undoing.kept,
    }


def captions(body: Body) -> Body:
    with _store(body) as store:
        last = undo.History(store, only_shown=True).last()
        return {
            "folder": str(store.dataset.output),
            "entries": [vars(entry) for entry in review.entries(store)],
            "left_out": left_out_lines(store.dataset.left_out()),
            "undo": _undoing(last) if last else None,
        }


def captions_history(body: Body) -> Body:
    with _store(body) as store:
        undoings = undo.History(store, only_shown=True).undoings()
        return {"steps": [_undoing(undoing) for undoing in _worth_listing(undoings)]}


def _worth_listing(undoings: Iterable[undo.Undoing]) -> Iterator[undo.Undoing]:
    """An afternoon's edits must not push the run before them out of reach."""
    counts = Counter[str]()
    for undoing in undoings:
        counts[undoing.step.kind] += 1
        if counts[undoing.step.kind] <= _MOST_STEPS_OF_A_KIND:
            yield undoing


def captions_save(body: Body) -> Body:
    with _store(body) as store:
        [item] = _items(store, [text(body, "name")])
        try:
            notes = review.save(store, item, text(body, "text"), text(body, "version"))
        except ChangedError:
            return {"saved": False, "entry": vars(review.entry_of(store, item)), "notes": []}
        return {"saved": True, "entry": vars(review.entry_of(store, item)), "notes": notes}


def captions_replace(body: Body) -> Body:
    if not isinstance(versions := body.get("versions", {}), dict):
        raise InputError("versions must give each name the version that was shown.")
    with _store(body) as store:
        items = _items(store, body.get("names"))
        return vars(review.replace_all(store, items, old=text(body, "old"), new=text(body, "new"), versions=versions))


def captions_redo(body: Body) -> Body:
    with _store(body) as store:
        review.mark_for_redo(store, _items(store, body.get("names")), only=text(body, "only", ""))
    return {}


def captions_undo(body: Body) -> Body:
    with _store(body) as store:
        done = undo.undo(store, text(body, "step", ""), only_shown=True)
        return {"report": str(done), "is_whole": not (done.kept or done.notes)}


def captions_thumbnail(query: Body) -> bytes:
    dataset = dataset_from({"folder": text(query, "folder")})
    return review.thumbnail(dataset.item(text(query, "name")))
