"""Defines `Settings`, the base class that reads a YAML mapping and explains unknown or missing names."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.fields import FieldInfo

from loader.config.settings.faults import ConfigFaults, shown, suggestion
from loader.config.settings.kinds import Validate, entries
from loader.config.settings.nodes import Node, Scalar, is_blank

# To look for plugins, pydantic would read the metadata of every installed package at each cold start.
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


def setting(default: Any, description: str, *, name: str | None = None) -> Any:
    """Declares a field that the config may give.

    `name` is its name in YAML, if that differs from the field's. A `default` of `...` makes it required.
    """
    return Field(default, description=description, validation_alias=name)


class Settings(BaseModel):
    """A group of settings. A field that is not declared with `setting` is filled in by the loader."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True)

    shorthand: ClassVar[str | None] = None
    """The setting that is meant if a single value is written in place of the mapping."""
    misplaced: ClassVar[Mapping[str, str]] = {}
    """Advice for names that people expect here, but that belong elsewhere."""

    @classmethod
    @cache
    def declared(cls) -> dict[str, FieldInfo]:
        """Returns the settings, by the names that the config gives them."""
        fields = cls.model_fields.items()
        return {str(field.validation_alias or name): field for name, field in fields if field.description}

    @classmethod
    def written(cls, node: Node, faults: ConfigFaults) -> dict[str, Node]:
        """Returns the mapping's settings. Names that are unknown, repeated or missing go to `faults`."""
        values, declared = {}, cls.declared()
        for key, value in entries(node, faults, f"a mapping of {', '.join(declared)}"):
            if key.text in declared:
                values[key.text] = value
            else:
                faults.add(key.line, f"unknown setting {shown(key.text)}{cls._hint(key.text, value)}")
        for name, field in declared.items():
            if field.is_required() and name not in values:
                faults.add(node.line, f"{name} is required. {field.description}")
        return values

    @classmethod
    def _hint(cls, name: str, value: Node) -> str:
        if name in cls.misplaced:
            return f" here: {cls.misplaced[name]}"
        if "\u00a0" in name:
            return ": the line has a no-break space; use a plain one"
        hint = suggestion(name, cls.declared())
        if not hint and is_blank(value):
            hint = " (inside { }, put text that holds a comma in quotes, and a space after each colon)"
        return f"{hint}. Allowed: {', '.join(cls.declared())}"

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, node: Any, validate: Validate) -> Any:
        if not isinstance(node, Node):
            return validate(node)
        faults, short = ConfigFaults(), isinstance(node, Scalar) and not is_blank(node) and cls.shorthand
        with faults.gathering(name_fields=not short):
            settings = validate({short: node} if short else cls.written(node, faults))
        faults.raise_any()
        return settings
