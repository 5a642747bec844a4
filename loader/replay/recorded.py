"""Reads deliveries back from a ledger, and stages their rows as a batch's would be.

The ledger is a side table with each delivered row and its origin. An era is a run of deliveries that were
loaded under the same settings. A snapshot is a delivery with all the rows of a table, or of one `scope`. It
is stored as one header row, and the rows that differ from the previous snapshot of its series, which is all
the snapshots of that scope.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from loader.config.column_roles import own_columns
from loader.config.settings.tables import TableSettings
from loader.model.columns import staged
from loader.model.columns.fields import by_key
from loader.model.columns.names import find_field, match_key
from loader.model.frozen import frozen
from loader.model.sql.converting import as_stored, convert
from loader.model.sql.quoting import cast, literal, table_name
from loader.model.sql.references import BUILT_IN, Reference, input_columns, substitute
from loader.model.sql.statements import (
    INPUT,
    all_of,
    any_of,
    column,
    columns,
    constant_rows,
    distinct,
    nested,
    select,
    select_all,
)
from loader.model.values import Field, Row, TableSpec
from loader.planning.ledger import layout
from loader.planning.ledger.layout import (
    NUMBER,
    SERIES,
    STAGED_KEPT,
    STAGED_PASSES,
    STAGED_REMOVES,
    STAGED_SINCE,
    UPLOAD,
    plain,
    value_column,
)
from loader.planning.ledger.snapshot_rows import UNTIL, whole_rows
from loader.planning.ledger.state import Era, Ledger
from loader.planning.modes.contract import Position
from loader.planning.modes.keys import Key
from loader.planning.schema.inputs import ANY_COLUMN
from loader.replay.rows import Rows

_ENTRY, _DELIVERY, _SELECTED = "_entry", "_delivery", "_selected"
_OWN = "_loader_own_"
"""The prefix that keeps the ledger's own columns apart from the user's in a query."""


@frozen
class Selection:
    """The keys to which a replay is limited, as no other key can be affected."""

    key: Key
    keys: TableSpec
    """A scratch table with one row for each selected key."""

    @staticmethod
    def keys_of(key: Key, every: Iterable[Rows]) -> Rows:
        """Returns the distinct values that `key` has in any of these sets of rows."""
        query = "\nUNION ALL ".join(select(key.computed(INPUT), it.source) for it in every)
        return Rows(distinct(query), tuple(it.field for it in key.parts))

    def of(self, rows: Rows, unless: str = "") -> Rows:
        """Returns the rows that have one of the keys, or that meet the condition `unless`."""
        marked = select({"found": "TRUE"}, table_name(self.keys.ref), star="*")
        joined = f"JOIN {nested(marked)} AS {_SELECTED} ON {all_of(self.key.finds(INPUT, _SELECTED))}"
        where = [f"({_SELECTED}.found OR {unless})"] if unless else []
        source = f"{rows.source}\n{'LEFT ' if unless else ''}{joined}"
        return Rows(select_all(source, where), rows.fields)


@dataclass(frozen=True, eq=False)
class LedgerReader:
    """Reads a ledger that records rows: the table's own, or that of a shadow."""

    spec: TableSpec
    ledger: Ledger

    def stored(self, name: str) -> Field | None:
        """Returns the ledger's column for a recorded value, or None if it has none."""
        return find_field(self.spec.fields, value_column(Field(name, "STRING")).name)

    def entries(self, fields: Iterable[Field], where: Iterable[str] = (), series: Sequence[int] = ()) -> Rows:
        """Returns the ledger's rows that meet `where`, with the user's columns `fields` and the ledger's own.

        A column that was never recorded is NULL. The ledger's own columns get a prefix, and are read with
        `own`.

        A snapshot's row may be stored as only its changed cells. Given `series`, the rows of those series are
        made whole, and gain `UNTIL`: the number of the first snapshot that no longer has the row.
        """
        fields = tuple(map(plain, fields))
        values = {
            it.name: convert(column(_ENTRY, held.name), held, it)
            if (held := self.stored(it.name))
            else cast("NULL", it)
            for it in fields
        }
        own: tuple[Field, ...] = (*layout.OF_EVERY_MARK, *layout.OF_RECORDING)
        values |= {_OWN + it.name: layout.own_value(self.spec, _ENTRY, it) for it in own}
        source = table_name(self.spec.ref)
        if series:
            own, source = (*own, UNTIL), nested(whole_rows(self.spec, series))
            values[_OWN + UNTIL.name] = column(_ENTRY, UNTIL.name)
        # A batch that is still open may have added rows with higher numbers.
        committed = f"{column(_ENTRY, NUMBER.name)} < {self.ledger.count}"
        query = select(values, f"{source} AS {_ENTRY}", [committed, *where])
        return Rows(query, (*fields, *(replace(it, name=_OWN + it.name) for it in own)))

    def listing(self, selection: Selection | None = None, uploads: Iterable[int] | None = None) -> str:
        """Returns a query for the ledger's deliveries, whose result is to be given to `deliveries`.

        With `selection`, it lists only those that have a row with one of the keys. With `uploads`, it lists
        only those with these upload numbers.
        """
        upload = column(_ENTRY, UPLOAD.name)
        among = (
            f"{upload} IS NOT NULL" if uploads is None else f"{upload} IN ({', '.join(map(str, uploads))})"
        )
        rows = self.entries(selection.key.read_fields if selection else (), [among])
        listed = {it.name: own(it) for it in (*layout.OF_DELIVERY, layout.KEPT)}
        return distinct(select(listed, (selection.of(rows) if selection else rows).source))

    def deliveries(self, listed: Iterable[Row]) -> list["Recorded"]:
        """Turns the result of `listing` into deliveries, in the order in which they were applied.

        A delivery is listed once for each set of columns that its rows leave out. Those entries are merged.
        """
        found: dict[object, Recorded] = {}
        for row in listed:
            known: Row = {it.name: row[it.name] for it in layout.OF_DELIVERY} | {
                SERIES.name: row[SERIES.name] or None
            }
            identity, kept = (
                (row[UPLOAD.name], row[NUMBER.name], row[layout.LOADED.name]),
                row[layout.KEPT.name],
            )
            delivery = found.get(identity) or Recorded(self, **known)
            found[identity] = replace(delivery, kept=delivery.kept.union(layout.names_in(kept)))
        return sorted(found.values(), key=lambda it: it.applied)


