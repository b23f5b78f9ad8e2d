"""Compares a node's inputs in a run that waits with those in the run that is under way."""

from collections.abc import Collection

from ..saved.queued import Graph
from ..saved.variations import QueuedRun
from .walking import Input, inputs_of, kind_of, value_of

Changes = dict[str, str | int | float | bool]
_SPARE_CHARACTERS = 2000


def changes_in(waiting: Graph, running: Graph, node_id: str, may_differ: Collection[str]) -> Changes | None:
    """Gives the waiting run's own values, or None if it differs in another input, or in one that is not yet known."""
    theirs = inputs_of(waiting, node_id)
    ours = inputs_of(running, node_id)
    if not ours or kind_of(waiting, node_id) != kind_of(running, node_id) or theirs.keys() != ours.keys():
        return None
    changes: Changes = {}
    for name in ours:
        if QueuedRun(waiting, None).comparable(theirs[name]) == QueuedRun(running, None).comparable(ours[name]):
            continue
        value = value_of(waiting, Input(node_id, name))
        if name not in may_differ or not isinstance(value, str | int | float):
            return None
        # A far longer text would need a longer context, and so could push the running run's model off the card.
        if len(str(value)) > len(str(value_of(running, Input(node_id, name)))) + _SPARE_CHARACTERS:
            return None
        changes[name] = value
    return changes
