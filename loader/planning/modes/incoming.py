"""Builds `INCOMING`, the subquery that every mode starts from.

It has the staged rows that pass `where`, in the table's own columns and with their expressions computed. Each
row also carries what a mode decides by. With `key: [id]`, `order_by: [seq]` and a file that lacks the column
`note`, a row looks like this:

    id  seq  note  _loader_key_1  _loader_order_1  _loader_keep_3  _loader_deleted  ...
    7   12   NULL  7              12               TRUE            FALSE

A "keep flag" such as `_loader_keep_3` says that the row leaves a column out, so the table's value stays.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import takewhile

from loader.model.columns import staged
from loader.model.columns.names import match_key
from loader.model.columns.traits import protected_like
from loader.model.sql.comparing import fingerprint, orderable
from loader.model.sql.statements import (
    INPUT,
    TARGET,
    all_of,
    column,
    columns,
    last_so_far,
    nested,
    only_newest,
    select,
    select_all,
    subquery,
    with_steps,
)
from loader.model.values import Field
from loader.planning.modes.contract import BatchContext
from loader.planning.modes.inputs import ALWAYS, ORIGIN, Inputs
from loader.planning.modes.keys import CarriedColumn, Key

INCOMING = "_incoming"
INCOMING_ROWS = f"{INCOMING} AS {INPUT}"
UNADJUSTED = "_clocked"
"""The step that holds the rows before `Incoming.adjusted` changes them."""
DELETED, DELIVERY = staged.DELETED.name, staged.DELIVERY.name
IS_DELETE = column(INPUT, DELETED)
DELIVERY_ORDER = (staged.AS_OF.name, staged.CREATED.name, staged.NAME.name)
"""The columns that order deliveries, even across batches."""
ROW_ORDER = (DELIVERY, staged.PART.name, staged.LINE.name)
"""The columns that order the rows of one batch."""
_DELIVERY_PART = CarriedColumn(Field(DELIVERY, "INT64", "REQUIRED"), staged.DELIVERY)


class Incoming:
    """Builds the "steps", or named queries of a WITH clause, that turn the staged rows into `INCOMING`."""

    def __init__(
        self,
        inputs: Inputs,
        key: Key | None = None,
        managed: Collection[str] = (),
        *,
        takes_deletes: bool = True,
    ) -> None:
        """Takes the `key`, and the `managed` columns that the mode fills itself, such as `valid_from`.

        If `takes_deletes` is false, a feed's deletes are treated as ordinary rows.
        """
        self._managed, self._takes_deletes = managed, takes_deletes
        self.inputs = inputs
        self.context = inputs.context
        self.settings = inputs.context.settings
        self.key = key or Key(())
        own = {match_key(name) for name in managed}
        fields = (field for field in self.context.target.fields if match_key(field.name) not in own)
        self.values = {
            field.name: inputs.value(field.name) for field in fields if inputs.is_stored(field.name)
        }
        """Maps each column that the files fill to the SQL for its value in a staged row."""
        self.extras: dict[str, str] = {}
        """More columns to carry, as expressions over the staged row."""
        self.order = self._order()
        """The columns that say which row of a key is newer: those of `order_by`, then a feed's sequence."""
        self.adjusted: str | None = None
        """A mode may set this to a query over `UNADJUSTED`, whose rows then become `INCOMING`."""
        self.fixed_steps: dict[str, str] = {}
        """If these are set, `steps` returns them and builds none."""
        self.keeps_stored_if: dict[str, str] = {}
        """Maps a column to a further condition on which an update leaves the table's value as it is."""
        self.may_insert: list[str] = []
        """The conditions on which a row is inserted, if the table lacks its key."""
        self.keep_flags = {
            name: f"_loader_keep_{number}"
            for number, (name, value) in enumerate(self.values.items(), 1)
            if value.keep and name not in self.key.column_names
        }

    def for_deliveries(self, context: BatchContext) -> "Incoming":
        """Returns the same for the deliveries of `context`. It drops `extras`, so only suits snapshots."""
        return Incoming(Inputs(context), self.key, self._managed)

    @property
    def has_unwritten_columns(self) -> bool:
        """True if the table has a column that the loader never writes."""
        return not all(self.inputs.is_stored(field.name) for field in self.context.target.fields)

    @property
    def staged_rows(self) -> int:
        return sum(delivery.rows for delivery in self.context.deliveries)

    @property
    def may_delete(self) -> bool:
        return self.settings.rows_may_delete

    @property
    def feed_sequence(self) -> CarriedColumn | None:
        """A feed's own order, unless `order_by` overrides it."""
        return self.order[0] if self.settings.is_change_feed and not self.settings.order_by else None

    @property
    def order_names(self) -> list[str]:
        return [part.name for part in self.order]

    @property
    def stored_order(self) -> list[CarriedColumn]:
        """The leading parts of the order whose values the table itself stores."""
        return list(takewhile(lambda part: part.source.name in self.values, self.order))

    def _order(self) -> tuple[CarriedColumn, ...]:
        sources = [
            (v.field, v.sql) for v in (self.inputs.needed(n, "order_by") for n in self.settings.order_by)
        ]
        if self.settings.is_change_feed:
            sources.append((staged.SEQUENCE, column(INPUT, staged.SEQUENCE.name)))
        parts = []
        for number, (source, sql) in enumerate(sources, 1):
            carried = protected_like(Field(f"_loader_order_{number}", source.type), source)
            part = CarriedColumn(carried, source, orderable)
            self.extras[part.name] = part.made_from(sql)
            parts.append(part)
        return tuple(parts)

    @property
    def steps(self) -> dict[str, str]:
        """The named queries of a WITH clause, of which the last is `INCOMING`."""
        if self.fixed_steps:
            return dict(self.fixed_steps)
        settings, inputs, deleted = self.settings, self.inputs, self.inputs.removes
        if settings.is_change_feed and self._takes_deletes:
            deleted.append(IS_DELETE)
        values = {name: value.sql for name, value in self.values.items()}
        values |= self.extras
        values |= {flag: self.values[name].keep or "FALSE" for name, flag in self.keep_flags.items()}
        values[DELETED] = f"IFNULL({' OR '.join(deleted)}, FALSE)" if deleted else "FALSE"
        rows = select(values | columns(INPUT, ORIGIN), inputs.table, inputs.where)
        if self.key.parts:
            rows = select_all(subquery(rows), plus=self.key.computed(INPUT))
        if self._may_delete_own_row:
            event = columns(INPUT, (*self.key.names, *ROW_ORDER, self.order[-1].name)).values()
            rows = f"SELECT * FROM {subquery(rows)}"
            rows += only_newest(event, [f"NOT {IS_DELETE}"])
        return {UNADJUSTED: rows, INCOMING: self.adjusted} if self.adjusted else {INCOMING: rows}

    @property
    def _may_delete_own_row(self) -> bool:
        """True if an update may come with a delete of its own key, which must then be dropped.

        The reader adds a delete to any update that changes what the key is computed from, but the key may
        come out the same.
        """
        has_old_rows = any(preset.has_old_rows for preset in self.settings.presets)
        may_be_computed = self.context.computed or any(map(self.inputs.is_computed, self.settings.key))
        return bool(has_old_rows and self.key.parts and may_be_computed)

    @property
    def tie_break(self) -> str:
        """The SQL that orders the rows of a snapshot which have one key and no line, by their values.

        The table and the ledger are written apart, and BigQuery may run a WITH query once for each mention.
        All of these must take the same row for the last.
        """
        fields = [*(it.field for it in self.values.values()), staged.DELETED]
        texts = fingerprint([(column(INPUT, it.name), it) for it in fields])
        return f"IF({column(INPUT, staged.LINE.name)} IS NULL, {texts}, NULL)"

    def newest(self, source: str, *, repeats: bool, in_each_delivery: bool = False) -> str:
        """Returns a query for the newest row of each key in the step `source`.

        With `in_each_delivery`, a key keeps one row for each snapshot that has it. If `repeats` is false, the
        caller knows that no row has to be dropped, and nothing is ranked.
        """
        if not repeats:
            return f"SELECT * FROM {source}"
        slot = Key((*self.key.parts, _DELIVERY_PART)) if in_each_delivery else self.key
        key, position = slot.carried(INPUT), columns(INPUT, (*self.order_names, *ROW_ORDER))
        steps = {}
        if flags := {
            name: flag for name, flag in self.keep_flags.items() if self.values[name].keep != ALWAYS
        }:
            steps["_filled"], source = self.filled(source, flags, position, slot), "_filled"
        # Only the rows of repeated keys are ranked, so that the others need not be held and sorted.
        repeated = select(key | {"_loader_times": "COUNT(*)"}, f"{source} AS {INPUT}")
        repeated += f"\nGROUP BY {', '.join(key.values())} HAVING COUNT(*) > 1"
        rows = f"SELECT {INPUT}.* FROM {source} AS {INPUT}"
        join = f"JOIN _repeated ON {all_of(slot.joins(INPUT, '_repeated'))}"
        single = f"{rows} LEFT {join} WHERE _repeated._loader_times IS NULL"
        ranks = [*position.values(), *([self.tie_break] if in_each_delivery else [])]
        ranked = f"{rows} {join}{only_newest(key.values(), ranks)}"
        return with_steps(steps | {"_repeated": repeated}, f"{single}\nUNION ALL {nested(ranked)}")

    def inserted(self) -> dict[str, str]:
        """Returns the SQL for the value that an INSERT gives to each column."""
        return columns(INPUT, self.values)

    def updated(self) -> dict[str, str]:
        """Returns the new value of each column that an update may change."""
        return {
            name: self._updated_value(name)
            for name, value in self.values.items()
            if name not in self.key.column_names and value.keep != ALWAYS
        }

    def _updated_value(self, name: str) -> str:
        value = self.value_over(name, held := column(TARGET, name))
        return f"IF({self.keeps_stored_if[name]}, {held}, {value})" if name in self.keeps_stored_if else value

    def value_over(self, name: str, before: str, has_before: str = "") -> str:
        """Returns the SQL for the row's value, or for `before` if the row leaves the column out.

        `has_before` is a further condition for using `before`.
        """
        if name not in self.keep_flags:
            return column(INPUT, name)
        keeps = " AND ".join(filter(None, (column(INPUT, self.keep_flags[name]), has_before)))
        return f"IF({keeps}, {before}, {column(INPUT, name)})"

    def filled(
        self, source: str, flags: Mapping[str, str], order: Iterable[str], slot: Key | None = None
    ) -> str:
        """Returns a query in which a row that leaves out a column has the value of its key's previous row.

        It reads the step `source`, whose rows follow each other by the columns `order`. `slot` groups the
        rows in place of the key, if it is given. `flags` maps the columns to fill to their keep flags. A flag
        stays true if no row so far has stated the value.
        """
        frame = (slot or self.key).window(columns(INPUT, order).values())
        last_stated, replaced = {}, []
        for name, flag in flags.items():
            value, keeps, last = column(INPUT, name), column(INPUT, flag), column(INPUT, f"{flag}_from")
            stated = f"IF({keeps} AND NOT {IS_DELETE}, NULL, STRUCT({value} AS held, {IS_DELETE} AS gone))"
            last_stated[f"{flag}_from"] = last_so_far(stated, frame)
            replaced += [
                f"IF({keeps} AND NOT {last}.gone, {last}.held, {value}) AS {value.removeprefix(INPUT + '.')}",
                f"({last} IS NULL) AS {flag}",
            ]
        rows = select_all(f"{source} AS {INPUT}", plus=last_stated)
        return select({}, subquery(rows), star=f"{INPUT}.* REPLACE ({', '.join(replaced)})")


def table_key(inputs: Inputs, *, matches_null: bool = False) -> Key:
    """Returns the key that the columns of `scope` and then `key` make up.

    A lone key column is never NULL in a staged row, so a plain `=` finds it. `matches_null` asks for a
    comparison that also reaches the table's own rows without a key.
    """
    settings = inputs.context.settings
    named = [(name, "scope") for name in settings.scope] + [(name, "key") for name in settings.key]
    for name, setting in named:
        inputs.needed(name, setting)
    fields = list(dict.fromkeys(inputs.target_field(name) for name, _ in named))
    return Key.of(fields, never_null=len(fields) == 1 and not matches_null)