@frozen
class Recorded:
    """A delivery as a ledger lists it.

    `upload` is derived from the delivery's id, and `number` counts the deliveries as they were recorded.
    `place` is its turn in the order of applying, and `era` is an index into the ledger's eras. `undone` is
    None while it counts, and `series` is None unless it is a snapshot. `layout` is None if it left no marks.
    `planning/ledger/layout.py` has the details.
    """

    source: LedgerReader
    layout: int | None
    as_of: datetime
    created: datetime
    name: str
    upload: int
    number: int
    place: int
    era: int
    loaded: datetime
    undone: datetime | None
    series: int | None
    blank: str | None
    kept: frozenset[str] = field(default=frozenset(), compare=False)
    """The `match_key`s of the columns that some of its rows leave out."""
    is_judged: bool = False
    """True if the replay may hold or reject it. It is false for a delivery that was accepted once."""

    @property
    def position(self) -> Position:
        """The sort key by date: `as_of`, then the time of the upload, then the name."""
        return Position(self.as_of, self.created, self.name)

    @property
    def applied(self) -> tuple[int, Position]:
        """The sort key for the order in which deliveries were applied, which a late file makes differ."""
        return self.place, self.position

    @property
    def rules(self) -> Era:
        return self.source.ledger.eras[self.era]

    def is_blank_in(self, name: str) -> bool:
        """True if the delivery means NULL in this column, which the table only gained later.

        That is so if its file had the column with no values, or is JSON or XML. Otherwise the delivery leaves
        the column out, and a row may keep the value that it had.
        """
        listed = layout.names_in(self.blank)
        return (match_key(name) in listed) != (ANY_COLUMN in listed)

    def counted_at(self, time: datetime) -> bool:
        """True if it had been loaded by then, and not yet undone."""
        return self.loaded <= time and not (self.undone and self.undone <= time)


