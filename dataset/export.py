"""The file that tells a trainer where a dataset is. Its keys follow each trainer's own schema."""

import contextlib
import json
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import tomlkit
import yaml

from ..core.errors import InputError
from ..media.containers import open_media, video_stream
from .control_layout import ControlRules, control_folders
from .controls import Controls
from .items import AID_FOLDER, Dataset, Item, LeftOut, repeats_of
from .report_lines import named
from .store import Store
from .text import encoded
from .versions import CLIP_LIST, EXPORTS, IMAGE_LIST, Step

_IMAGES = frozenset({".png", ".jpg", ".jpeg", ".webp"})
_VIDEOS = frozenset({".mp4", ".avi", ".mov", ".webm", ".mkv", ".wmv", ".m4v", ".flv"})
_SIDE = 1024
_VIDEO_SIZE = [960, 544]  # musubi-tuner's own default
_USUAL_RATE = 24
_FASTEST_RATE = 30  # the highest frame rate that a video model has
_Table = dict[str, object]


@dataclass(frozen=True)
class _Group:
    """The images, or the videos, of one folder."""

    dataset: Dataset
    folder: Path
    is_video: bool
    items: Sequence[Item]
    control_folders: Sequence[Path] = ()

    def control(self, key: str) -> _Table:
        paths = [folder.as_posix() for folder in self.control_folders]
        return {key: paths if len(paths) > 1 else paths[0]} if paths else {}


def _kohya(dataset: Dataset, groups: Sequence[_Group]) -> str:
    subsets = [
        {
            "image_dir": group.folder.as_posix(),
            **group.control("conditioning_data_dir"),
            "num_repeats": repeats_of(group.folder),
        }
        for group in groups
    ]
    general = {"caption_extension": f".{dataset.extension}", "enable_bucket": True, "bucket_no_upscale": True}
    document = {"general": general, "datasets": [{"resolution": _SIDE, "batch_size": 1, "subsets": subsets}]}
    return f"# For kohya's sd-scripts. Pass it as --dataset_config.\n\n{tomlkit.dumps(document)}"


def _musubi(dataset: Dataset, groups: Sequence[_Group]) -> str:
    def entry(group: _Group) -> _Table:
        kind = "video" if group.is_video else "image"
        clips = {"frame_extraction": "full", **_source_rate(group.items)} if group.is_video else {}
        return {
            f"{kind}_directory": group.folder.as_posix(),
            **group.control("control_directory"),
            "cache_directory": (group.folder / f"{kind}-cache").as_posix(),  # each entry must have its own
            "resolution": _VIDEO_SIZE if group.is_video else [_SIDE, _SIDE],
            "num_repeats": repeats_of(group.folder),
            **clips,
        }

    general = {"caption_extension": f".{dataset.extension}", "batch_size": 1, "enable_bucket": True}
    document = {"general": general, "datasets": list(map(entry, groups))}
    return f"# For musubi-tuner. Pass it as --dataset_config.\n\n{tomlkit.dumps(document)}"


def _frame_rates(videos: Sequence[Item]) -> set[float]:
    rates = set()
    for item in videos:
        with contextlib.suppress(InputError), open_media(item.path, item.name) as container:
            rates.add(round(float(video_stream(container, item.name).guessed_rate or 0), 2))
    return rates


def _source_rate(videos: Sequence[Item]) -> _Table:
    """States the clips' frame rate, so that the trainer drops frames to its model's and does not learn slow motion."""
    rates = _frame_rates(videos)
    return {"source_fps": max(rates)} if rates and max(rates) - min(rates) < 0.1 and min(rates) else {}


def _mixed_rates(groups: Sequence[_Group]) -> Iterator[str]:
    for group in groups:
        if group.is_video and not _source_rate(group.items):
            yield (
                f"The clips in {group.folder.name} differ in frame rate, so the faster ones would be learnt as slow "
                "motion. Put each rate in a subfolder of its own, and switch recursive on."
            )


def _ai_toolkit(dataset: Dataset, groups: Sequence[_Group]) -> str:
    def entry(group: _Group) -> _Table:
        listing = _list_for(group)
        return {
            "folder_path": group.folder.as_posix(),
            **({"dataset_path": listing.as_posix()} if listing else {}),
            **group.control("control_path"),
            "caption_ext": dataset.extension,
            "resolution": [512] if group.is_video else [512, 768, _SIDE],
            "num_repeats": repeats_of(group.folder),
            **({"auto_frame_count": True, "fps": _training_rate(group.items)} if group.is_video else {}),
        }

    text = yaml.safe_dump({"datasets": list(map(entry, groups))}, sort_keys=False, allow_unicode=True, width=10_000)
    return f"# For ai-toolkit. Put this in place of the datasets in your job's file.\n{text}"


def _training_rate(videos: Sequence[Item]) -> int:
    """Gives the slowest clip's rate, since ai-toolkit would double its frames to reach a higher one."""
    slowest = round(min(_frame_rates(videos) - {0}, default=_USUAL_RATE))
    return slowest if slowest <= _FASTEST_RATE else _USUAL_RATE


