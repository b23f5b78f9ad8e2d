"""Where the pack is, and command lines that work when a user pastes them."""

import os
import re
import sys
from pathlib import Path

PACK_FOLDER = Path(__file__).parent.parent


def python_command(arguments: str, python: str = "") -> str:
    """Quoted only if it has to be, since PowerShell takes a quoted first word for a value."""
    python = python or sys.executable
    if re.fullmatch(r"[\w:/\\.+-]+", python):
        return f"{python} {arguments}"
    hint = " (in PowerShell, put & before it)" if os.name == "nt" else ""
    return f'"{python}" {arguments}{hint}'


def command(arguments: str) -> str:
    """A command line of the pack that works as shown, whether or not `resident-llm` is on the PATH."""
    return python_command(f'"{PACK_FOLDER}" {arguments}')


def pip_command(packages: str, python: str = "") -> str:
    return python_command(f"-m pip install {packages}", python)
