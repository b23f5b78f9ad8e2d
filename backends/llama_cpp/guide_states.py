"""A model's state after reading a guide, kept on disk, so that it need not read the guide again after an eviction.

A file holds only a guide's own rules and examples, never a user's idea or system prompt. Each is a ZIP for the sake of
its checksum: llama.cpp aborts at a state that was cut short.
"""

import hashlib
import os
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

from ...core.storage import rename
from ...core.values import GIB, LoadSpec
from ..chat.template import Prompt
from .starts import common_start, is_worth_sharing

_MEMBER = "state"
_MOST_BYTES = GIB
_LEAST_FREE_BYTES = 2 * GIB  # the disk is for models first


class GuideStates:
    def __init__(self, spec: LoadSpec, build: str, marker: str) -> None:
        self._folder = Path(os.environ["RESIDENT_LLM_GUIDE_STATES"])
        self._marker = marker
        self._model = (build, spec.path, spec.stamp, spec.device.kind, spec.lora, spec.lora_strength, spec.speculative)
        self._loaded_guides: set[str] = set()
        self.last_left = ""  # the guide of the request that ended last

    def guide_to_load(self, prompt: Prompt, *, is_alone: bool) -> Prompt | None:
        """Return the prompt's guide, unless the server will find it by itself.

        Beside other requests, the slots that hold the guide may be busy. Only the slot that was just left is known to
        be free.
        """
        guide = common_start([prompt, replace(prompt, text=prompt.guide, media=())], self._marker)
        is_at_hand = guide.text in self._loaded_guides and (is_alone or prompt.guide == self.last_left)
        self.last_left = ""  # that slot serves one request
        if is_at_hand or not is_worth_sharing(guide):
            return None
        self._loaded_guides.add(guide.text)
        return guide

    def copy_to(self, file: Path, guide: Prompt) -> None:
        """Copy a guide's kept state to a file. Raises OSError if there is none, or it is damaged."""
        try:
            with zipfile.ZipFile(self._path(guide)) as kept, kept.open(_MEMBER) as state, file.open("wb") as copy:
                shutil.copyfileobj(state, copy)
        except (zipfile.BadZipFile, KeyError, EOFError) as error:
            raise OSError("the guide's state is damaged") from error
        self._path(guide).touch()

    def keep(self, file: Path, guide: Prompt) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        if file.stat().st_size > _MOST_BYTES or shutil.disk_usage(self._folder).free < _LEAST_FREE_BYTES:
            return
        partial = self._folder / f"{os.getpid()}.part"
        with zipfile.ZipFile(partial, "w") as kept, kept.open(_MEMBER, "w") as copy, file.open("rb") as state:
            shutil.copyfileobj(state, copy)
        rename(partial, self._path(guide))
        self._drop_the_least_used()

    def _drop_the_least_used(self) -> None:
        size = 0
        for path in sorted(self._folder.iterdir(), key=lambda path: -path.stat().st_mtime_ns):
            size += path.stat().st_size
            if size > _MOST_BYTES:
                path.unlink()

    def _path(self, guide: Prompt) -> Path:
        return self._folder / hashlib.sha256(ascii((self._model, guide.text)).encode()).hexdigest()[:32]