def _list_for(group: _Group) -> Path | None:
    """Names a list of the group's files, if ai-toolkit needs one.

    Given a folder, it takes all below it, and images beside clips.
    """
    suffixes = _IMAGES | _VIDEOS if group.is_video else _IMAGES
    found = set()
    for folder, subfolders, names in os.walk(group.folder):
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name != AID_FOLDER]
        found |= {Path(folder, name) for name in names if name[0] != "." and Path(name).suffix.lower() in suffixes}
    if found <= {item.path for item in group.items}:
        return None
    return group.folder / (CLIP_LIST if group.is_video else IMAGE_LIST)


def _ai_toolkit_lists(groups: Sequence[_Group]) -> Iterator[tuple[Path, str]]:
    for group in groups:
        if listing := _list_for(group):
            yield listing, json.dumps({str(item.path): {} for item in group.items}, indent=1)


@dataclass(frozen=True)
class _Trainer:
    write: Callable[[Dataset, Sequence[_Group]], str]
    suffixes: frozenset[str]
    control_rules: ControlRules | None = None  # None for a trainer that pairs them as we do
    takes_masks_for_images: bool = False
    further_files: Callable[[Sequence[_Group]], Iterable[tuple[Path, str]]] = lambda groups: ()
    cautions: Callable[[Sequence[_Group]], Iterable[str]] = lambda groups: ()


_TRAINERS = {
    "kohya": _Trainer(
        _kohya,
        _IMAGES | {".bmp"},
        ControlRules("kohya", _IMAGES | {".bmp"}, takes_several=False),
        takes_masks_for_images=True,
    ),
    "musubi-tuner": _Trainer(
        _musubi,
        _IMAGES | _VIDEOS | {".bmp", ".avif", ".mpg", ".mpeg"},
        cautions=_mixed_rates,
    ),
    "ai-toolkit": _Trainer(
        _ai_toolkit,
        _IMAGES | _VIDEOS,
        ControlRules("ai-toolkit", _IMAGES | _VIDEOS, takes_several=True),
        further_files=_ai_toolkit_lists,
    ),
}


def export(store: Store, name: str, items: Sequence[Item], captioned: Collection[str], step: Step) -> list[str]:
    """Writes the trainer's file, and returns lines for the report."""
    dataset = store.dataset
    trainer = _TRAINERS[name]
    readable = [item for item in items if item.path.suffix.lower() in trainer.suffixes]
    if not readable:
        raise InputError(f"{name} reads none of these files. It takes {', '.join(sorted(trainer.suffixes))}.")
    by_place = defaultdict(list)
    for item in readable:
        by_place[item.path.parent, item.is_video].append(item)
    controls = Controls(dataset, items)
    groups = [
        _Group(dataset, *place, members, control_folders(controls, members, trainer.control_rules))
        for place, members in by_place.items()
    ]
    for path, text in trainer.further_files(groups):
        if (listing := store.read(path)).data != encoded(text):
            store.write_export(listing, encoded(text), step)
    stored = store.read(dataset.output / EXPORTS[name])
    data = encoded(trainer.write(dataset, groups))
    if stored.data not in (None, data) and not stored.is_as_noted:
        outcome = f"{stored.path} has your own changes, and is kept. For a new one, delete it and run again."
    else:
        if stored.data != data:
            store.write_export(stored, data, step)
        outcome = f"The file for {name} is {stored.path}."
    foreign = [item.name for item in readable if _is_in_another_encoding(store, item)]
    cautions = [*_cautions(dataset, name, items, {*captioned, *foreign}), *trainer.cautions(groups)]
    if foreign:
        cautions.append(
            f"{name} reads only UTF-8. Save these captions again as that ({len(foreign)}): {named(foreign)}."
        )
    return [outcome, *cautions]


def _is_in_another_encoding(store: Store, item: Item) -> bool:
    with contextlib.suppress(InputError):  # the run has already reported an unusable item
        item.require_usable()
        data = store.bytes_of(item.caption) or b""
        return b"\0" in data or data.decode("utf-8", "replace").encode() != data
    return False


def _cautions(dataset: Dataset, name: str, items: Sequence[Item], captioned: Collection[str]) -> Iterator[str]:
    """Yields a warning wherever the trainer would see another set than the one that was captioned."""
    trainer = _TRAINERS[name]
    unread = [item.name for item in items if item.path.suffix.lower() not in trainer.suffixes]
    if unread:
        yield f"{name} does not read these kinds of file ({len(unread)}): {named(unread)}."
    if bare := sorted({item.name for item in items}.difference(captioned, unread)):
        yield f"Still without a caption, so not ready for {name} ({len(bare)}): {named(bare)}."
    strays = [aid for aid in dataset.left_out().get(LeftOut.AID, ()) if Path(aid).suffix]
    if strays and trainer.takes_masks_for_images:
        yield f"{name} would also train on these ({len(strays)}): {named(strays)}. Move them out of the folder."
