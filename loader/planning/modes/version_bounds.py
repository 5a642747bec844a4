"""Reads and writes the two columns that say when a row of an scd2 table began and ceased to be true.

Each such row is a version. Tables spell a version's end in different ways: an open one may be NULL or
9999-12-31, and a closed one may be the last day or the day after. `VersionColumns` hides that, so inside
the mode's subqueries an end is always exclusive, and NULL while the version is open.
"""

from collections.abc import Callable, Mapping
from datetime import MAXYEAR, UTC, date, datetime
from typing import Any

from loader.config.settings.sections import History
from loader.model.columns import staged
from loader.model.columns.names import match_key
from loader.model.errors import TableHeld
from loader.model.faults import Remedy
from loader.model.sql.converting import convert
from loader.model.sql.quoting import cast, literal
from loader.model.sql.statements import INPUT, TARGET, column, nested, select, window
from loader.model.values import Field
from loader.planning.modes.contract import StagedDelivery
from loader.planning.modes.incoming import Incoming
from loader.planning.modes.inputs import Inputs
from loader.planning.modes.keys import CarriedColumn, Key
from loader.planning.modes.target import target_in_lookup

TIME = "_loader_time"
"""When a change takes effect, or a version begins."""
END = "_loader_end"
OLD = "_loader_old"
"""In a source row of the MERGE, the start of the stored version that it updates or deletes."""

_CALENDAR = ("DATE", "DATETIME", "TIMESTAMP")


class VersionColumns:
    """Writes the SQL that reads and sets a version's start and end, as the `history` settings spell them."""

    def __init__(self, history: History, field_of: Callable[[str], Field]) -> None:
        self._history = history
        self.start, self.end = field_of(history.valid_from), field_of(history.valid_to)
        self._current = field_of(history.current) if history.current else None
        self._surrogate = field_of(history.surrogate_key) if history.surrogate_key else None
        self.managed = [
            field.name for field in (self.start, self.end, self._current, self._surrogate) if field
        ]
        self._open_end = self._open_end_constant()

    @property
    def stored_start(self) -> str:
        return column(TARGET, self.start.name)

    @property
    def is_open(self) -> str:
        end = column(TARGET, self.end.name)
        return f"({end} IS NULL OR {end} >= {self._open_end})" if self._open_end else f"{end} IS NULL"

    @property
    def stored_end(self) -> str:
        """The SQL for a stored version's exclusive end, in the type of its start. It is NULL if open."""
        end = convert(self._shift_end(column(TARGET, self.end.name), "ADD"), self.end, self.start)
        return f"IF({self.is_open}, NULL, {end})" if self._open_end else end

    def ending(self, end: str) -> dict[str, str]:
        """Returns the SQL to store in the end and current columns, given an exclusive `end` or a NULL."""
        stored = self._shift_end(convert(end, self.start, self.end), "SUB")
        values = {self.end.name: f"IFNULL({stored}, {self._open_end})" if self._open_end else stored}
        if self._current:
            values[self._current.name] = convert(f"({end} IS NULL)", Field("", "BOOL"), self._current)
        return values

    def new_version(self, start: str, end: str) -> dict[str, str]:
        """Returns the values of the history's own columns for a version that is inserted."""
        surrogate = {self._surrogate.name: "GENERATE_UUID()"} if self._surrogate else {}
        return {self.start.name: start} | self.ending(end) | surrogate

    def _shift_end(self, sql: str, direction: str) -> str:
        """Moves an inclusive end by the smallest step of its type. `direction` is ADD or SUB."""
        if not self._history.inclusive_end:
            return sql
        if self.end.type not in _CALENDAR:
            return f"({sql} {'+' if direction == 'ADD' else '-'} 1)"
        unit = "DAY" if self.end.type == "DATE" else "MICROSECOND"
        return f"{self.end.type}_{direction}({sql}, INTERVAL 1 {unit})"

    def _open_end_constant(self) -> str | None:
        text = self._history.open_end
        if text is None:
            return None
        if self.end.type not in _CALENDAR:
            return cast(literal(text, Field("", "STRING")), self.end)
        moment = datetime.fromisoformat(text)
        if self.end.type == "TIMESTAMP":
            return literal(moment.replace(tzinfo=moment.tzinfo or UTC), self.end)
        return literal(moment.date() if self.end.type == "DATE" else moment.replace(tzinfo=None), self.end)


