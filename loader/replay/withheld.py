"""What the config keeps out of a table, and so out of its copies: private columns and erased rows.

A row counts as erased here if today's `where` drops it. Columns are given by `match_key`, their normalized
name.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

from loader.config.settings.tables import TableSettings
from loader.model.columns.names import find_field, match_key
from loader.model.frozen import frozen
from loader.model.sql.references import references, substitute
from loader.model.sql.statements import INPUT, column
from loader.model.values import Field, TableSpec
from loader.planning.schema.assignments import depends_on_time
from loader.planning.schema.definition import ACCEPTED, COMPUTED, definition_of
from loader.planning.schema.known_columns import KnownColumns


@frozen
class Withheld:
    """Says which columns and rows may not be shown or kept under today's `settings`."""

    settings: TableSettings
    definition: Mapping[str, str]
    """The digest of each setting by which the table's rows were made. It is empty if they are not known."""

    def unshown_columns(self, table: TableSpec) -> set[str]:
        """Returns the `match_key`s of the columns whose values no output may quote."""
        known = KnownColumns(self.settings, table, {})
        return {*known.excluded, *known.private, *map(match_key, known.protected)}

    @cached_property
    def unkept_columns(self) -> set[str]:
        """The `match_key`s of the columns that no copy may hold, their earlier names included.

        They are the excluded ones, and those that a new expression, such as a hash, replaces.
        """
        known = KnownColumns(self.settings, None, {})
        keys = known.excluded - known.own.keys()
        keys |= {key for key in known.private if self._has_changed(COMPUTED + key)}
        aliases = (alias for key in keys & known.columns.keys() for alias in known.columns[key].aliases)
        return keys | set(map(match_key, aliases))

    @property
    def may_erase(self) -> bool:
        """True if `where` may now drop rows that it let in when they were loaded."""
        where = self.settings.where
        return bool(where and (self._has_changed("where") or depends_on_time(where)))

    def is_spared(self, stored: Sequence[Field], wanted: Sequence[Field]) -> str | None:
        """Returns the SQL condition that today's `where` lets a stored row stay. The row's alias is `INPUT`.

        `stored` are the row's columns, and `wanted` the table's after the change. `where` is written for a
        file's rows, so it cannot judge a stored row if it reads a column that is missing, computed or
        retyped. The result is then None. A row for which `where` gives NULL is spared.
        """
        where = self.settings.where
        if not (where and self.may_erase):
            return "TRUE"
        computed = set(self.settings.computed_columns)
        values = {}
        for name in (it.column or "" for it in references(where)):
            field = find_field(stored, name)
            if (
                not field
                or match_key(name) in computed
                or (find_field(wanted, name) or field).type != field.type
            ):
                return None
            values[name] = column(INPUT, field.name)
        return f"IFNULL(({substitute(where, lambda it: values[it.column or ''])}), TRUE)"

    def _has_changed(self, setting: str) -> bool:
        if ACCEPTED in self.definition:  # The older rows were made by some other config.
            return True
        return self.definition.get(setting) != definition_of(self.settings).get(setting)
