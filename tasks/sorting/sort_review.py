"""What the page's review of a sorted folder shows and changes."""

from collections.abc import Sequence

from ...core.errors import InputError
from ...dataset.items import Item
from ...dataset.store import Store
from ...media.images import reduced_picture
from .findings import Findings, Ruling
from .moving import Moved, Rejects
from .verdicts import SortVerdict, current, is_sorted, verdicts_of

_UNSEEN = "The last run has not seen it as it is now. Run the node again."
_MOST_READ = 24
_TRIED_SIDE = 64


def stored_verdicts(store: Store) -> list[SortVerdict]:
    """Derives verdicts by the last run's rules, for the images that are still there as it saw them."""
    findings = Findings.stored(store)
    if not findings.rules:
        raise InputError(f"{store.dataset.folder} has not been sorted yet. Run the node first.")
    return verdicts_of(current(findings, store.dataset.items()), findings.rules)


def without_a_verdict(store: Store, verdicts: Sequence[SortVerdict]) -> dict[str, str]:
    """Gives the reason for each image that the last run could not judge, or has not seen as it is now."""
    judged = {verdict.name for verdict in verdicts}
    reasons: dict[str, str] = {}
    for item in store.dataset.items():
        if is_sorted(item) and item.name not in judged:
            reasons[item.name] = _fault_of(item) if len(reasons) < _MOST_READ else _UNSEEN
    return reasons


def _fault_of(item: Item) -> str:
    try:
        item.dataset.require_inside(item.path)
        reduced_picture(item.path, _TRIED_SIDE)
    except InputError as error:
        return str(error)
    return _UNSEEN


def overrule(store: Store, name: str, ruling: Ruling) -> Moved | None:
    """Saves the user's ruling, which holds for later runs too. Keeping an image that has been moved brings it back."""
    with store.idle():
        findings = Findings.stored(store)
        rejects = Rejects(store)
        is_away = name in rejects.names()
        if name not in findings.by_name and not is_away:
            raise InputError(f"{name} has no verdict. Run the node again.")
        if name in findings.by_name:
            findings.change(name, ruling=ruling)
            findings.save([name])
        return rejects.bring_back([name]) if ruling == "keep" and is_away else None


def apply_shown(store: Store, names: Sequence[str]) -> Moved:
    """Moves those of the images shown as dropped that still are."""
    with store.idle():
        dropped = {verdict.name: verdict for verdict in stored_verdicts(store) if verdict.is_dropped}
        return Rejects(store).take([dropped[name] for name in dict.fromkeys(names) if name in dropped])


def undo_sorting(store: Store) -> Moved:
    with store.idle():
        return Rejects(store).bring_back()