@frozen
class Translation:
    """How the recorded rows of one era become the rows that a replay applies."""

    settings: TableSettings
    fields: tuple[Field, ...]
    """The values of a staged row."""
    recorded_as: Mapping[str, str] = field(default_factory=dict)
    """Maps each renamed field to the name under which it was recorded."""
    expressions: Mapping[str, str] = field(default_factory=dict)
    """The expressions of the fields that are computed afresh. All SQL here reads the recorded values."""
    where: str | None = None
    """A further filter for the rows. If it is None, every recorded row passes."""
    delete_when: str | None = None
    """The condition for a row to delete. If it is None, the deletes stay as they were recorded."""

    @classmethod
    def as_recorded(cls, delivery: Recorded, today: TableSettings, table: TableSpec) -> "Translation":
        """Returns the translation that replays rows unchanged, by the rules that loaded them."""
        settings = delivery.rules.settings(today)
        return cls(settings, replayed_fields(settings, table, delivery.source))

    def staged_rows(self, numbered: Mapping[int, Recorded], selection: Selection | None) -> Rows:
        """Returns the rows of deliveries of one era, in the columns of a staging table.

        `numbered` maps the number that each delivery has in this replay to the delivery. `selection` limits
        the rows to some keys. Header rows and those that fail `where` are included, with `STAGED_PASSES`
        false.
        """
        first = next(iter(numbered.values()))
        recorded = self._recorded_fields(first.source)
        series = sorted({it.series for it in numbered.values() if it.series})
        rows = first.source.entries(recorded, series=series)
        is_header = f"{own(UPLOAD)} IS NOT NULL AND {own(SERIES)} IS NOT NULL"
        rows = selection.of(rows, unless=is_header if first.series else "") if selection else rows

        def unless_repeated(place: Field) -> str:
            """A row that a snapshot only repeats has the file and line that it had in an earlier snapshot."""
            return f"IF({own(NUMBER)} = {column(_DELIVERY, NUMBER.name)}, {own(place)}, NULL)"

        # Among a snapshot's rows of one key, the one without a `COPY` must come last.
        part = f"IFNULL({own(layout.PART)}, 0)"
        origin = {
            staged.DELIVERY: column(_DELIVERY, staged.DELIVERY.name),
            staged.AS_OF: column(_DELIVERY, layout.AS_OF.name),
            staged.CREATED: column(_DELIVERY, layout.CREATED.name),
            staged.NAME: column(_DELIVERY, layout.NAME.name),
            staged.FILE: f"IFNULL({unless_repeated(layout.FILE)}, {column(_DELIVERY, layout.NAME.name)})",
            staged.PART: f"IFNULL(-{own(layout.COPY)}, GREATEST({part}, 0))" if first.series else part,
            staged.LINE: unless_repeated(layout.LINE),
            **{it: own(stored) for stored, it in layout.FEED.items()},
        }
        held = by_key(recorded)

        def read(reference: Reference) -> str:
            name = reference.column or ""
            if built_in := BUILT_IN.get(name.lower()):
                return origin[built_in]
            return column(INPUT, held[match_key(self._recorded_name(name))].name)

        def bound(expression: str) -> str:
            return f"({substitute(expression, read)})"

        passes = f"IF({is_header}, FALSE, IFNULL({bound(self.where or 'TRUE')}, FALSE))"

        def value(it: Field) -> str:
            if expression := self.expressions.get(it.name):
                return f"IF({passes}, {as_stored(cast(bound(expression), it), it)}, NULL)"
            old = held[match_key(self._recorded_name(it.name))]
            return as_stored(convert(column(INPUT, old.name), old, it), it)

        removes = bound(self.delete_when) if self.delete_when else own(layout.REMOVES)
        values = {it: value(it) for it in self.fields} | origin
        values[STAGED_PASSES] = passes
        values[STAGED_SINCE] = own(NUMBER)
        values[STAGED_REMOVES] = f"IF({passes}, IFNULL({removes}, FALSE), FALSE)"
        values[STAGED_KEPT] = layout.kept_text(self.kept_conditions(list(numbered.values())))
        joined = f"{rows.source}\nJOIN {nested(_constants(numbered))} AS {_DELIVERY} ON {_belongs(first)}"
        return Rows(select({it.name: sql for it, sql in values.items()}, joined), tuple(values))

    def kept_conditions(self, deliveries: Sequence[Recorded]) -> dict[str, str]:
        """Maps each field that some row leaves out to the SQL condition under which a row does.

        A row that leaves a column out gives it no value, not even NULL, so the table may keep the value that
        it has. A field that is computed afresh is left out where all its inputs are.
        """
        stated, era = deliveries[0].source.ledger.stated, deliveries[0].era
        kept = frozenset[str]().union(*(it.kept for it in deliveries))

        def condition(name: str) -> str | None:
            key = match_key(self._recorded_name(name))
            # If some delivery had filled the column by this era, each row records whether it left it out.
            # Otherwise the column came later, and is left out unless the delivery is blank in it.
            if stated.get(key, era + 1) <= era:
                return layout.leaves_out(own(layout.KEPT), key) if key in kept else None
            are_blank = [it.is_blank_in(key) for it in deliveries]
            if all(are_blank) or (self.settings.missing_columns == "clear" and key not in kept):
                return None
            return f"NOT {layout.is_blank(own(layout.BLANK), key)}" if any(are_blank) else "TRUE"

        found = {}
        for it in self.fields:
            expression = self.expressions.get(it.name)
            each = [
                condition(name)
                for name in (sorted(input_columns(expression) or ()) if expression else [it.name])
            ]
            if each and all(each):
                found[it.name] = all_of(dict.fromkeys(filter(None, each)))
        return found

    def _recorded_name(self, name: str) -> str:
        return next((old for new, old in self.recorded_as.items() if match_key(new) == match_key(name)), name)

    def _recorded_fields(self, source: LedgerReader) -> list[Field]:
        """Returns the values to read from the ledger, with their recorded names and types."""
        texts = filter(None, (*self.expressions.values(), self.where, self.delete_when))
        read = [Field(name, "STRING") for text in texts for name in sorted(input_columns(text) or ())]
        wanted = [*read, *(it for it in self.fields if it.name not in self.expressions)]
        named = by_key(replace(it, name=self._recorded_name(it.name)) for it in wanted).values()
        return [replace(source.stored(it.name) or plain(it), name=it.name) for it in named]


