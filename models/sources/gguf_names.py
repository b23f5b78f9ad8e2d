"""What a GGUF's name suggests. Names are hints, which save reading headers; where they leave doubt, headers decide."""

import re
from pathlib import PurePosixPath

from ...core.options import GGUF_QUANTIZATION
from .layout import SHARD

_QUANTIZATION = re.compile(rf"(?<![a-z0-9])({GGUF_QUANTIZATION})(?![a-z0-9])")
_ABOUT_THE_BUILD = r"mmproj|model|ggml|gguf|(?<![a-z])imat(?:rix)?(?![a-z])|[\W_]"


def is_projector(name: str) -> bool:
    return name.lower().endswith(".gguf") and "mmproj" in PurePosixPath(name).name.lower()


def is_helper(name: str) -> bool:
    return is_projector(name) or bool(re.search(r"(^|/)(imatrix|mtp-)", name.lower()))


def quantization_of(name: str) -> str:
    found = _QUANTIZATION.findall(PurePosixPath(name).name.lower())
    return spelt(found[-1]) if found else ""


def spelt(quantization: str) -> str:
    """Give a quantisation its one spelling. `i1-` is dropped: it only says that an importance matrix was used."""
    return quantization.upper().replace("FP16", "F16").replace("FP32", "F32").removeprefix("I1-").removesuffix("_MOE")


def family_of(name: str) -> str:
    """A file's name without what differs between the builds of one model."""
    return re.sub(_ABOUT_THE_BUILD, "", _stem(name))


def words_of(name: str) -> set[str]:
    return set(re.sub(_ABOUT_THE_BUILD, " ", _stem(name)).split())


def _stem(name: str) -> str:
    """Return a file's name in lower case, without its folder, its shard's number and its quantisation."""
    file_name = PurePosixPath(name).name.lower()
    return _QUANTIZATION.sub("", SHARD.sub("", file_name))


def bits_of(quantization: str) -> int:
    digits = re.search(r"\d+", quantization)
    return int(digits[0]) if digits else 16
