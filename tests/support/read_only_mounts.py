"""Imported at the start of each Python in a container. File modes would not do, since tests may run as root."""

import errno
import os
import sys

_FOLDERS = tuple(filter(None, os.environ.get("READ_ONLY_MOUNTS", "").split(os.pathsep)))
_CHANGES = ("os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.truncate", "os.utime", "os.chmod")


def _refuse_writes(event, arguments):
    writes = event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if writes and str(path := arguments[0]).startswith(_FOLDERS) and not (event == "os.mkdir" and os.path.isdir(path)):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)


if _FOLDERS:
    sys.addaudithook(_refuse_writes)
