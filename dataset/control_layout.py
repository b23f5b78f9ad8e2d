"""Lays control pictures out for a trainer that finds each only under its picture's very name."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from ..core.storage import disk_errors
from .controls import Controls
from .items import Item
from .report_lines import named

_COPIES = ".resident-llm-controls"  # a hidden folder, so that no trainer takes the copies for pictures of the set


@dataclass(frozen=True)
class ControlRules:
    trainer: str
    suffixes: frozenset[str]
    takes_several: bool  # whether a picture may have several controls, each in a folder of its own


def control_folders(controls: Controls, items: Sequence[Item], rules: ControlRules | None) -> list[Path]:
    """Gives the folders in which the trainer finds the controls of one folder's pictures, copied there if need be."""
    dataset = items[0].dataset
    if not dataset.control:
        return []
    own = dataset.control / Path(items[0].name).parent
    if not rules:
        return [own]
    paired = {item: [control.path for control in controls.of(item)] for item in items}
    _require_usable(paired, rules)
    names = {path: _name_for(path, item) for item, paths in paired.items() for path in paths}
    with disk_errors(own):
        there = {path for path in own.iterdir() if path.suffix.lower() in rules.suffixes}
    if there == {own / name for name in names.values()}:
        return [own]
    for path in names:
        dataset.require_inside(path)
    kind = "clips" if items[0].is_video else "images"
    root = items[0].path.parent / _COPIES / kind
    dataset.require_inside(root)
    return _copied(paired, root)


def _name_for(control: Path, item: Item) -> str:
    return item.path.stem + control.suffix.lower()


def _require_usable(paired: Mapping[Item, Sequence[Path]], rules: ControlRules) -> None:
    if with_none := [item.name for item, paths in paired.items() if not paths]:
        raise InputError(f"{rules.trainer} needs a control for each picture, and these have none: {named(with_none)}.")
    if not rules.takes_several and (with_more := [item.name for item, paths in paired.items() if len(paths) > 1]):
        raise InputError(
            f"{rules.trainer} takes one control for each picture, and these have more: {named(with_more)}."
        )
    if unread := [
        path.name for paths in paired.values() for path in paths if path.suffix.lower() not in rules.suffixes
    ]:
        raise InputError(f"{rules.trainer} cannot read these controls. Save them as PNG: {named(unread)}.")


def _copied(paired: Mapping[Item, Sequence[Path]], root: Path) -> list[Path]:
    folders = [root / str(number) for number in range(1, max(map(len, paired.values())) + 1)]
    with disk_errors(root):
        if os.path.lexists(root):
            shutil.rmtree(root)
        for item, paths in paired.items():
            for folder, path in zip(folders, paths, strict=False):
                folder.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / _name_for(path, item))
    return folders
