"""Casts that are saved as text files beside the settings, and chosen by name."""

from pathlib import Path

from ..core import limits
from ..core.encodings import decode_text
from ..core.errors import InputError
from ..core.settings import settings_path
from ..core.storage import is_safe_name, write_atomically
from ..media.files import read_file
from .cast import Cast

NO_CAST = "none"


def casts_folder() -> Path:
    return settings_path().parent / "casts"


def cast_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(casts_folder().glob("[!.]*.[tT][xX][tT]"))}


def saved_cast(name: str) -> Cast:
    if name == NO_CAST:
        return Cast()
    if name not in cast_files():
        raise InputError(f"There is no saved cast {name!r}. Choose another, or put {name}.txt in {casts_folder()}.")
    return read_cast(cast_files()[name])


def read_cast(path: Path) -> Cast:
    text, _ = decode_text(read_file(path, limits.CAPTION_BYTES), path.name)
    if cast := Cast.of(text, path.name):
        return cast
    raise InputError(f"{path.name} has no cast. Write each line as Name: description.")


def is_taken(name: str) -> bool:
    """Tells whether a saved cast has this name, ignoring case as Windows and macOS do."""
    return name.casefold() in map(str.casefold, cast_files())


def save_cast(name: str, cast: Cast) -> None:
    if not is_safe_name(name) or "/" in name or name.startswith(".") or name == NO_CAST:
        raise InputError(f"A cast cannot be called {name!r}. Use a name that a file could have, such as: harbour film.")
    if not cast:
        raise InputError("There is nothing to save. Type a cast or a style first.")
    same = (path for other, path in cast_files().items() if other.casefold() == name.casefold())
    write_atomically(next(same, casts_folder() / f"{name}.txt"), f"{cast}\n".encode())
