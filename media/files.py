"""Opening users' files: within size limits, and for a workflow only inside the allowed folders."""

import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path

from ..core.errors import InputError
from ..core.settings import settings_path
from ..core.values import gib
from .private_files import holds_keys, is_hidden


def require_file(path: Path, most_bytes: int | None = None) -> None:
    try:
        status = path.stat()
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}.") from error
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is not a file.")
    if most_bytes is not None and status.st_size > most_bytes:
        raise InputError(f"{path.name} is {gib(status.st_size)}, over the limit of {gib(most_bytes)}.")


def read_file(path: Path, most_bytes: int) -> bytes:
    require_file(path, most_bytes)
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. If another program has it open, close that."
        ) from error


def allowed_path(typed: str, allowed: Sequence[Path]) -> Path:
    """Resolves a typed path, and refuses one outside `allowed`. A relative path starts at the first allowed folder."""
    text = typed.strip().strip('"')
    if not text:
        raise InputError("The path is blank.")
    if "\0" in text or re.search("[\ud800-\udc7f\udd00-\udfff]", text):  # the other surrogates stand for bytes
        raise InputError(f"{text!r} is not a path.")
    expanded = os.path.expanduser(text.replace("\\", os.sep))
    path = Path(os.path.abspath(allowed[0] / expanded))
    roots = [Path(os.path.realpath(root)) for root in allowed]
    # Resolving a network path would already send the user's Windows credentials to that host.
    on_network = path.drive.startswith("\\\\") and not any(path.is_relative_to(root) for root in (*allowed, *roots))
    if on_network or not is_inside(path, allowed):
        raise InputError(
            f"{text} is outside the folders that a workflow may use. Move it into ComfyUI's input folder, "
            f"allow its folder in the LLM sidebar, or add that to allowed_folders in {settings_path()}."
        )
    return resolved(path)


def allowed_document(typed: str, allowed: Sequence[Path]) -> Path:
    path = allowed_path(typed, allowed)
    require_not_private(path, allowed)
    return path


def require_not_private(real_path: Path, allowed: Sequence[Path]) -> None:
    if holds_keys(real_path):
        raise InputError(f"{real_path.name} holds settings or keys, which no workflow may read.")
    if is_hidden(real_path, allowed):
        raise InputError(
            f"{real_path.name} is hidden, or in a hidden folder, where programs keep their keys. For a workflow to "
            "read it, copy it to a name that does not start with a dot."
        )


def is_inside(path: Path, allowed: Sequence[Path]) -> bool:
    return is_resolved_inside(resolved(path), allowed)


def is_resolved_inside(real: Path, allowed: Sequence[Path]) -> bool:
    return any(real.is_relative_to(os.path.realpath(root)) for root in allowed)


def resolved(path: Path) -> Path:
    """Resolves every link. `realpath` gives up at a loop, and its strict form fails on Windows' virtual drives."""
    real = Path(os.path.realpath(path))
    if any(map(os.path.islink, (real, *real.parents))):
        raise InputError(f"{path.name} is a link that leads round in a loop.")
    return real
