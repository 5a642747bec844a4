"""Stores a scope's snapshots as the changes from each one to the next, and reads them back as whole rows.

A snapshot is a delivery of all rows of its scope, which is the table or a part of it. One scope's snapshots
are a *series*. A *slot* is a row's place in its scope: its key or, without a key, all its values. Each time a
slot changes, the ledger gains one entry for it, under the `number` of that snapshot:

| The slot | The entry has |
|---|---|
| Appears, or one of its cells becomes empty | The whole row |
| Changes otherwise | `partial`, and only the cells that changed |
| Is missing | `absent`, and no cells |

So recording only ever inserts, which BigQuery bills far less than an update.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from loader.model.ids import digest
from loader.model.sql import statements as sql
from loader.model.sql.comparing import as_text, differs, fingerprint, has_value
from loader.model.sql.quoting import cast, string_literal, table_name
from loader.model.sql.statements import INPUT, TARGET, any_of, column, columns, nested, select, window
from loader.model.values import Field, TableRef, TableSpec
from loader.planning.ledger.layout import (
    ABSENT,
    COPY,
    DIGEST,
    DIGEST_BYTES,
    FILE,
    LINE,
    NUMBER,
    PART,
    PARTIAL,
    SERIES,
    cells_of,
)

UNTIL = Field("until", "INT64")
"""A column that `whole_rows` adds: the number of the first snapshot that no longer has the row."""
NEXT = "_loader_next"
"""The column that gives a staged row the number of its scope's next snapshot in the batch, if any."""

# The aliases are short because a statement names each of up to 1,000 cells many times, and may have 1 MB.
_ROW, _IN_SLOT = "_row", "_slot"
_SLOT = (SERIES.name, DIGEST.name, COPY.name)
_WINDOW = f"\nWINDOW {_IN_SLOT} AS ({window(columns(_ROW, _SLOT).values(), [column(_ROW, NUMBER.name)])})"
_TEXT = Field("text", "STRING")
_IS_STAGED, _FOLLOWS, _ENDS = "_loader_is_staged", "_loader_follows", "_loader_ends"


def whole_rows(ledger: TableSpec, series: Iterable[int] | None = None) -> str:
    """Returns a query for the ledger, or for some of its series, with whole rows in place of the changes."""
    entries = _filled(ledger, [] if series is None else [_is_among(series)])
    return select({}, f"{nested(entries)} AS {_ROW}", [f"{column(_ROW, ABSENT.name)} IS NULL"], star="*")


def slot_digest(ledger: TableRef, of_slot: Mapping[str, tuple[str, Field]]) -> str:
    """Returns the SQL for `DIGEST`, given the value and type of each cell that makes up the slot.

    The cells' names count, so that equal values in other columns are another slot. So does the ledger's name,
    which a sender does not know, so that no file can be made to have two slots with one digest.
    """
    salt = string_literal(digest(str(ledger), *of_slot, length=16))
    # The embedded warehouse writes JSON ten times as fast if a cast shows that every member is text.
    texts = (as_text(*it) for it in of_slot.values())
    members = [(it if it.startswith("CAST(") else cast(it, _TEXT), _TEXT) for it in texts]
    hashed = f"TO_HEX(MD5(CONCAT({salt}, {fingerprint(members)})))"
    return f"FROM_HEX(SUBSTR({hashed}, 1, {2 * DIGEST_BYTES}))"


def changes(
    cells: Sequence[Field], of_slot: Collection[str], staged: str, names: Sequence[str], stored: str | None
) -> tuple[dict[str, str], list[str]]:
    """Returns the queries of a WITH clause that end in the batch's new entries, and those entries' columns.

    `cells` are the ledger's columns to compare. `staged` names an earlier query of that clause, which has the
    batch's rows in the ledger's columns `names`, and `NEXT`. `stored` is a query from `stored_entries`, or
    None if there is no ledger yet. Without it, `names` must include all the `cells`.

    The digest already stands for the cells named in `of_slot`, so their stored values are not read.
    """
    cells = [it for it in cells if it.name not in of_slot]
    rows = [
        (columns(INPUT, (*names, NEXT)) | {PARTIAL.name: "CAST(NULL AS BOOL)", _IS_STAGED: "TRUE"}, staged)
    ]
    if stored:
        read = (*(it.name for it in cells), *_SLOT, NUMBER.name, PARTIAL.name, NEXT)
        rows.append((columns(INPUT, read) | {_IS_STAGED: "FALSE"}, nested(stored)))

    number, following = columns(_ROW, (NUMBER.name, NEXT)).values()
    earlier = f"({_IN_SLOT} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    # Each row gets its slot's earlier cells as `_0`, `_1` and so on. `_FOLLOWS` says that the snapshot just
    # before had the slot too, and `_ENDS` that there is a next snapshot, which lacks it.
    links = {f"_{at}": _last_stated(it, earlier) for at, it in enumerate(cells)} | {
        _FOLLOWS: f"IFNULL(LAG({following}) OVER {_IN_SLOT} = {number}, FALSE)",
        _ENDS: f"IFNULL(LEAD({number}) OVER {_IN_SLOT} > {following}, {following} IS NOT NULL)",
    }
    linked = select(links, f"{nested(sql.union(rows))} AS {_ROW}", star="*") + _WINDOW

    pairs = [(column(_ROW, it.name), f"{_ROW}._{at}", it) for at, it in enumerate(cells)]
    # In a partial entry NULL means "unchanged", so a cell that becomes empty needs a whole row.
    emptied = any_of(
        f"({has_value(was, it)} AND ({has_value(now, it)}) IS NOT TRUE)" for now, was, it in pairs
    )
    is_new = f"({_IS_STAGED} AND (NOT {_FOLLOWS} OR {any_of(differs(*it) for it in pairs)}))"
    judged = {"_loader_is_new": is_new, "_loader_is_partial": f"({_FOLLOWS} AND {emptied} IS NOT TRUE)"}
    changed = select(judged, f"{nested(linked)} AS {_ROW}", star="*")

    entry = columns(_ROW, names) | {PARTIAL.name: "NULLIF(_loader_is_partial, FALSE)", ABSENT.name: "NULL"}
    entry |= {name: f"IF(_loader_is_partial, NULL, {column(_ROW, name)})" for name in of_slot}
    for now, was, it in pairs:
        entry[it.name] = f"IF(_loader_is_partial AND NOT {differs(now, was, it)}, NULL, {now})"
    absence = columns(_ROW, _SLOT) | {NUMBER.name: following, ABSENT.name: "TRUE"}
    source = f"_changed AS {_ROW}"
    return {
        "_changed": select({}, nested(changed), [f"(_loader_is_new OR {_ENDS})"], star="*"),
        "_entries": select(entry, source, ["_loader_is_new"])
        + f"\nUNION ALL {select(dict.fromkeys(entry, 'NULL') | absence, source, [_ENDS])}",
    }, list(entry)


