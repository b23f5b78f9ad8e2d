"""Version marks that change with the driver of an AMD or Intel card, read without loading that driver."""

import contextlib
import functools
import platform
import sys
from pathlib import Path

_DISPLAY_ADAPTERS = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"
_MAKERS = ("0x1002", "0x8086")  # AMD's and Intel's numbers on the PCI bus


@functools.cache
def versions(root: Path = Path("/")) -> tuple[str, ...]:
    if sys.platform == "win32":
        return tuple(_in_the_registry())
    with contextlib.suppress(OSError):
        cards = root.glob("sys/class/drm/card*/device/vendor")
        if any(card.read_text("ascii").strip() in _MAKERS for card in cards):
            manifests = sorted(root.glob("usr/share/vulkan/icd.d/*.json"))  # a manifest has its package's date
            return platform.release(), *(f"{path.name} {int(path.stat().st_mtime)}" for path in manifests)
    return ()


if sys.platform == "win32":
    import winreg

    def _in_the_registry() -> list[str]:
        found = []
        with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _DISPLAY_ADAPTERS) as adapters:
            count, *_ = winreg.QueryInfoKey(adapters)
            for at in range(count):
                with contextlib.suppress(OSError), winreg.OpenKey(adapters, winreg.EnumKey(adapters, at)) as adapter:
                    name, version = (winreg.QueryValueEx(adapter, key)[0] for key in ("DriverDesc", "DriverVersion"))
                    found.append(f"{name} {version}")
        return found
