"""Lists the tables that the config names or the state knows, and finds those that an argument means."""

import re
from difflib import get_close_matches
from fnmatch import fnmatchcase

from loader.config.settings.top import Config
from loader.intake.routing import Router
from loader.model.errors import ConfigError
from loader.model.frozen import frozen
from loader.model.patterns.table_names import without_project
from loader.model.values import TableRef
from loader.state.storage.table import State


@frozen
class Catalog:
    config: Config
    router: Router
    state: State

    def all(self) -> list[TableRef]:
        return sorted({*self.router.literal_tables(), *self.state.known_tables()}, key=str)

    def in_use(self) -> list[TableRef]:
        """Returns the tables that have had a file and are still in the config."""
        return [it for it in self.state.known_tables() if self.router.settings_of(it)]

    def find(self, text: str) -> TableRef | None:
        name = without_project(text, self.config.project)
        return next((table for table in self.all() if str(table) == name), None)

    def require(self, text: str) -> TableRef:
        """Returns a table of the config or raises. `acme.orders` fits `{tenant}.orders` before any file."""
        name = without_project(text, self.config.project)
        if "." in name and self.router.settings_of(TableRef.parse(name)):
            return TableRef.parse(name)
        raise ConfigError(f"{text} is not a table of {self.config.source}.{self.did_you_mean(text)}")

    def matching(self, text: str) -> list[TableRef]:
        """Returns the tables that a pattern stands for, such as `*.orders` or `{tenant}.orders`."""
        pattern = re.sub(r"\{\w+\}", "*", without_project(text, self.config.project))
        return [it for it in self.all() if fnmatchcase(str(it), pattern)] if "*" in pattern else []

    def select(self, text: str | None) -> list[TableRef]:
        """Returns the tables that a command's argument means: all, those of a pattern, or one."""
        if text is None:
            return self.all()
        return [it for it in self.matching(text) if self.router.settings_of(it)] or [self.require(text)]

    def did_you_mean(self, text: str) -> str:
        names = [str(table) for table in self.all()]
        alike = [name for name in names if name.lower().endswith(f".{text.lower()}")]
        alike = alike or get_close_matches(text, names, n=1)
        return f" Did you mean {alike[0]}?" if alike else " `loader status` lists the tables."
