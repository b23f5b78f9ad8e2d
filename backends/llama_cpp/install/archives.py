"""Unpacks llama.cpp's archives side by side into one folder, and refuses any that would reach outside it."""

import stat
import tarfile
import zipfile
import zlib
from pathlib import Path

from ....core.errors import InstallError
from ....core.storage import disk_errors, is_safe_name
from ....core.watcher import Watcher


def unpack(archive: Path, folder: Path, watcher: Watcher) -> None:
    with disk_errors(folder):
        try:
            if archive.suffix == ".zip":
                _unpack_zip(archive, folder, watcher)
            else:
                _unpack_tar(archive, folder, watcher)
        except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
            raise InstallError(f"{archive.name} cannot be unpacked: {error}.") from error


def _unpack_zip(archive: Path, folder: Path, watcher: Watcher) -> None:
    """Unpack an archive for Windows, which is flat."""
    with zipfile.ZipFile(archive) as contents:
        for member in contents.infolist():
            watcher.check()
            is_link = stat.S_ISLNK(member.external_attr >> 16)  # the upper half is the Unix mode
            if not is_safe_name(member.filename.rstrip("/")) or is_link:
                raise _unsafe_member_error(archive, member.filename)
            contents.extract(member, folder)


def _unpack_tar(archive: Path, folder: Path, watcher: Watcher) -> None:
    """Unpack an archive for Linux or macOS without its top folder. It has links between the versions of a library."""
    if not hasattr(tarfile, "data_filter"):
        raise InstallError("This Python is too old to unpack an archive safely. Use 3.10.12, 3.11.4 or newer.")
    with tarfile.open(archive) as contents:
        for member in contents:
            watcher.check()
            top, _, name = member.name.partition("/")
            is_mac_metadata = name.rpartition("/")[2].startswith("._")  # macOS's tar adds such files
            if member.isdir() or is_mac_metadata:
                continue
            is_link_to_sibling = member.issym() and is_safe_name(member.linkname) and "/" not in member.linkname
            if not (is_safe_name(f"{top}/{name}") and (member.isfile() or is_link_to_sibling)):
                raise _unsafe_member_error(archive, member.name)
            contents.extract(member.replace(name=name), folder, filter="data")


def _unsafe_member_error(archive: Path, name: str) -> InstallError:
    return InstallError(f"{archive.name} was refused: it holds {name!r}, which could reach outside its folder.")