def own(field: Field) -> str:
    """Returns the SQL for one of the ledger's own columns, in a row of `LedgerReader.entries`."""
    return column(INPUT, _OWN + field.name)


def replayed_fields(settings: TableSettings, table: TableSpec, source: LedgerReader) -> tuple[Field, ...]:
    """Returns the columns that deliveries fill, and the other recorded values that the mode reads."""
    managed = {match_key(name) for _, name in own_columns(settings)}
    fields = by_key(it for it in table.fields if match_key(it.name) not in managed and not it.is_generated)
    for key in sorted(layout.read_by_mode(settings) | set(map(match_key, settings.order_by))):
        for name in (key, layout.raw_name(key)):
            if match_key(name) not in fields and (stored := source.stored(name)):
                fields[match_key(name)] = replace(stored, name=name)
    return tuple(fields.values())


def _constants(numbered: Mapping[int, Recorded]) -> str:
    """Returns a query with one row for each delivery, to which the ledger's rows are joined."""
    shown = (layout.AS_OF, layout.CREATED, layout.NAME, UPLOAD, NUMBER, SERIES)
    return constant_rows(
        [
            {staged.DELIVERY.name: str(number)}
            | {it.name: literal(getattr(delivery, it.name), it) for it in shown}
            for number, delivery in numbered.items()
        ]
    )


def _belongs(like: Recorded) -> str:
    """Returns the condition that joins a ledger row to each delivery that has it."""
    number, series, upload = columns(_DELIVERY, (NUMBER.name, SERIES.name, UPLOAD.name)).values()
    if not like.series:
        return f"{own(NUMBER)} = {number} AND {own(UPLOAD)} = {upload}"
    has_not_ended = any_of([f"{own(UNTIL)} IS NULL", f"{number} < {own(UNTIL)}"])
    is_in_range = f"{own(NUMBER)} <= {number} AND {has_not_ended}"
    return f"{own(SERIES)} = {series} AND IF({own(UPLOAD)} IS NULL, {is_in_range}, {own(NUMBER)} = {number})"
