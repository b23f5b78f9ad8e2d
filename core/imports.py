"""Which of the pack's files import which, read from their source. Paths are relative to the pack."""

import ast
from pathlib import Path

from .commands import PACK_FOLDER

_PACKAGE = "__init__.py"


def files_needed_by(*modules: str) -> set[Path]:
    """For names such as `.core.wire`. An import inside a function counts too."""
    waiting = [Path(*module.split(".")).with_suffix(".py") for module in modules]
    found: set[Path] = set()
    while waiting:
        file = waiting.pop()
        if file not in found:
            found.add(file)
            waiting += files_imported_by(file)
    packages = {folder / _PACKAGE for file in found for folder in file.parents}
    return found | packages


def files_imported_by(file: Path) -> set[Path]:
    tree = ast.parse((PACK_FOLDER / file).read_bytes())
    imported = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            imported |= {_file_that_holds(source, alias.name) for alias in node.names}
    return imported


def _file_that_holds(source: Path, name: str) -> Path:
    """In `from source import name`, the name is a module or a package, or else something inside the source."""
    candidates = (source / f"{name}.py", source / name / _PACKAGE, Path(f"{source}.py"))
    return next((file for file in candidates if _is_spelt_so(PACK_FOLDER / file)), source / _PACKAGE)


def _is_spelt_so(path: Path) -> bool:
    """Windows and macOS would take the class `Store` for the file `store.py`."""
    return path.is_file() and path.name in {entry.name for entry in path.parent.iterdir()}
