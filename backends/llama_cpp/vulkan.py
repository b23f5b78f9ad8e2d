"""The GPUs that Vulkan has a driver for. Only a child asks, since a broken driver can crash whoever loads it."""

import ctypes
import os
import struct
import sys
from dataclasses import dataclass

from ..engine import Gpu, Support

_LOADER = "vulkan-1.dll" if sys.platform == "win32" else "libvulkan.so.1"
_MOST_CARDS = 32
# Values of VkPhysicalDeviceType.
_INTEGRATED = 1
_DISCRETE = 2
# In VkPhysicalDeviceMemoryProperties: where the heaps lie, and the flag of a heap that is on the card.
_HEAPS_AT = 264
_HEAPS_BYTES = 256
_DEVICE_LOCAL = 1


@dataclass(frozen=True)
class Card:
    name: str
    total: int
    is_integrated: bool


def cards() -> list[Card]:
    """The cards that llama.cpp would take."""
    try:
        loader = ctypes.CDLL(_LOADER)
    except OSError:
        return []
    instance = ctypes.c_void_p()
    request = struct.pack("I60x", 1)  # a VkInstanceCreateInfo that asks for nothing
    if loader.vkCreateInstance(request, None, ctypes.byref(instance)):
        return []
    handles = (ctypes.c_void_p * _MOST_CARDS)()
    count = ctypes.c_uint32(_MOST_CARDS)
    if loader.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles) < 0:
        return []
    named = os.environ.get("GGML_VK_VISIBLE_DEVICES")
    found = []
    for index, handle in enumerate(map(ctypes.c_void_p, handles[: count.value])):
        properties = ctypes.create_string_buffer(2048)
        memory = ctypes.create_string_buffer(1024)
        loader.vkGetPhysicalDeviceProperties(handle, properties)
        loader.vkGetPhysicalDeviceMemoryProperties(handle, memory)
        kind, padded_name = struct.unpack_from("16xI256s", properties)
        heaps = struct.iter_unpack("QI4x", memory.raw[_HEAPS_AT : _HEAPS_AT + _HEAPS_BYTES])
        total = sum(size for size, flags in heaps if flags & _DEVICE_LOCAL)
        if _is_taken(index, kind, named):
            name = padded_name.partition(b"\0")[0].decode("utf-8", "replace")
            found.append(Card(name, total, is_integrated=kind == _INTEGRATED))
    return found


def _is_taken(index: int, kind: int, named: str | None) -> bool:
    """llama.cpp takes the devices that the user has named, or else every real GPU."""
    if named is None:
        return kind in (_INTEGRATED, _DISCRETE)
    return str(index) in named.replace(",", " ").split()


def probe() -> Support:
    best_first = sorted(cards(), key=lambda card: card.is_integrated)
    return Support("Vulkan", [Gpu("gpu", card.name, card.total) for card in best_first])
