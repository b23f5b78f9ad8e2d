"""Gathers what ranking needs for a job on this machine: its builds, the engines, and the memory as it is now."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ..backends.installations import Engines, Installation
from ..core.errors import LLMError
from ..core.values import Job
from ..llm_profiles import catalogue_name_of
from ..llm_resolver import Resolver
from .builds import Builds, Estimated, Inspected
from .demand import Demand
from .machine import Machine
from .ranking import Refusal, best, plans
from .sizing import Plan


@dataclass(frozen=True)
class Planner:
    engines: Engines
    resolver: Resolver
    measure: Callable[[], Machine]

    def inspect(self, job: Job) -> Builds:
        return Inspected(job, self.resolver)

    def rank(self, builds: Builds, demand: Demand) -> Iterator[Plan | Refusal]:
        return plans(builds, demand, self.engines, self.measure())

    def best(self, builds: Builds, demand: Demand) -> Plan:
        return best(self.rank(builds, demand))

    def with_managed(self, managed: Installation | None) -> "Planner":
        return replace(self, engines=replace(self.engines, managed=managed))

    def faster_build(self, plan: Plan, demand: Demand) -> Plan | None:
        """Return the plan that a catalogue model would get if its plain weights were not here already."""
        profile = plan.choice.profile
        options = demand.options
        name = catalogue_name_of(profile.snapshot.repository)
        if not name or profile.format != "safetensors" or options.lora:
            return None
        if (options.engine, options.quantization, options.precision) != ("auto", "auto", "auto"):
            return None
        try:
            faster = self.best(Estimated(name), demand)
        except LLMError:
            return None
        return None if faster.choice.profile.format == profile.format else faster


def faster_name(plan: Plan) -> str:
    """What to type as the model, to get the catalogue build that `plan` uses."""
    profile = plan.choice.profile
    name = catalogue_name_of(profile.snapshot.repository)
    return f"{name}:{profile.quantization}" if profile.format == "gguf" else profile.label
