"""Declares the settings at the top level of the config, and what an included file may hold."""

import re
from typing import Annotated, ClassVar

from loader.config.settings import values as v
from loader.config.settings.base import Settings, setting
from loader.config.settings.kinds import ListOf, Named, OrOff, Text
from loader.config.settings.nodes import Line
from loader.config.settings.tables import TableSettings
from loader.model.patterns.object_names import parse_pattern
from loader.model.patterns.table_names import DATASET, PROJECT, check_table_name

TABLE_NAME = Text("a name such as dataset.table or project.dataset.table", check_table_name)

_Project = Annotated[str, v.matching("a project's id", PROJECT)]
_Location = Annotated[str, v.matching("a location such as EU or us-east1", r"[A-Za-z][A-Za-z0-9-]+")]
_Dataset = Annotated[str, v.matching("a dataset's name, of letters, digits and _", DATASET)]
_Tables = Annotated[dict[str, TableSettings], Named(TABLE_NAME)]


def _included(text: str) -> str:
    """Allows only patterns that Terraform's `fileset` reads alike, as the module must find the same files."""
    pattern = text.strip().removeprefix("./")
    parts = pattern.split("/")
    if {"", ".", ".."} & set(parts[:-1]) or parts[-1] in (".", ".."):
        raise ValueError("it must be a path from the config's folder down, without ..")
    if re.search(r"[?\[\]{}]", pattern):
        raise ValueError("the only wildcards are * and **")
    if any("**" in part and part != "**" for part in parts):
        raise ValueError("** stands for whole folders, as in tables/**/*.yaml")
    parse_pattern(pattern)
    return pattern


_Included = Annotated[str, Text("a pattern such as tables/*.yaml", _included)]


class Config(Settings):
    misplaced: ClassVar = dict.fromkeys(TableSettings.declared(), "put it under a table, or under defaults")

    project: v.Off[_Project] = setting(None, "The project that runs the jobs.")
    location: v.Off[_Location] = setting(None, "Where the datasets are.")
    staging_dataset: _Dataset = setting("loader_staging", "The dataset of staging tables, which expire.")
    state_dataset: _Dataset = setting("loader_state", "The dataset of the loader's lasting tables.")
    given_ledger_dataset: _Dataset | None = setting(
        None,
        "The dataset of the ledgers. Without it: state_dataset, followed by _ledger.",
        name="ledger_dataset",
    )
    defaults: TableSettings | None = setting(None, "Settings for every table. A table's own value wins.")
    include: Annotated[tuple[_Included, ...], ListOf(0, 100), OrOff(())] = setting(
        (), "More files that hold tables, relative to this one."
    )
    # Once loaded, this has the included tables too.
    tables: _Tables = setting({}, "Each table's settings, under its name.")

    source: str = "loader.yaml"
    """The path or URI from which the config was read."""
    lines: v.Unchecked[dict[tuple[str, ...], Line]] = {}  # noqa: RUF012
    """The line of each (table, setting, part...), for later checks."""

    @property
    def ledger_dataset(self) -> str:
        """The ledgers' dataset. It is apart, as those who may read the history must not see the values."""
        return self.given_ledger_dataset or f"{self.state_dataset}_ledger"

    @property
    def own_datasets(self) -> tuple[str, ...]:
        return self.staging_dataset, self.state_dataset, self.ledger_dataset


class IncludedFile(Settings):
    misplaced: ClassVar = {
        **dict.fromkeys(TableSettings.declared(), "put it under a table"),
        **dict.fromkeys(Config.declared(), "an included file has only tables. Put it in the main config"),
    }

    tables: _Tables = setting(..., "An included file has its tables under it, as the main config does.")
