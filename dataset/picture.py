"""An image or video, known by its bytes whatever it is called."""

import contextlib
import functools
import hashlib
import io
from dataclasses import dataclass

from PIL import Image as Pillow

from ..core.errors import InputError
from ..media.files import require_file
from ..media.images import image_from_file
from .items import Item
from .parts import Piece
from .versions import Version

_DECODED_SIDE = 64
_LOOK_SIZE = (8, 8)
_MOST_DIFFERENCE = 8  # the mean difference between pixels, of 255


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

    @functools.cached_property
    def look(self) -> bytes:
        """A few pixels, which stay much the same when an image is resized or saved again. Empty for a video."""
        if self.item.is_video:
            return b""
        with contextlib.suppress(InputError):  # a run reports a damaged image
            small = Pillow.open(io.BytesIO(image_from_file(self.item.path, _DECODED_SIDE).png))
            return small.resize(_LOOK_SIZE, Pillow.Resampling.BOX).tobytes()
        return b""

    def resembles(self, version: Version) -> bool:
        if self.is_source_of(version):
            return True
        if not version.look or len(version.look) != len(self.look):
            return False
        differences = [abs(then - now) for then, now in zip(version.look, self.look, strict=True)]
        return sum(differences) / len(differences) < _MOST_DIFFERENCE

    def is_source_of(self, about: Piece | Version) -> bool:
        """Tells whether a piece or version is about this file. It is read only if its size matches and its time not."""
        if about.stamp == self.stamp:
            return True
        return size_in(about.stamp) == size_in(self.stamp) and about.picture == self.digest


def size_in(stamp: str) -> str:
    return stamp.partition(" ")[0]