def stored_entries(ledger: TableSpec, firsts: Mapping[int, int]) -> str:
    """Returns a query for the ledger's entries that `changes` compares a batch with.

    `firsts` maps each series of the batch to the number of its first new snapshot. That becomes the `NEXT` of
    each entry, unless the entry is an absence.
    """
    numbers = " ".join(f"WHEN {series} THEN {number}" for series, number in firsts.items())
    following = f"IF({column(_ROW, ABSENT.name)}, NULL, CASE {column(_ROW, SERIES.name)} {numbers} END)"
    conditions = [_is_among(firsts), f"{column(_ROW, DIGEST.name)} IS NOT NULL"]
    return select({NEXT: following}, f"{table_name(ledger.ref)} AS {_ROW}", conditions, star="*")


def removing(ledger: TableSpec, is_going: str, joined: str = "") -> str:
    """Returns a MERGE that removes some whole rows, and leaves every other row as it was read before.

    `is_going` is a condition on the whole row `INPUT`, and on whatever the clause `joined` adds to it.
    """
    entries = _filled(ledger, [f"{column(_ROW, DIGEST.name)} IS NOT NULL"])
    goes = {"_loader_goes": f"IFNULL({column(INPUT, ABSENT.name)} OR {is_going}, FALSE)"}
    judged = select(goes, f"{nested(entries)} AS {INPUT}{joined}", star=f"{INPUT}.*")
    stays_before = {"_loader_follows_kept": f"IFNULL(LAG(NOT _loader_goes) OVER {_IN_SLOT}, FALSE)"}
    source = select(stays_before, f"{nested(judged)} AS {_ROW}", star="*") + _WINDOW

    going, follows_kept = columns(INPUT, (*goes, *stays_before)).values()
    on = [f"{column(TARGET, it.name)} = {column(INPUT, it.name)}" for it in (SERIES, DIGEST, NUMBER)]
    on.append(f"IFNULL({column(TARGET, COPY.name)}, 1) = IFNULL({column(INPUT, COPY.name)}, 1)")
    cells = [it.name for it in cells_of(ledger)]
    absence = dict.fromkeys((*cells, FILE.name, PART.name, LINE.name, PARTIAL.name), "NULL")
    is_partial, is_absent = columns(INPUT, (PARTIAL.name, ABSENT.name)).values()
    clauses = [
        sql.when("MATCHED", [going, f"NOT {follows_kept}"], "DELETE"),
        # The row before this one must still end here.
        sql.when("MATCHED", [going, f"{is_absent} IS NULL"], sql.update(absence | {ABSENT.name: "TRUE"})),
        # This row can no longer take its other cells from the one before it.
        sql.when(
            "MATCHED",
            [is_partial, f"NOT {follows_kept}"],
            sql.update(columns(INPUT, cells) | {PARTIAL.name: "NULL"}),
        ),
    ]
    return sql.merge(ledger.ref, source, on, clauses)


def _filled(ledger: TableSpec, where: Sequence[str]) -> str:
    """Returns a query for the ledger's entries, each with all its cells and with `UNTIL`."""
    values = columns(_ROW, (it.name for it in ledger.fields))
    values |= {it.name: _last_stated(it, _IN_SLOT) for it in cells_of(ledger)}
    values[UNTIL.name] = f"LEAD({column(_ROW, NUMBER.name)}) OVER {_IN_SLOT}"
    return select(values, f"{table_name(ledger.ref)} AS {_ROW}", where) + _WINDOW


def _last_stated(cell: Field, over: str) -> str:
    """Returns the cell's value in the last entry to state it. The STRUCT lets a whole row state a NULL."""
    value = column(_ROW, cell.name)
    is_left_out = f"{_ROW}.{PARTIAL.name} AND ({has_value(value, cell)}) IS NOT TRUE"
    return f"(LAST_VALUE(IF({is_left_out}, NULL, STRUCT({value} AS held)) IGNORE NULLS) OVER {over}).held"


def _is_among(series: Iterable[int]) -> str:
    """Constants let BigQuery skip the blocks of other scopes, as the ledger is clustered by series."""
    return f"{column(_ROW, SERIES.name)} IN ({', '.join(map(str, series))})"
