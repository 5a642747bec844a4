"""Writes the scd2 MERGE for late changes, by rebuilding their keys' history and merging the difference.

A "point" is a time at which a key's value, or its absence, was stated. Equal neighbouring points form a
"run", and each run that is not an absence is a version.

Say that a key has the versions A from day 1 and C from day 5, and a late change gives B on day 3. The points
are A, B and C on days 1, 3 and 5. So the MERGE ends A on day 3, inserts B from day 3 to day 5, and leaves C
alone. Had the change given C, the last two points would form one run, and C would only start earlier.
"""

from loader.model.columns import staged
from loader.model.sql import statements as sql
from loader.model.sql.comparing import comparable, differs
from loader.model.sql.quoting import cast
from loader.model.sql.statements import INPUT, TARGET, column, columns, select, select_all, subquery
from loader.planning.modes.incoming import DELETED, DELIVERY_ORDER, IS_DELETE, ROW_ORDER, Incoming
from loader.planning.modes.version_bounds import END, OLD, TIME, Bounds
from loader.planning.modes.versions import CHANGES, Versions

TOUCHED = "_touched"
"""The step that holds the keys of the changes."""
NO_DELIVERY = {field.name: cast("NULL", field) for field in (staged.AS_OF, staged.CREATED, staged.NAME)}

# These columns of a point say that it is one of the batch's changes, which stored version begins at its time,
# that it starts a run, and which stored version its run claims.
_STAGED, _BEGUN, _STARTS, _CLAIMED = (f"_loader_{name}" for name in ("staged", "begun", "starts", "claimed"))
_OUTDATED = "_loader_outdated"
_TIME, _END, _OLD = columns(INPUT, (TIME, END, OLD)).values()


def splice(versions: Versions, steps: sql.Steps, since: str, known: str | None) -> str:
    """Returns the MERGE for a batch's changes, none of which is earlier than the SQL constant `since`.

    `steps` are the queries of a WITH clause, of which `CHANGES` has the changes. `known` is a query for
    further points of the same keys, which come from marks or from a later snapshot, or None if there are
    none.
    """
    incoming, bounds = versions.incoming, versions.bounds
    last = {name: f"_loader_last_{number}" for number, name in enumerate(versions.overwritten, 1)}
    steps = {**steps, **_points(versions, since, known), **_timeline(incoming), **_runs(versions, last)}

    begun, claimed, starts = columns(INPUT, (_BEGUN, _CLAIMED, _STARTS)).values()
    # A point that opens a version updates the stored version which its run claims, or else is inserted. Any
    # other stored version that begins in a run is deleted.
    opens = f"({starts} AND NOT {IS_DELETE})"
    is_unclaimed = f"({begun} IS NOT NULL AND ({IS_DELETE} OR {begun} != {claimed}))"
    values = {name: column(INPUT, last.get(name, name)) for name in incoming.values}
    values |= columns(INPUT, (*incoming.key.names, TIME, END))
    values |= {OLD: f"IF({opens}, {claimed}, {begun})", DELETED: f"NOT {opens}"}
    rows = select(values, f"_runs AS {INPUT}", [sql.any_of([opens, is_unclaimed])])

    updated = columns(INPUT, (name for name in incoming.values if name not in incoming.key.column_names))
    updated |= {bounds.start.name: _TIME} | bounds.ending(_END)
    field_of = incoming.inputs.target_field
    changed = sql.any_of(differs(new, column(TARGET, name), field_of(name)) for name, new in updated.items())
    clauses = [
        sql.when("MATCHED", [IS_DELETE], "DELETE"),
        sql.when("MATCHED", [changed], sql.update(updated)),
    ]
    return versions.merge(steps, rows, clauses, _END)


def stored_bounds(incoming: Incoming, bounds: Bounds, rows: str) -> str:
    """Returns a query for each start and end of the versions in `rows`, as marks that name no delivery.

    `rows` is a FROM item called `TARGET`. The column `OLD` has the version's start, and is NULL for an end.
    """
    no_order = {part.name: cast("NULL", part.field) for part in incoming.order}
    order = no_order | {
        part.name: part.made_from(column(TARGET, part.source.name))
        for part in incoming.order
        if part.source.name in (*incoming.values, bounds.start.name)
    }
    key, start, end = incoming.key.computed(TARGET), bounds.stored_start, bounds.stored_end
    starts = select(key | {TIME: start} | order | NO_DELIVERY | {OLD: start}, rows)
    ends = select(key | {TIME: end} | no_order | NO_DELIVERY | {OLD: "NULL"}, rows, [f"{end} IS NOT NULL"])
    return f"{starts}\nUNION ALL {ends}"


