"""The part of the pack that goes to another machine. Nothing else that a user keeps in its folder does."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from ...backends.llama_cpp.install.releases import PINNED
from ...backends.registry import ENGINES
from ...core.commands import PACK_FOLDER
from ...core.imports import files_needed_by

# What any worker starts by name. All else that it needs is imported from these.
_ENTRIES = (".__main__", ".backends.process.child", ".core.process.helper")


def files_for(worker: str, engines: Iterable[str]) -> frozenset[Path]:
    """Return the files that a worker needs, relative to the pack. `worker` is a module's name."""
    modules = (ENGINES[name].module for name in engines)
    data = (Path("catalogue.toml"), PINNED.relative_to(PACK_FOLDER))
    return frozenset({*files_needed_by(worker, *_ENTRIES, *modules), *data})


def contents_of(files: Iterable[Path]) -> dict[str, bytes]:
    """Read the files with LF line ends, since checkouts differ and two machines that share a worker should agree."""
    names = sorted(path.as_posix() for path in files)
    return {name: (PACK_FOLDER / name).read_bytes().replace(b"\r\n", b"\n") for name in names}


def fingerprint_of(contents: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, content in contents.items():
        digest.update(name.encode() + b"\0" + content)
    return digest.hexdigest()[:20]
