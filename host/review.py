"""One function for each route of the review of a dataset. Each keeps to the allowed folders."""

from ..core.errors import InputError
from ..core.watcher import Watcher
from ..tasks.dataset import review, undo
from ..tasks.dataset.files import Item
from ..tasks.dataset.store import ChangedError, Store
from .bodies import Body, flag, text
from .captioning import dataset_of


def _store(body: Body) -> Store:
    place = {name: text(body, name, "") for name in ("folder", "output_folder", "extension")}
    return Store(dataset_of({**place, "recursive": flag(body, "recursive", False)}), Watcher())


def _items(store: Store, names: object) -> list[Item]:
    if not isinstance(names, list):
        raise InputError("names must be a list of the dataset's files.")
    by_name = {item.name: item for item in store.dataset.items()}
    if unknown := [name for name in names if not isinstance(name, str) or name not in by_name]:
        raise InputError(f"{store.dataset.folder} has no image or video {unknown[0]!r}.")
    return [by_name[name] for name in names]


def captions(body: Body) -> Body:
    with _store(body) as store:
        step = undo.last_step(store)
        last = step and {"what": undo.described(step), "kind": step.kind, "files": undo.files_in(store, step)}
        return {"folder": str(store.dataset.output), "entries": list(map(vars, review.entries(store))), "undo": last}


def captions_save(body: Body) -> Body:
    with _store(body) as store:
        [item] = _items(store, [text(body, "name")])
        try:
            review.save(store, item, text(body, "text"), text(body, "version"))
        except ChangedError:
            return {"saved": False, "entry": vars(review.entry_of(store, item))}
        return {"saved": True, "entry": vars(review.entry_of(store, item))}


def captions_replace(body: Body) -> Body:
    with _store(body) as store:
        return {
            "changed": review.replace_all(store, _items(store, body.get("names")), text(body, "old"), text(body, "new"))
        }


def captions_redo(body: Body) -> Body:
    with _store(body) as store:
        review.mark_for_redo(store, _items(store, body.get("names")))
    return {}


def captions_undo(body: Body) -> Body:
    with _store(body) as store:
        return {"report": str(undo.undo(store))}


def captions_thumbnail(query: Body) -> bytes:
    dataset = dataset_of({"folder": text(query, "folder")})
    return review.thumbnail(dataset.item(text(query, "name")))
