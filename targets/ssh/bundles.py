"""What a box may ask for as it is set up."""

import base64
import functools
import importlib.util
import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

from ...backends.registry import ENGINES
from ...core.errors import RemoteError
from ..remote.shipping import contents_of, files_for


@functools.cache
def code() -> dict[str, bytes]:
    """Return the files for a box. They are read once, so an update cannot put other code under one fingerprint."""
    return contents_of(files_for(".box.worker", ENGINES))


def bootstrap() -> str:
    return code()["box/bootstrap.py"].decode()


def packed(what: str, name: str) -> bytes:
    """Return pip or the pack's code as a ZIP, in one line of base64."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as contents:
        for path, content in (_pip(name) if what == "pip" else code()).items():
            contents.writestr(path, content)
    return base64.b64encode(archive.getvalue()) + b"\n"


def _pip(name: str) -> Mapping[str, bytes]:
    """Return the files of our own pip, for a Python that comes without one. They are all plain Python."""
    found = importlib.util.find_spec("pip")
    if not found or not found.origin:
        raise RemoteError(f"The Python on {name} has no pip. Install the package python3-venv there, and try again.")
    folder = Path(found.origin).parent
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix not in (".pyc", ".exe"))
    return {path.relative_to(folder.parent).as_posix(): path.read_bytes() for path in files}
