"""The tool `wildcards`: the user's lists for __name__ in a prompt."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

import yaml

from ..core import limits
from ..core.encodings import decode_text
from ..core.errors import InputError
from ..core.events import Warned
from ..core.watcher import Watcher
from ..media.files import read_file, require_not_private, resolved
from .installed import ComfyFolders
from .offers import SKIP, OfferedTool, Returned, built_in, listing, words

WILDCARD_SUFFIXES = (".txt", ".yaml", ".yml")
_MOST_PARTS = 100_000  # the most that is read of a YAML file, whose aliases can repeat a part without end


def wildcards_tool(comfy_folders: ComfyFolders, watcher: Watcher) -> OfferedTool:
    @functools.cache
    def sources() -> dict[str, Path | list[str]]:
        found: dict[str, Path | list[str]] = {}
        for name, path in comfy_folders.files("wildcards", WILDCARD_SUFFIXES).items():
            watcher.check()
            if path.suffix.lower() == ".txt":
                found[Path(name).with_suffix("").as_posix()] = path
            else:
                try:
                    found |= _lists_in(path)
                except (InputError, yaml.YAMLError, RecursionError):
                    watcher.emit(Warned(f"The wildcard file {name} is not valid YAML, and was left out."))
        return found

    def run(name: str = "", search: str = "", skip: int = 0) -> Returned:
        name = name.strip().removeprefix("__").removesuffix("__")
        source = next((source for known, source in sources().items() if known.casefold() == name.casefold()), None)
        if source is None:
            return listing([f"__{known}__" for known in sources()], f"{name} {search}".strip(), "wildcards", skip)
        try:
            lines = _text_of(source).splitlines() if isinstance(source, Path) else source
        except InputError:  # the error has the file's path, which the model need not learn
            return Returned(f"__{name}__ cannot be read as a text file.", is_error=True)
        entries = [line.strip() for line in lines if line.strip() and not line.lstrip().startswith("#")]
        return listing(entries, search, f"entries in __{name}__", skip)

    return built_in(
        "wildcards",
        "Lists the user's wildcards, or the entries of one. In a prompt, __name__ stands for one entry of a wildcard.",
        {
            "name": words("The wildcard whose entries you want. Leave it out to list the wildcards."),
            "search": words("A word to look for. Leave it out to list all."),
            "skip": SKIP,
        },
        run,
    )


def _text_of(path: Path) -> str:
    real = resolved(path)
    require_not_private(real, [resolved(path.parent)])
    text, _ = decode_text(read_file(real, limits.WILDCARD_BYTES), path.name)
    return text


def _lists_in(path: Path) -> dict[str, list[str]]:
    """Reads a YAML file's lists. Nested keys make a list's name, as in __clothes/hats__."""
    lists: dict[str, list[str]] = {}
    document = yaml.load(_text_of(path), yaml.BaseLoader)  # BaseLoader makes only texts, lists and tables
    for name, part in itertools.islice(_parts(document, ""), _MOST_PARTS):
        if name and isinstance(part, str):
            lists.setdefault(name, []).append(part)
    return lists


def _parts(part: object, name: str) -> Iterator[tuple[str, object]]:
    yield name, part
    if isinstance(part, dict):
        for key, inner in part.items():
            yield from _parts(inner, f"{name}/{key}".lstrip("/"))
    elif isinstance(part, list):
        for inner in part:
            is_weighted = isinstance(inner, dict) and "text" in inner
            yield from _parts(inner["text"] if is_weighted else inner, name)
