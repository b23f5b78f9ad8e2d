"""The first steps that a child process takes."""

import ctypes
import os
import sys
from typing import BinaryIO

_NO_ERROR_DIALOGS = 0x8003


def private_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move standard input and output to private descriptors, and return those.

    Libraries print to standard output, and on Windows some hang if standard input is being read.
    """
    commands = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return commands, replies


def show_no_dialogs() -> None:
    if sys.platform == "win32":  # a missing library or a crash would otherwise wait behind a dialog box
        ctypes.windll.kernel32.SetErrorMode(_NO_ERROR_DIALOGS)
