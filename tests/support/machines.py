"""Machines that we describe, with engines that we describe, for the planner."""

from dataclasses import dataclass, field

from resident_llm.backends.engine import Gpu, Support
from resident_llm.backends.installations import Engines
from resident_llm.core.errors import EngineUnavailableError
from resident_llm.core.values import GIB, Device
from resident_llm.planning.machine import Machine

FRESH_NVIDIA = {"llama.cpp": None, "transformers": "cuda"}
WITH_RUNTIME = {"llama.cpp": "cuda", "transformers": "cuda"}
MAC = dict.fromkeys(("mlx-vlm", "mlx-dspark", "llama.cpp", "transformers"), "mps")
NO_GPU = {"llama.cpp": None, "transformers": None}


@dataclass(frozen=True)
class Installed(Engines):
    gpus: dict = field(default_factory=dict)  # by engine: a list of GPUs, the kind that its build drives, or None
    features: tuple = ("bitsandbytes", "fits")
    asked: list = field(default_factory=list)

    def support(self, installation):
        self.asked.append(name := installation.engine.name)
        if name not in self.gpus:
            raise EngineUnavailableError(self._remedy(installation))
        if isinstance(gpus := self.gpus[name] or [], str):
            gpus = [Gpu(gpus, "GPU", (11 if gpus == "mps" else 16) * GIB)]
        return Support(name, gpus, features=list(self.features))


def machine(gpu=None, ram=32, free=None, other=None, **more):
    """`gpu` is a kind and GiB; `free` is GiB of it; `other` names an AMD or Intel card."""
    cards = [Device(gpu[0], "Test GPU", int(gpu[1] * GIB))] if gpu else []
    return Machine(
        [*cards, Device("cpu", "Test CPU", ram * GIB)],
        lambda device: int(free * GIB) if free and device in cards else None,
        lambda: other and Device("gpu", other, 0),
        **more,
    )
