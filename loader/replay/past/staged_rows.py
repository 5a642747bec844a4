"""Turns a ledger's recorded rows into those of a staging table, which a mode can apply like a batch's.

An era is a run of deliveries that were loaded under the same settings. A snapshot is stored as one header
row, and the rows that differ from the previous snapshot of its series, which is all those of its `scope`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace

from loader.config.column_roles import own_columns
from loader.config.settings.tables import TableSettings
from loader.model.columns import staged
from loader.model.columns.fields import by_key
from loader.model.columns.names import match_key
from loader.model.frozen import frozen
from loader.model.sql.converting import as_stored, convert
from loader.model.sql.quoting import cast, literal
from loader.model.sql.references import BUILT_IN, Reference, input_columns, substitute
from loader.model.sql.statements import (
    INPUT,
    all_of,
    any_of,
    column,
    columns,
    constant_rows,
    nested,
    select,
)
from loader.model.values import Field, TableSpec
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
)
from loader.planning.ledger.snapshot_rows import UNTIL
from loader.replay.past.ledger_reader import LedgerReader, Recorded, Selection, own
from loader.replay.sql.row_sets import Rows

_DELIVERY = "_delivery"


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
            return column(INPUT, held[match_key(self.recorded_name(name))].name)

        def bound(expression: str) -> str:
            return f"({substitute(expression, read)})"

        passes = f"IF({is_header}, FALSE, IFNULL({bound(self.where or 'TRUE')}, FALSE))"

        def value(it: Field) -> str:
            if expression := self.expressions.get(it.name):
                return f"IF({passes}, {as_stored(cast(bound(expression), it), it)}, NULL)"
            old = held[match_key(self.recorded_name(it.name))]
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
            key = match_key(self.recorded_name(name))
            # If some delivery had filled the column by this era, each row records whether it left it out.
            # Otherwise the column came later, and is left out unless the delivery is blank in it.
            if stated.get(key, era + 1) <= era:
                return layout.leaves_out(own(layout.KEPT), key) if key in kept else None
            are_blank = [layout.is_blank(it.blank, key) for it in deliveries]
            if all(are_blank) or (self.settings.missing_columns == "clear" and key not in kept):
                return None
            return f"NOT {layout.blank_condition(own(layout.BLANK), key)}" if any(are_blank) else "TRUE"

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

    def recorded_name(self, name: str) -> str:
        return next((old for new, old in self.recorded_as.items() if match_key(new) == match_key(name)), name)

    def _recorded_fields(self, source: LedgerReader) -> list[Field]:
        """Returns the values to read from the ledger, with their recorded names and types."""
        texts = filter(None, (*self.expressions.values(), self.where, self.delete_when))
        read = [Field(name, "STRING") for text in texts for name in sorted(input_columns(text) or ())]
        wanted = [*read, *(it for it in self.fields if it.name not in self.expressions)]
        named = by_key(replace(it, name=self.recorded_name(it.name)) for it in wanted).values()
        return [replace(source.stored(it.name) or plain(it), name=it.name) for it in named]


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
