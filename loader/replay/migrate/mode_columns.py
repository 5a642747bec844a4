"""Carries the columns that a mode fills itself, such as `valid_from`, over to another mode or spelling.

A replay fills them for the rows that were delivered. This is for the rows that were there before the loader,
and those that others wrote. When an upsert becomes `scd2`, for example, each such row becomes an open
version.
"""

from functools import cached_property

from loader.config.column_roles import identifying_columns, own_columns
from loader.config.settings.tables import TableSettings
from loader.model.columns.fields import by_key, nullable
from loader.model.columns.names import find_field, match_key
from loader.model.columns.types import TIME_TYPES
from loader.model.frozen import frozen
from loader.model.sql.converting import convert
from loader.model.sql.quoting import cast, literal
from loader.model.sql.statements import TARGET, column, columns, nested, select
from loader.model.values import UNIX_EPOCH, Field, TableSpec
from loader.planning.ledger.layout import AS_OF
from loader.planning.modes.version_bounds import VersionColumns
from loader.replay.sql.row_sets import Rows


@frozen
class ModeColumns:
    """Turns `rows` that the settings `before` made into rows of `today`'s, whose table is `wanted`."""

    rows: Rows
    before: TableSettings
    today: TableSettings
    wanted: TableSpec

    @cached_property
    def differs(self) -> bool:
        """True if the mode's own columns or the `history` settings have changed."""
        before, today = ((own_columns(it), it.history) for it in (self.before, self.today))
        return before != today

    @property
    def lost(self) -> Rows | None:
        """The closed versions or soft-deleted rows that must go, as today's mode would show them as current.

        It is None if the change of mode loses no such rows.
        """
        return self._selected({}, f"NOT {self._stands}") if self._stands else None

    def carried(self, new_id: str = "NULL") -> Rows:
        """Returns the rows that are not `lost`, with the columns of today's mode beside those that they had.

        `new_id` is the SQL for the surrogate key of a row that had none.
        """
        if not self.differs:
            return self.rows
        values = self._of_history(new_id) if self.today.traits.keeps_history else self._of_soft_delete()
        return self._selected(values, self._stands or "TRUE")

    def paired(self, converted: Rows, made: Rows) -> Rows:
        """Copies new history columns from `made`, the replay by today's config, to their rows in `converted`.

        `converted` is the result of `carried`, in today's types. A merge can only pair its rows with the
        replay's if they agree in these columns. A version takes its new surrogate key. A row that had no
        history takes the bounds and id of its key's open version, so that others' changes pass to that
        version.
        """
        today = self.today
        if not (self.differs and today.traits.keeps_history) or self.keeps_ids:
            return converted
        if self._versions:
            return converted.with_values_of(
                made, [today.history.surrogate_key or ""], identifying_columns(today)
            )
        versions = VersionColumns(today.history, self._wanted_field)
        current = select({}, f"{nested(made.query)} AS {TARGET}", [versions.is_open], star="*")
        return converted.with_values_of(
            Rows(current, made.fields), versions.managed, (*today.scope, *today.key)
        )

    @property
    def keeps_ids(self) -> bool:
        """True if the versions have surrogate keys, and keep them."""
        return bool(self._versions and self.before.history.surrogate_key and self.today.history.surrogate_key)

    @cached_property
    def _versions(self) -> VersionColumns | None:
        """The history columns that the rows have, or None if they are no history."""
        held = by_key(self.rows.fields)
        has_all = all(match_key(name) in held for _, name in own_columns(self.before))
        if not (self.before.traits.keeps_history and has_all):
            return None
        return VersionColumns(self.before.history, lambda name: held[match_key(name)])

    @cached_property
    def _is_flagged(self) -> str | None:
        """The condition that a row is soft-deleted, or None if the rows have no such flag."""
        flag = find_field(self.rows.fields, self.before.soft_delete or "")
        return f"({column(TARGET, flag.name)} IS TRUE)" if flag else None

    @cached_property
    def _stands(self) -> str | None:
        """The condition that a row is current, or None if today's mode can hold the others as well."""
        if self.today.traits.only_adds_rows:
            return None
        if self._versions and not self.today.traits.keeps_history:
            return f"({self._versions.is_open})"
        return f"(NOT {self._is_flagged})" if self._is_flagged and not self.today.soft_delete else None

    def _of_soft_delete(self) -> dict[str, str]:
        return {self.today.soft_delete: self._is_flagged or "FALSE"} if self.today.soft_delete else {}

    def _of_history(self, new_id: str) -> dict[str, str]:
        old, new = self._versions, VersionColumns(self.today.history, self._wanted_field)
        start, end = self._first_start(new.start), cast("NULL", new.start)
        if old:
            start, end = (convert(it, old.start, new.start) for it in (old.stored_start, old.stored_end))
        values = {new.start.name: start} | new.ending(end)
        if name := self.today.history.surrogate_key:
            field, held = (
                self._wanted_field(name),
                find_field(self.rows.fields, self.before.history.surrogate_key or ""),
            )
            values[field.name] = (
                convert(column(TARGET, held.name), held, field) if held else cast(new_id, field)
            )
        return values

    def _first_start(self, start: Field) -> str:
        """A row with no history begins at its own `order_by` value, or else before any delivery."""
        is_time = start.type in TIME_TYPES
        earliest = convert(literal(UNIX_EPOCH, AS_OF), AS_OF, start) if is_time else cast("0", start)
        if order := find_field(self.rows.fields, next(iter(self.today.order_by), "")):
            return f"IFNULL({convert(column(TARGET, order.name), order, start)}, {earliest})"
        return earliest

    def _wanted_field(self, name: str) -> Field:
        return nullable(by_key(self.wanted.fields)[match_key(name)])

    def _selected(self, own: dict[str, str], condition: str) -> Rows:
        replaced = set(map(match_key, own))
        others = tuple(it for it in self.rows.fields if match_key(it.name) not in replaced)
        values = columns(TARGET, (it.name for it in others)) | own
        query = select(values, f"{nested(self.rows.query)} AS {TARGET}", [condition])
        return Rows(query, (*others, *map(self._wanted_field, own)))
