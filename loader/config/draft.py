"""Holds settings while the rules between them are applied, such as that `upsert` needs a `key`.

The `*_rules.py` modules each get a `DraftSettings`. Through it they report faults at the right line, and fill
in the defaults that depend on other settings.
"""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from loader.config.settings.base import Settings
from loader.config.settings.faults import ConfigFaults
from loader.config.settings.nodes import Line, Node, Pairs, find

S = TypeVar("S", bound=Settings)


@dataclass
class DraftSettings(Generic[S]):
    """Settings that are each valid alone, with the YAML that they came from and the faults found so far."""

    settings: S
    node: Node
    line: Line
    faults: ConfigFaults

    def line_of(self, *path: str | int) -> Line:
        key, _ = find(self.node, *path)
        return key.line if key else self.line

    def fault(self, path: str | tuple[str | int, ...], message: str) -> None:
        self.faults.add(self.line_of(path) if isinstance(path, str) else self.line_of(*path), message)

    def is_inherited(self, name: str) -> bool:
        """True if the setting is not written here, but comes from `defaults` or is not given at all."""
        key, _ = find(self.node, name)
        return key is None or key.inherited

    def update(self, **values: Any) -> None:
        self.settings = self.settings.model_copy(update=values)

    def assume(self, name: str, value: Any) -> None:
        """Gives a setting this value, unless the config gives it one."""
        if name not in self.settings.model_fields_set:
            self.update(**{name: value})

    def refuse(self, name: str, reason: str) -> None:
        """Removes a setting that has no meaning here, and reports it as a fault.

        A setting that is turned off, or that comes from `defaults`, is removed without a fault.
        """
        given = self.settings.model_fields_set
        if name not in given:
            return
        value, is_mapping = getattr(self.settings, name), isinstance(find(self.node, name)[1], Pairs)
        is_off = (value in (None, ()) or value is False) and not is_mapping
        if not (is_off or self.is_inherited(name)):
            self.fault(name, f"{name} {reason}")
        self.settings = self.settings.model_construct(
            **{k: getattr(self.settings, k) for k in given - {name}}
        )
