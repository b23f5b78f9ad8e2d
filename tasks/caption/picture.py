"""An image or video, known by its bytes whatever it is called."""

import functools
import hashlib
from dataclasses import dataclass

from ...core.errors import InputError
from ...media.files import require_file
from .dataset import Item
from .parts import Piece
from .versions import Version


@dataclass
class Picture:
    item: Item

    @functools.cached_property
    def stamp(self) -> str:
        require_file(self.item.path)
        status = self.item.path.stat()
        return f"{status.st_size} {status.st_mtime_ns}"

    @functools.cached_property
    def digest(self) -> str:
        require_file(self.item.path)
        digest = hashlib.sha256()
        try:
            with self.item.path.open("rb") as file:
                while block := file.read(2**20):
                    digest.update(block)
        except OSError as error:
            raise InputError(f"{self.item.path.name} cannot be read: {error.strerror}.") from error
        return digest.hexdigest()[:32]

    def gave(self, about: Piece | Version) -> bool:
        """The file is read only if its size is right and its time is not."""
        if about.stamp == self.stamp:
            return True
        return size_in(about.stamp) == size_in(self.stamp) and about.picture == self.digest


def size_in(stamp: str) -> str:
    return stamp.partition(" ")[0]
