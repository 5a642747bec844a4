"""Hands the values of late rows on to the newer rows that left those columns out.

Say that the table has day 1, and then day 3, which lacks the column b and so kept day 1's. When day 2 comes,
its row loses to day 3's. So day 3's row is taken from the ledger and applied again, with day 2's b as its
only value. The table is then what it would have been, had the days come in order. If somebody else has
since changed that b or deleted the row, an upsert leaves it so.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from loader.model.columns import staged
from loader.model.columns.names import match_key
from loader.model.sql import statements as sql
from loader.model.sql.comparing import differs
from loader.model.sql.quoting import literal
from loader.model.sql.statements import INPUT, TARGET, column, columns, nested, select, select_all, subquery
from loader.planning.ledger.layout import (
    BLANK,
    ERA,
    FEED,
    KEPT,
    LINE,
    MARK,
    NUMBER,
    PART,
    REMOVES,
    blank_condition,
    leaves_out,
    own_value,
    value_column,
)
from loader.planning.modes.contract import Asking, BatchEnds, MustReplay, StagedDelivery
from loader.planning.modes.incoming import DELETED, DELIVERY, INCOMING, ROW_ORDER, Incoming
from loader.planning.modes.inputs import ALWAYS
from loader.planning.modes.lookups import ask
from loader.planning.modes.marks import Marks

_IS_NEW, _BATCH = "_loader_is_new", "_batch"


def inheritable_columns(incoming: Incoming) -> list[str]:
    """Returns the columns in which a late row of this batch may have to hand its value to a newer row.

    Those are the columns that some row in the ledger leaves out, and that this batch either gives or may
    empty by a delete. There are none if the ledger records no rows.
    """
    ledger = incoming.context.recording
    if not (ledger and incoming.context.existing_marks):
        return []
    # Under `clear`, only a feed's unchanged values are kept.
    left_out = ledger.partly_stated if incoming.settings.missing_columns == "keep" else set(ledger.kept)
    wipes = (incoming.may_delete or incoming.settings.snapshot) and not incoming.settings.soft_delete
    return [
        name
        for name, value in incoming.values.items()
        if match_key(name) in left_out and name not in incoming.key.column_names
        if value.keep != ALWAYS or wipes
    ]


def with_heirs(incoming: Incoming, marks: Marks, time: str | None = None) -> Incoming:
    """Returns the batch's rows together with their heirs, the newer rows in the ledger that inherit a value.

    The result is only for the write to the table, as the heirs must not be recorded again. Each row has a
    "keep flag" for each column, which is true where the table's value is to stay. An heir's flags are all
    true, but for the columns that it inherits. `time` is the column by which scd2 orders a key's rows first,
    and None in an upsert.
    """
    heritable = inheritable_columns(incoming)
    others = [name for name in incoming.values if name not in incoming.key.column_names]
    flags = {name: f"_loader_keep_{number}" for number, name in enumerate(others, 1)}
    position = [*([time] if time else []), *marks.position, *ROW_ORDER]
    carried = columns(INPUT, (*incoming.values, *incoming.key.names, *position, DELETED))
    own = {
        flags[it]: column(INPUT, incoming.keep_flags[it]) if it in incoming.keep_flags else "FALSE"
        for it in others
    }
    # The batch's rows and the ledger's rows of the same keys get the same columns, to be sorted together.
    fresh = select(carried | own | {_IS_NEW: "TRUE"}, f"{_BATCH} AS {INPUT}")
    recorded = select(
        carried | columns(INPUT, flags.values()) | {_IS_NEW: "FALSE"},
        subquery(_recorded_rows(incoming, marks, flags)),
    )

    deleted, is_new = column(INPUT, DELETED), column(INPUT, _IS_NEW)
    in_order = incoming.key.window(columns(INPUT, position).values())
    values = carried | {flag: f"({column(INPUT, flag)} OR NOT {is_new})" for flag in flags.values()}
    sources, inheritances, keeps_stored_if = {}, [], {}
    values[_IS_NEW] = is_new
    for name in heritable:
        value, keeps, source = columns(INPUT, (name, flags[name], f"{flags[name]}_source")).values()
        # A soft delete leaves the values as they are, and any other delete ends them.
        is_silent = f"{keeps} OR {deleted}" if incoming.settings.soft_delete else f"{keeps} AND NOT {deleted}"
        # `source` is the last row so far that states the column. A row inherits only from the batch's.
        said = f"IF({is_silent}, NULL, STRUCT({value} AS held, {deleted} AS gone, {is_new} AS is_new))"
        sources[f"{flags[name]}_source"] = sql.last_so_far(said, in_order)
        inherits = f"({keeps} AND NOT {deleted} AND IFNULL({source}.is_new, FALSE))"
        values[name] = f"IF({inherits} AND NOT {source}.gone, {source}.held, {value})"
        values[flags[name]] = f"({values[flags[name]]} AND NOT {inherits})"
        inheritances.append(inherits)
        if not time:
            # The table holds what the recorded rows gave, unless somebody else has changed it.
            earlier = f"{flags[name]}_earlier"
            recorded_value = f"LAST_VALUE(IF({is_new}, NULL, {said}) IGNORE NULLS)"
            sources[earlier] = f"{recorded_value} OVER ({in_order} ROWS UNBOUNDED PRECEDING)"
            values[earlier] = gave = column(INPUT, earlier)
            is_changed = differs(column(TARGET, name), f"{gave}.held", incoming.values[name].field)
            keeps_stored_if[name] = f"NOT {is_new} AND NOT {gave}.gone AND {is_changed}"
    both = subquery(f"{fresh}\nUNION ALL {recorded}")
    sourced = subquery(select_all(both, plus=sources))

    steps = incoming.steps
    steps[_BATCH] = steps.pop(INCOMING)
    steps[INCOMING] = select(values, sourced, [sql.any_of([is_new, *inheritances])])
    result = copy(incoming)
    result.fixed_steps, result.keep_flags = steps, flags
    result.keeps_stored_if, result.may_insert = keeps_stored_if, [is_new]
    result.values = {name: replace(it, keep=flags.get(name)) for name, it in incoming.values.items()}
    return result


def check_late_snapshots(incoming: Incoming, marks: Marks, late: Sequence[StagedDelivery]) -> Asking[None]:
    """Ends the batch at the first of the `late` snapshots, if a newer one may inherit values from it.

    Only a replay can load that one rightly. If it is the batch's first delivery, this raises `MustReplay`.
    Otherwise it raises `BatchEnds`, so that it will be the first of the next batch.
    """
    context, heritable = incoming.context, inheritable_columns(incoming)
    if not (late and heritable and context.may_replay and context.existing_marks):
        return
    heirs = {"_loader_inherits": sql.any_of(_left_out(incoming, name) for name in heritable)}
    newer = [
        f"{column(MARK, staged.AS_OF.name)} >= {literal(late[0].as_of, staged.AS_OF)}",
        f"{MARK}._loader_inherits",
    ]
    answers = yield from ask(
        {}, {"has_heirs": f"EXISTS {nested(marks.rows(newer, in_lookup=True, more=heirs))}"}
    )
    if answers["has_heirs"]:
        raise MustReplay if late[0] == context.deliveries[0] else BatchEnds(late[0].number, None)


def _left_out(incoming: Incoming, name: str) -> str:
    """Returns the condition that a recorded row leaves out the column, or predates it and was not NULL."""
    ledger, spec = incoming.context.recording, incoming.context.existing_marks
    conditions = [leaves_out(own_value(spec, MARK, KEPT), name)]
    since = ledger.stated.get(match_key(name), ledger.era) if ledger else 0
    if since and incoming.settings.missing_columns == "keep":
        was_null = blank_condition(own_value(spec, MARK, BLANK), name)
        conditions.append(f"(IFNULL({column(MARK, ERA.name)} < {since}, FALSE) AND NOT {was_null})")
    return sql.any_of(conditions)


def _recorded_rows(incoming: Incoming, marks: Marks, flags: dict[str, str]) -> str:
    """Returns a query for the ledger's rows of the batch's keys, in the columns of incoming rows."""
    ledger = incoming.context.recording
    assert ledger is not None
    more = {name: column(MARK, value_column(it.field).name) for name, it in incoming.values.items()}
    more |= {flag: _left_out(incoming, name) for name, flag in flags.items()}
    deletes = (own_value(incoming.context.existing_marks, MARK, it) for it in (REMOVES, next(iter(FEED))))
    more[DELETED] = f"IFNULL({sql.any_of(deletes)}, FALSE)"
    # These rows were loaded before the batch's, which therefore win a tie.
    more[DELIVERY] = f"{column(MARK, NUMBER.name)} - {ledger.count}"
    more |= {
        staged.PART.name: f"IFNULL({column(MARK, PART.name)}, 0)",
        staged.LINE.name: column(MARK, LINE.name),
    }
    rows = marks.rows([f"{column(MARK, DELIVERY)} IS NOT NULL"], more=more)
    touched = nested(sql.distinct(select(incoming.key.carried(INPUT), f"{_BATCH} AS {INPUT}")))
    joined = (
        f"{subquery(rows, MARK)} JOIN {touched} AS {INPUT} ON {sql.all_of(incoming.key.joins(MARK, INPUT))}"
    )
    return select_all(joined, alias=MARK)
