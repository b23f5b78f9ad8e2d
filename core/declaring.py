"""How an option is declared, once, for its widget, its flag and its check."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from .checks import require_choice, require_range

T = TypeVar("T")
D = TypeVar("D", bound="Declared")


@dataclass(frozen=True)
class Option:
    default: Any
    tooltip: str
    between: tuple[float, float] | None = None
    step: float | None = None
    choices: Sequence[str] = ()
    offered: Sequence[str] = ()  # suggestions for its widget; other values are taken too
    from_lines: Callable[[str], object] | None = None  # reads an option that is typed as lines of text
    placeholder: str | None = None
    typed_as: str = ""  # the widget's and the flag's name, if not the field's
    ability: str = ""  # what an engine must declare, once the option differs from its default
    is_later: bool = False  # added after the first release, so saved workflows may lack it

    @property
    def typed_default(self) -> Any:
        return "" if self.from_lines else self.default


def option(default: T, tooltip: str, **details: Any) -> T:
    return dataclasses.field(default=default, metadata={"option": Option(default, tooltip, **details)})


@dataclass(frozen=True, repr=False)
class Declared:
    """A frozen value whose fields are all options."""

    def __post_init__(self) -> None:
        for name, declared in self._fields().items():
            if declared.between:
                require_range(name, getattr(self, name), *declared.between)
            if declared.choices:
                require_choice(name, getattr(self, name), declared.choices)

    def __repr__(self) -> str:
        """Show a later option only once it is changed, since unfinished caption runs are known by this text."""
        shown = [name for name, declared in self._fields().items() if not declared.is_later or name in self.changed()]
        arguments = ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)
        return f"{type(self).__name__}({arguments})"

    @classmethod
    def options(cls) -> dict[str, Option]:
        """Return the options in the order of their widgets, by the names that users see."""
        return {declared.typed_as or name: declared for name, declared in cls._fields().items()}

    def with_typed(self: D, typed: Mapping[str, Any]) -> D:
        """Return a copy with the values of those node inputs, or command flags, that name its options."""
        changes = {}
        for name, declared in self._fields().items():
            shown = declared.typed_as or name
            if shown in typed:
                changes[name] = declared.from_lines(typed[shown]) if declared.from_lines else typed[shown]
        return dataclasses.replace(self, **changes)

    def changed(self) -> dict[str, Option]:
        return {name: declared for name, declared in self._fields().items() if getattr(self, name) != declared.default}

    @classmethod
    def _fields(cls) -> dict[str, Option]:
        return {field.name: field.metadata["option"] for field in dataclasses.fields(cls)}
