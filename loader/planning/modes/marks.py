"""Reads and writes marks, which remember how new each of the table's rows is.

Say that Tuesday's file sets the key 7, and Monday's file comes after it. The table has no column that shows
Monday's row to be the older. So loading Tuesday's file leaves a mark in the table's ledger:

    layout  key_1_int64  as_of       created  name
    81423   7            2025-01-07  ...      tuesday.csv

Monday's row then loses to that mark. `layout` is a digest of the mode, key and order, so marks from other
settings are ignored. If the ledger records whole rows, each of those is also its own mark.

The "memory" is a few texts that each batch hands to the next, such as the date of the newest mark. A
"look-up" is a query that a method yields for its caller to run, before anything is written.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime

from loader.model.columns import staged
from loader.model.columns.names import match_key
from loader.model.columns.traits import protected_like
from loader.model.columns.types import NUMBER_TYPES
from loader.model.sql import statements as sql
from loader.model.sql.comparing import is_above
from loader.model.sql.quoting import cast, literal, table_name, type_name
from loader.model.sql.statements import INPUT, TARGET, column, columns, nested, select, select_all, subquery
from loader.model.values import Field, Partitioning, TableSpec
from loader.planning.ledger import pruning, recording
from loader.planning.ledger.layout import MARK
from loader.planning.modes.contract import Asking, BatchContext, Position, StagedDelivery, Statement
from loader.planning.modes.incoming import DELIVERY, DELIVERY_ORDER, INCOMING_ROWS, Incoming
from loader.planning.modes.keys import CarriedColumn, Key
from loader.planning.modes.scope import Constants, Scopes

Recording = tuple[tuple[Statement, ...], dict[str, str]]
"""The statements that follow the write, and the memory for the next batch."""

SETTLE_AFTER_BATCHES = 10
"""To "settle" is to delete replaced marks. It follows this many batches, if the marks have doubled."""
SETTLE_AT_LEAST_EVERY = 1000
_UNCLUSTERABLE = ("FLOAT64", "BYTES", "TIME", "INTERVAL", "RANGE")
_DELIVERY_PARTS = tuple(CarriedColumn(field, field) for field in (staged.AS_OF, staged.CREATED, staged.NAME))


class Marks:
    """Gives the SQL for one table's marks, and remembers enough about them that most batches read none."""

    def __init__(
        self,
        context: BatchContext,
        kind: str,
        slot: Sequence[CarriedColumn],
        order: Sequence[CarriedColumn] = (),
        rising: Sequence[CarriedColumn] = (),
        watched: Sequence[CarriedColumn] = (),
    ) -> None:
        """Describes the marks of one `kind` of mode.

        `slot` has the columns that say what a mark is about, such as a key. Of the marks of one slot, the
        highest by `order`, and then by delivery, counts.

        The memory keeps the highest value so far of each `rising` and `watched` column, to recognise a batch
        that is above all marks. The marks are also clustered by the `rising` ones. A `watched` one need not
        be stored, if it is made from one that is.
        """
        self._context, self._slot = context, Key(tuple(slot))
        self._clustered, self._rising = rising, tuple(dict.fromkeys((*rising, *watched)))
        self._parts = (*slot, *order, *_DELIVERY_PARTS)
        self._names = [part.name for part in self._parts]
        self.position = [*(part.name for part in order), *DELIVERY_ORDER]
        described = repr(
            [kind, *((p.name, match_key(p.source.name), _type_family(p.source)) for p in self._parts)]
        )
        self._layout = int(hashlib.sha256(described.encode()).hexdigest()[:12], 16)
        self._signature = " ".join((str(self._layout), *(part.name for part in self._rising)))
        self._existing_columns = (
            {f.name for f in context.existing_marks.fields} if context.existing_marks else set()
        )
        self.remembered = bool(self._existing_columns) and context.memory.get("layout") == self._signature
        """True if the last batch left a memory that describes these marks."""
        self._memory = dict(context.memory) if self.remembered else {"layout": self._signature}
        self._prunable: str | None = None
        """The condition on `as_of` that the marks to prune meet, if there are any."""
        self._pruning_order = self.position

    @property
    def spec(self) -> TableSpec:
        """The columns, partitions and clustering that the marks need in their table."""
        parts = (protected_like(Field(_stored_name(p), p.field.type), p.source) for p in self._parts)
        fields = (Field("layout", "INT64"), *parts)
        by_rising = [_stored_name(it) for it in self._clustered if it.field.type not in _UNCLUSTERABLE]
        return TableSpec(self._context.marks, fields, Partitioning("as_of", "MONTH"), (*by_rising, "as_of"))

    @property
    def exist(self) -> bool:
        """True if some delivery has left a mark under today's layout."""
        return "as_of" in self._memory

    @property
    def newest(self) -> Position | None:
        """The newest delivery that has left a mark."""
        if not self.exist:
            return None
        as_of, created, name = _delivery_order(self._memory)
        return Position(datetime.fromisoformat(as_of), datetime.fromisoformat(created), name)

    def highest(self, part: CarriedColumn) -> str | None:
        """Returns the highest value of a rising part in any mark, as an SQL constant."""
        return self._memory.get(part.name)

    def are_all_below(self, part: CarriedColumn, time: date) -> bool:
        """True if every mark is earlier than `time` in this rising part, which must be a date or a time."""
        # The SQL constants of dates and times sort as texts in the order of time.
        return literal(time, part.field) > (self.highest(part) or "")

    def recall(self) -> Asking[None]:
        """Rebuilds the memory from the marks table, unless the last batch left one for this layout."""
        yield from self._find_prunable()
        if self.remembered or not self._existing_columns:
            return
        values = columns(MARK, DELIVERY_ORDER)
        for part in self._rising:
            is_stored = part in self._parts
            value = column(MARK, part.name) if is_stored else part.made_from(column(MARK, part.source.name))
            values[part.name] = f"MAX({value}) OVER ()"
        newest = ", ".join(f"{value} DESC" for value in columns(MARK, DELIVERY_ORDER).values())
        query = select(values, subquery(self.rows(in_lookup=True), MARK))
        rows = yield f"{query}\nORDER BY {newest} LIMIT 1"
        for row in rows:
            if row[staged.AS_OF.name]:
                self._memory |= _delivery_memory(*(row[name] for name in DELIVERY_ORDER))
            for part in self._rising:
                self.raise_to(part, row[part.name])

    @property
    def has_same_layout(self) -> bool:
        """True if the last batch wrote its marks by the same mode, key and order."""
        return layout_in(self._context.memory) == str(self._layout)

    def raise_to(self, part: CarriedColumn, value: object) -> None:
        """Remembers `value` as the highest so far in a `rising` or `watched` column, unless it is None."""
        if value is not None:
            self._memory[part.name] = literal(value, part.field)

    def batch_is_newest(self) -> bool:
        """True if each delivery comes after all that have left a mark."""
        first = self._context.deliveries[0]
        own = _delivery_memory(first.as_of, first.created, first.name)
        return _delivery_order(own) >= _delivery_order(self._memory)

    def since_first_delivery(self) -> str:
        """Returns a condition for `rows` that skips the marks of deliveries older than the batch."""
        as_of = literal(self._context.deliveries[0].as_of, staged.AS_OF)
        return f"{column(MARK, staged.AS_OF.name)} >= {as_of}"

    def rows(
        self, where: Iterable[str] = (), *, in_lookup: bool = False, more: Mapping[str, str] = {}
    ) -> str:
        """Returns a query for the marks that meet `where`, in the columns that incoming rows carry.

        A look-up runs before the marks' table gains any new columns, so it must set `in_lookup`. `more` are
        further values to select from the ledger's row, which is called `MARK`.
        """
        values = {part.name: self._read(MARK, part, in_lookup=in_lookup) for part in self._parts} | dict(more)
        rows = select(
            values, f"{table_name(self._context.marks)} AS {MARK}", [f"{MARK}.layout = {self._layout}"]
        )
        conditions = list(where)
        return select_all(subquery(rows, MARK), conditions, alias=MARK) if conditions else rows

    def _newest(self, rows: str, order: Sequence[str]) -> str:
        """Returns a query for the highest mark of each slot among `rows`, by the columns `order`."""
        newest = sql.only_newest(self._slot.carried(MARK).values(), columns(MARK, order).values())
        return select_all(subquery(rows, MARK), alias=MARK) + newest

    def unbeaten(self, where: Iterable[str]) -> dict[str, str]:
        """Returns steps that end in `_unbeaten`, which holds the incoming rows that no mark outranks."""
        ours, theirs = (list(columns(alias, self.position).values()) for alias in (INPUT, MARK))
        on = sql.all_of(self._slot.joins(MARK, INPUT))
        joined = f"{INCOMING_ROWS}\nLEFT JOIN _rivals AS {MARK} ON {on}"
        rows = select_all(joined, [f"NOT {is_above(theirs, ours)}"])
        return {"_rivals": self._newest(self.rows(where), self.position), "_unbeaten": rows}

    def add(self, steps: sql.Steps, fresh: str) -> Statement:
        """Returns the INSERT that stores the query `fresh` as marks. `steps` is its WITH clause."""
        values = self._by_stored_name(columns(INPUT, self._names))
        query = sql.with_steps(steps, select(values, subquery(fresh)))
        return Statement(sql.insert_into(self._context.marks, values, query))

    def record(self, incoming: Incoming, *, repeats: bool = True) -> Recording:
        """Returns the statements that store the incoming rows' marks, and the next memory.

        If `repeats` is false, the caller knows that no two rows share a slot.
        """
        if self._context.recording:
            statement = recording.record_rows(incoming, self._by_stored_name(columns(INPUT, self._names)))
            return self._with_pruning(statement), self._memory_after(self._context.deliveries[-1])
        return self._record_marks(incoming.steps, self._new_marks(repeats), self._context.deliveries[-1])

    def record_snapshots(
        self, incoming: Incoming, taken: Scopes, applied: Scopes, more: Constants, *, repeats: bool
    ) -> Recording:
        """Returns the statements that store one mark for each `applied` snapshot, and the next memory.

        `taken` are all the snapshots that the plan covers, and `applied` those of them that are not late. If
        the ledger records rows, all are stored, as a late one counts once a newer is undone. `more` gives any
        further columns of a snapshot's mark, and `repeats` is false if no snapshot has a key twice.
        """
        if not self._context.recording:
            return self._record_marks({}, applied.marks(more), applied.deliveries[-1])
        statement = recording.record_snapshots(
            incoming.for_deliveries(taken.context),
            taken,
            lambda it: self._by_stored_name(taken.mark_of(it, more)),
            repeats=repeats,
        )
        return self._with_pruning(statement), self._memory_after(taken.deliveries[-1])

    def _new_marks(self, repeats: bool) -> str:
        """Returns a query for the highest position among the incoming rows of each slot."""
        values = columns(INPUT, self._names) | recording.delivery_position(self._context)
        source = INCOMING_ROWS
        order = columns(INPUT, self.position[: -len(DELIVERY_ORDER)])
        if not repeats:
            return select(values, source)
        if len(order) > 1 or len(self._context.deliveries) > 1:
            position = [*order.values(), column(INPUT, DELIVERY)]
            return select(values, source) + sql.only_newest(self._slot.carried(INPUT).values(), position)
        # Grouping takes a third of the time that ranking does.
        highest = {name: f"MAX({value})" for name, value in order.items()}
        grouped = self._slot.carried(INPUT).values()
        return f"{select(values | highest, source)}\nGROUP BY {', '.join(grouped)}"

    def _memory_after(self, last: StagedDelivery) -> dict[str, str]:
        own = _delivery_memory(last.as_of, last.created, last.name)
        return self._memory | max(own, self._memory, key=_delivery_order)

    def _find_prunable(self) -> Asking[None]:
        """Looks up the dates of the expired marks that share a slot, so that pruning reads no others."""
        context = self._context
        if not (context.prune_before and pruning.loses_replaced_rows(context.settings)):
            return
        conditions, more = pruning.expired_marks(context)
        as_of, slot = column(MARK, staged.AS_OF.name), self._slot.carried(MARK).values()
        of_slot = {"low": f"MIN({as_of})", "high": f"MAX({as_of})"}
        of_slot["ties"] = f"COUNT(*) > COUNT(DISTINCT {as_of})"
        shared = select(of_slot, subquery(self.rows(in_lookup=True, more=more), MARK), conditions)
        shared += f"\nGROUP BY {', '.join(slot)}" if slot else ""
        of_all = {"earliest": "MIN(low)", "latest": "MAX(high)", "has_ties": "LOGICAL_OR(ties)"}
        [found] = yield select(of_all, nested(f"{shared}\nHAVING COUNT(*) > 1"))
        if found["earliest"]:
            earliest, latest = (literal(found[it], staged.AS_OF) for it in ("earliest", "latest"))
            self._prunable = f"BETWEEN {earliest} AND {latest}"
        if not found["has_ties"]:  # The time of the upload and the name decide nothing, so they are not read.
            self._pruning_order = self.position[: self.position.index(staged.AS_OF.name) + 1]

    def _with_pruning(self, statement: Statement) -> tuple[Statement, ...]:
        """Returns the statement, and then those that delete expired marks which newer ones have replaced."""
        context, order = self._context, self._pruning_order
        if not (context.prune_before and self._prunable):
            return (statement,)
        conditions, more = pruning.expired_marks(context)
        conditions.append(f"{column(MARK, staged.AS_OF.name)} {self._prunable}")
        expired = self._newest(self.rows(conditions, more=more), order)
        in_table = {part.name: self._read(TARGET, part) for part in self._parts}
        newest = columns(INPUT, self._names)
        on = [f"{TARGET}.layout = {self._layout}", f"{TARGET}.as_of {self._prunable}"]
        on += self._slot.equal(in_table, newest)
        outranks = is_above([newest[it] for it in order], [in_table[it] for it in order])
        return statement, *pruning.prune_replaced(context, expired, on, outranks)

    def _record_marks(self, steps: sql.Steps, fresh: str, last: StagedDelivery) -> Recording:
        """Stores marks alone, for a table whose ledger records no rows. Replaced ones are soon deleted."""
        memory = self._memory_after(last)
        batches, count = int(memory.get("batches", 0)) + 1, int(memory.setdefault("marks", "0"))
        if batches == 1:
            memory["settled"] = str(count)
        # Waiting until the marks have doubled keeps the cost of settling in proportion.
        doubled = count >= 2 * int(memory["settled"])
        settles = batches >= (SETTLE_AFTER_BATCHES if doubled else SETTLE_AT_LEAST_EVERY)
        memory["batches"] = "0" if settles else str(batches)
        text = self._add_and_delete_replaced(steps, fresh) if settles else self.add(steps, fresh).sql
        return (Statement(text, tally="marks"),), memory

    def _add_and_delete_replaced(self, steps: sql.Steps, fresh: str) -> str:
        """Returns one MERGE that deletes the marks below each slot's highest, and inserts the fresh ones."""
        carried = columns(INPUT, (part.name for part in self._parts))
        every = f"{self.rows()}\nUNION ALL {select(carried, f'_fresh AS {INPUT}')}"
        probes = select(carried | {"_loader_probe": str(self._layout)}, subquery(every))
        probes += sql.only_newest(self._slot.carried(INPUT).values(), columns(INPUT, self.position).values())
        additions = select(carried | {"_loader_probe": "NULL"}, f"_fresh AS {INPUT}")
        in_table = {part.name: self._read(TARGET, part) for part in self._parts}
        is_replaced = is_above(
            [carried[name] for name in self.position], [in_table[name] for name in self.position]
        )
        return sql.merge(
            self._context.marks,
            sql.with_steps({**steps, "_fresh": fresh}, f"{nested(probes)}\nUNION ALL {additions}"),
            [f"{TARGET}.layout = {INPUT}._loader_probe", *self._slot.equal(in_table, carried)],
            [
                sql.when("MATCHED", [is_replaced], "DELETE"),
                sql.when(
                    "NOT MATCHED",
                    [f"{INPUT}._loader_probe IS NULL"],
                    sql.insert(self._by_stored_name(carried)),
                ),
                sql.when("NOT MATCHED BY SOURCE", [f"{TARGET}.layout != {self._layout}"], "DELETE"),
            ],
        )

    def _by_stored_name(self, carried: Mapping[str, str]) -> dict[str, str]:
        """Takes values by the names that rows carry them under, and returns them by their stored columns."""
        return {"layout": str(self._layout)} | {_stored_name(p): carried[p.name] for p in self._parts}

    def _read(self, alias: str, part: CarriedColumn, *, in_lookup: bool = False) -> str:
        """Returns the SQL for a part of a mark. If its type has widened, older marks are in older columns."""
        own = _stored_name(part)
        values = [column(alias, own)] if not in_lookup or own in self._existing_columns else []
        if _type_family(part.source) == "number":
            for earlier in NUMBER_TYPES[: NUMBER_TYPES.index(part.source.type)]:
                name = _stored_name(replace(part, source=Field("", earlier)))
                if name in self._existing_columns:
                    values.append(part.made_from(cast(column(alias, name), part.source)))
        if len(values) > 1:
            return f"COALESCE({', '.join(values)})"
        return values[0] if values else cast("NULL", part.field)


def layout_in(memory: Mapping[str, str]) -> str:
    """Returns the layout of the marks that the last batch wrote, or an empty text if there were none."""
    return memory.get("layout", "").partition(" ")[0]


def _type_family(field: Field) -> str:
    """Names the column's type for the layout. All numbers share one name, so widening keeps the marks."""
    return (
        "number"
        if field.type in NUMBER_TYPES and field.mode != "REPEATED"
        else type_name(field, limits=False)
    )


def _stored_name(part: CarriedColumn) -> str:
    """Returns the part's column name. It includes the type, so that a new type only ever adds a column."""
    name = part.name.removeprefix("_loader_")
    if part in _DELIVERY_PARTS:
        return name
    return f"{name}_{'array' if part.source.mode == 'REPEATED' else part.source.type.lower()}"


def _delivery_memory(as_of: datetime, created: datetime, name: str) -> dict[str, str]:
    as_text = [moment.astimezone(UTC).isoformat(timespec="microseconds") for moment in (as_of, created)]
    return {"as_of": as_text[0], "created": as_text[1], "name": name}


def _delivery_order(memory: dict[str, str]) -> list[str]:
    return [memory.get(name, "") for name in ("as_of", "created", "name")]