class Bounds(VersionColumns):
    """Compares the stored versions with the times of a batch's changes."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs.context.settings.history, inputs.target_field)
        self._context = inputs.context
        time = Field(TIME, self.start.type, "REQUIRED")
        self.time = CarriedColumn(time, time)

    def overwrites(self, name: str) -> bool:
        """True if a change of the column updates the version in place, by `history.overwrite`."""
        return match_key(name) in map(match_key, self._history.overwrite)

    def as_bound(self, sql: str, field: Field) -> str:
        """Converts a time to the type of the column `history.from`, which may cut it to a date."""
        return convert(sql, field, self.start)

    def require_time_type(self) -> None:
        """Holds the table if the column `history.from` cannot store the time of a delivery."""
        if self.start.type not in _CALENDAR:
            raise TableHeld(
                "broken_history",
                f"{self.start.name!r} is {self.start.type}, which cannot hold the time of a delivery",
                "Make it a DATE, DATETIME or TIMESTAMP, or set `order_by`",
            )

    def time_of_change(self, incoming: Incoming) -> str:
        """Returns the SQL for when a row takes effect: its first `order_by`, its feed's time, or `as_of`."""
        if incoming.settings.order_by:
            first = incoming.order[0]
            return self.as_bound(incoming.extras[first.name], first.field)
        as_of = column(INPUT, staged.AS_OF.name)
        if incoming.settings.is_change_feed:
            as_of = f"IFNULL({column(INPUT, staged.CHANGED_AT.name)}, {as_of})"
        self.require_time_type()
        return self.as_bound(as_of, staged.AS_OF)

    def time_of(self, delivery: StagedDelivery) -> date:
        """Returns the delivery's `as_of`, as `as_bound` would give it."""
        moment = delivery.as_of.astimezone(UTC)
        if self.start.type == "DATE":
            return moment.date()
        return moment if self.start.type == "TIMESTAMP" else moment.replace(tzinfo=None)

    def time_column(self, delivery: StagedDelivery) -> dict[str, str]:
        """Returns the delivery's time as a constant, under the name `TIME`."""
        return {TIME: literal(self.time_of(delivery), self.start)}

    def reaches(self, time: str) -> str:
        """Returns the condition that the stored version is open, or does not end before that time."""
        return f"IFNULL({self.stored_end} >= {time}, TRUE)"

    def covers(self, time: str) -> list[str]:
        """Returns the conditions that the stored version was true at that time."""
        return [f"{self.stored_start} <= {time}", f"IFNULL({self.stored_end} > {time}, TRUE)"]

    def first_after(self, time: str) -> str:
        """Returns the SQL for the stored version's first bound, start or end, that is after the time."""
        start, end = self.stored_start, self.stored_end
        return f"CASE WHEN {start} > {time} THEN {start} WHEN {end} > {time} THEN {end} END"

    def inspection(self, key: Key, last_mark: str | None) -> dict[str, str]:
        """Returns the named subqueries that check a history which the loader has not written to before.

        They count its broken versions, find its latest start or end, and ask whether that is after
        `last_mark`, which is the latest time in any mark, as an SQL constant.
        """
        context = self._context
        if context.existing is None:
            return {}
        following = (
            f"LEAD({self.stored_start}) OVER ({window(key.computed(TARGET).values(), [self.stored_start])})"
        )
        values = {"begins": self.stored_start, "ends": self.stored_end, "next_begins": following}
        versions = nested(select(values, target_in_lookup(context, context.existing)))
        overlaps = "next_begins = begins OR (next_begins IS NOT NULL AND IFNULL(ends > next_begins, TRUE))"
        last = "MAX(IFNULL(ends, begins))"
        return {
            "past_marks": f"(SELECT {last} > {last_mark} FROM {versions})" if last_mark else "TRUE",
            "faults": f"(SELECT COUNTIF(begins IS NULL OR ends < begins OR {overlaps}) FROM {versions})",
            "last_bound": f"(SELECT {last} FROM {versions})",
        }

    def refuse_broken(self, answers: Mapping[str, Any]) -> None:
        """Holds the table if the answers to `inspection` show that its history is broken."""
        ref, start, end = self._context.target.ref, self.start.name, self.end.name
        if answers.get("faults"):
            raise TableHeld(
                "broken_history",
                f"{answers['faults']:,} versions in {ref} have no {start}, end before they begin, or "
                "overlap the next version of their key",
                "Mend those rows, or check `key` and `history`. If those have changed, load the table "
                f"again with `loader migrate {ref}`",
            )
        if getattr(answers.get("last_bound"), "year", None) == MAXYEAR:
            raise TableHeld(
                "broken_history",
                f"{ref} has versions whose {end} is {answers['last_bound']}, which looks like an open end",
                Remedy(asks={"history.open_end": "that value"}),
            )
