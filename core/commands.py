"""Where the pack is, and command lines that work when a user pastes them."""

import os
import re
import sys
from pathlib import Path
from typing import Literal

PACK_FOLDER = Path(__file__).parent.parent
_PLACE = "RESIDENT_LLM_RUNS_IN"  # an environment variable, so that the engines' processes inherit it


def note_place(place: Literal["comfyui", "box"]) -> None:
    os.environ[_PLACE] = place


def advice(in_comfyui: str, in_a_terminal: str) -> str:
    """Pick the wording that the user can follow from where they are."""
    return in_comfyui if os.environ.get(_PLACE) == "comfyui" else in_a_terminal


def python_command(arguments: str, python: str = "") -> str:
    """Write a Python command line.

    The path is quoted only if it must be, since PowerShell takes a quoted first word for a value.
    """
    python = python or sys.executable
    if re.fullmatch(r"[\w:/\\.+-]+", python):
        return f"{python} {arguments}"
    hint = " (in PowerShell, put & before it)" if os.name == "nt" else ""
    return f'"{python}" {arguments}{hint}'


def command(arguments: str) -> str:
    """A command line of the pack that works as shown, whether or not `resident-llm` is on the PATH."""
    return python_command(f'"{PACK_FOLDER}" {arguments}')


def where_to_install() -> str:
    """Return the end of a sentence that says how to install the fast engine here."""
    if os.environ.get(_PLACE) == "box":
        return "by deleting the folder .resident-llm/runtime on that machine, and running again."
    return advice("in the LLM sidebar.", f"with: {command('runtime install')}")


def pip_command(packages: str, python: str = "") -> str:
    return python_command(f"-m pip install {packages}", python)
