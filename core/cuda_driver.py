"""What NVIDIA's driver says about itself and the cards. Asking it takes none of their memory."""

import ctypes
import functools
import sys
import uuid

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL(_LIBRARY)
    except OSError:
        return None
    error_code = driver.cuInit(0)
    return None if error_code else driver


def _number(driver: ctypes.CDLL, function: str, *arguments: int) -> int:
    found = ctypes.c_int()
    getattr(driver, function)(ctypes.byref(found), *arguments)
    return found.value


def version() -> tuple[int, int]:
    """The newest CUDA that the driver knows, or (0, 0)."""
    driver = _driver()
    code = _number(driver, "cuDriverGetVersion") if driver else 0
    return code // 1000, code % 1000 // 10


def cards() -> list[tuple[str, float]]:
    """The UUID and compute capability of each card that this process may use, in CUDA's order."""
    driver = _driver()
    if not driver:
        return []
    found = []
    for ordinal in range(_number(driver, "cuDeviceGetCount")):
        card = _number(driver, "cuDeviceGet", ordinal)
        identifier = ctypes.create_string_buffer(16)
        driver.cuDeviceGetUuid(identifier, card)
        major = _number(driver, "cuDeviceGetAttribute", _CAPABILITY_MAJOR, card)
        minor = _number(driver, "cuDeviceGetAttribute", _CAPABILITY_MINOR, card)
        found.append((f"GPU-{uuid.UUID(bytes=identifier.raw)}", float(f"{major}.{minor}")))
    return found