def _points(versions: Versions, since: str, known: str | None) -> dict[str, str]:
    """Returns steps that end in `_points`: the changes, and each earlier point with its version's values."""
    incoming, bounds, key = versions.incoming, versions.bounds, versions.incoming.key
    placed = columns(INPUT, (*key.names, TIME, *incoming.order_names, *DELIVERY_ORDER))
    times = stored_bounds(incoming, bounds, f"_versions AS {TARGET}")
    if known:
        times += "\nUNION ALL " + select(placed | {OLD: "NULL"}, subquery(known))
    last_start = f"MAX({_OLD}) OVER ({key.window([_TIME])})"
    covered = select_all(subquery(times), plus={"_loader_cover": last_start})
    covers = sql.all_of([*key.finds(TARGET, INPUT), f"{bounds.stored_start} = {INPUT}._loader_cover"])

    stored = columns(TARGET, incoming.values)
    for part in incoming.order:
        if (name := part.source.name) in stored and name not in key.column_names:
            # A row that changed no value may start a version later, which then has that row's `order_by`.
            stored[name] = f"IF({_OLD} IS NULL, {column(INPUT, part.name)}, {stored[name]})"
    is_absent = f"({bounds.stored_start} IS NULL OR IFNULL({bounds.stored_end} <= {_TIME}, FALSE))"
    stored |= placed | {OLD: _OLD, _STAGED: "FALSE", DELETED: is_absent}
    stored |= dict.fromkeys(ROW_ORDER, "NULL") | dict.fromkeys(incoming.keep_flags.values(), "FALSE")
    new = columns(INPUT, stored) | {OLD: "NULL", _STAGED: "TRUE"}

    is_touched = f"JOIN {TOUCHED} ON {sql.all_of(key.finds(TARGET, TOUCHED))}"
    return {
        TOUCHED: key.values_in(CHANGES),
        "_versions": f"SELECT {TARGET}.* FROM {versions.stored(bounds.reaches(since))}\n{is_touched}",
        "_points": select(stored, f"{subquery(covered)}\nLEFT JOIN _versions AS {TARGET} ON {covers}")
        + f"\nUNION ALL {select(new, f'{CHANGES} AS {INPUT}')}",
    }


def _timeline(incoming: Incoming) -> dict[str, str]:
    """Returns steps for the newest point of each key and time, and any stored version that starts there."""
    # A snapshot only gets this far if it is the newest of its time.
    position = (
        [_STAGED] if incoming.settings.snapshot else [*incoming.order_names, *DELIVERY_ORDER, *ROW_ORDER]
    )
    steps, points = {}, "_points"
    if incoming.keep_flags:
        steps["_filled"], points = incoming.filled(points, incoming.keep_flags, (TIME, *position)), "_filled"
    same_time = [*incoming.key.carried(INPUT).values(), _TIME]
    rows = select_all(f"{points} AS {INPUT}", plus={_BEGUN: f"MAX({_OLD}) OVER ({sql.window(same_time)})"})
    rows += sql.only_newest(same_time, columns(INPUT, position).values())
    if part := incoming.feed_sequence:
        # A feed's order outranks the clock: a full load stays behind its changes even if it was copied last.
        sequence = column(INPUT, part.name)
        highest = f"MAX({sequence}) OVER ({sql.window(same_time[:-1], [_TIME])})"
        judged = select_all(subquery(rows), plus={_OUTDATED: f"IFNULL({sequence} < {highest}, FALSE)"})
        dropped = f"{INPUT}.* REPLACE ({IS_DELETE} OR {column(INPUT, _OUTDATED)} AS {DELETED})"
        rows = select({}, subquery(judged), star=dropped)
    return steps | {"_timeline": rows}


def _runs(versions: Versions, last: dict[str, str]) -> dict[str, str]:
    """Returns steps that group the points into runs.

    A run ends where the next begins. It "claims" the earliest stored version that starts inside it, which is
    then updated and not inserted anew. `last` names the columns that get its last `history.overwrite` values.
    """
    key, values = list(versions.incoming.key.carried(INPUT).values()), versions.incoming.values
    if versions.incoming.feed_sequence:
        key.append(column(INPUT, _OUTDATED))  # Outdated points only delete versions that they began.
    is_staged, begun = columns(INPUT, (_STAGED, _BEGUN)).values()
    tracked = (comparable(column(INPUT, name), values[name].field) for name in versions.tracked)
    reasons = [
        f"{IS_DELETE} OR IFNULL(LAG({IS_DELETE}) OVER _in_time, TRUE)",
        # Equal versions that predate the loader are not merged, as other tables may refer to either.
        f"({begun} IS NOT NULL AND NOT {is_staged} AND NOT LAG({is_staged}) OVER _in_time)",
        *(f"({value} IS DISTINCT FROM LAG({value}) OVER _in_time)" for value in tracked),
    ]
    starts = select_all(f"_timeline AS {INPUT}", plus={_STARTS: sql.any_of(reasons)})

    later = f"{sql.window(key, [f'{_TIME} DESC'])} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    next_start = f"MIN(IF({column(INPUT, _STARTS)}, {_TIME}, NULL)) OVER ({later})"
    run, backwards = sql.window([*key, _END]), sql.window([*key, _END], [f"{_TIME} DESC"])
    of_run = {alias: f"FIRST_VALUE({column(INPUT, name)}) OVER ({backwards})" for name, alias in last.items()}
    return {
        "_starts": f"{starts}\nWINDOW _in_time AS ({sql.window(key, [_TIME])})",
        "_ends": select_all(f"_starts AS {INPUT}", plus={END: next_start}),
        "_runs": select_all(f"_ends AS {INPUT}", plus={_CLAIMED: f"MIN({begun}) OVER ({run})"} | of_run),
    }
