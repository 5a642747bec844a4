"""The counts that show whether a migration would lose or spoil anything.

Each `Risk` has a query and a message. If the query counts more than zero, the migration needs --force. A text
such as "rows go" limits the risk to a migration that has that effect. `change` is always the difference
between today's config and the one that loaded the table.
"""

from collections.abc import Iterator, Sequence

from loader.model.columns import staged
from loader.model.columns.fields import by_key, holds_exactly
from loader.model.columns.names import find_field, match_key
from loader.model.sql.comparing import differs, has_value
from loader.model.sql.converting import as_stored, convert
from loader.model.sql.statements import INPUT, all_of, column, nested, select
from loader.model.values import TableSpec
from loader.planning.checks.results import report_query, result_checks
from loader.planning.ledger.layout import STAGED_PASSES
from loader.planning.schema.definition import (
    COMPUTED,
    named,
)
from loader.replay.migrate.config_change import ConfigChange
from loader.replay.past.ledger_reader import Recorded
from loader.replay.past.replaying import runs_of
from loader.replay.past.table_past import Past
from loader.replay.sql.row_changes import RowChange
from loader.replay.sql.row_sets import Rows
from loader.replay.sql.three_way_merge import Sides
from loader.replay.swap.drafts import DELETED_ROWS, UNEXPLAINED_ROWS, Risk

_DELETED_KEYS = "Somebody has deleted keys of which {count} older rows would come back, such as:"
_DELETED_WINNERS = (
    "{count} rows would lose to newer ones that somebody has deleted, so their keys would go, such as:"
)


def unrecorded_changes(
    change: ConfigChange, old: Rows, new: Rows, changing: set[str], *, stops_some: bool
) -> Iterator[Risk]:
    """Finds what others did before the ledger began, which reading the files again would take back.

    `old` is the table as the loader is taken to have made it, with those changes in it. Its size is compared
    with the number of rows that the receipts explain. `new` is the replay from the files, and `changing` are
    the columns in which it is expected to differ. `stops_some` is true if a delivery no longer loads.
    """
    past = change.past
    yield Risk(f"{old.count()} - {past.rows_written}", UNEXPLAINED_ROWS, "rows go")
    yield Risk(f"{past.rows_written} - {old.count()}", DELETED_ROWS, "rows come")
    # The counts miss a changed row, and as many deleted rows as added ones.
    has_same_rules = past.drift and change.changed_settings <= {"columns", "exclude"} and not stops_some
    if has_same_rules and past.accepted_at is None:
        changing = changing | past.filled_by_sql(change.table)
        same = [it.name for it in new.fields if match_key(it.name) not in changing]
        yield Risk(old.count_absent_from([new], same), UNEXPLAINED_ROWS, "rows go or change")


def deletions_by_others(change: ConfigChange, sides: Sides, result: Rows) -> Iterator[Risk]:
    """Finds where a new key or mode would take back somebody's delete, or make it remove further rows.

    `sides` has the replays by the old and the new config, and the table's present rows. `result` is the table
    after the migration.
    """
    past, today = change.past, change.past.settings
    before = past.ledger.eras[-1].settings(today) if past.ledger and past.ledger.eras else today

    old_key = [change.new_keys.get(match_key(it), it) for it in (*before.scope, *before.key)]
    if before.key and all(find_field(result.fields, it) for it in old_key):
        returning = result.absent_from(sides.live, old_key).among(sides.old, old_key)
        yield Risk(returning.count(), _DELETED_KEYS, "rows come", returning)
    if today.key:
        key = (*today.scope, *today.key)
        vanishing = sides.live.absent_from(result, key).among(sides.new, key)
        yield Risk(vanishing.count(), _DELETED_WINNERS, "rows go", vanishing)


def emptied_columns(change: ConfigChange, result: Rows) -> Iterator[Risk]:
    """Finds the values that would be lost because a computed column gets a type that may not hold them.

    Rows from files are computed again, but any other row would get NULL. `result` is the table after the
    migration.
    """
    live, computed = Rows.of(change.table), named(change.translator.definition, COMPUTED)
    for key, old in by_key(live.fields).items():
        new = find_field(result.fields, change.new_keys[key])
        if new and match_key(new.name) in computed and not holds_exactly(new, old):
            before, after = (
                rows.where(f"NOT IFNULL({has_value(column(INPUT, it.name), it)}, FALSE)")
                for rows, it in ((live, old), (result, new))
            )
            text = f"The new type of {new.name} would leave it empty in {{count}} more rows."
            yield Risk(f"{after.count()} - {before.count()}", text)


def conversion_risks(
    change: ConfigChange, wanted: TableSpec, deliveries: Sequence[Recorded]
) -> Iterator[Risk]:
    """Yields a risk for each retyped column, as a cast may round or cut a value that no file gives.

    Each value is cast to its type in `wanted` and back, and counts if it then differs. `deliveries` are those
    of the new replay. The rows of the ones that were read again are left out, as they are not cast.
    """
    past, stored = change.past, by_key(change.table.fields)
    computed = named(change.translator.definition, COMPUTED)
    retyped = [
        (old, new)
        for key, old in stored.items()
        if (new := find_field(wanted.fields, change.new_keys[key])) and key not in computed
        if not holds_exactly(new, old) or new.precision is not None or new.type == "FLOAT64" != old.type
    ]
    if not retyped:
        return
    live = Rows.of(change.table)
    from_ledger = {it.upload for it in deliveries if it.source is past.reader}
    reread = [it for it in past.deliveries_not_undone() if it.upload not in from_ledger]
    explained = past.replay(change.table).apply(past.stage(reread, change.table)).rows
    # These are stored, as each retyped column asks a question of them.
    cast_rows = Rows.of(past.scratch.keep_current("converted", RowChange(live, explained).going))
    for old, new in retyped:
        value = column(INPUT, old.name)
        changed = cast_rows.where(
            differs(convert(as_stored(convert(value, old, new), new), new, old), value, old)
        )
        yield Risk(
            changed.count(),
            f"The new type of {new.name} would change {{count}} of its values, as in:",
            rows=changed,
        )


def depends_on_unrecorded_order(change: ConfigChange, of_era: Sequence[Recorded], wanted: TableSpec) -> bool:
    """True if a new key makes the last of several rows in a snapshot win, and the ledger cannot tell which.

    The ledger knows the order of the rows that shared the old key. Other rows are ordered by their lines,
    which it lacks for a row that a snapshot only repeats. `of_era` are the deliveries of one era.

    `wanted` is the table after the migration. An era is a run of deliveries that were loaded under the same
    settings.
    """
    past, settings, first = change.past, change.past.settings, of_era[0]
    if not (first.series and settings.key and settings.duplicates != "reject"):
        return False
    translation = change.translator.of(first, wanted)
    old_key = set(map(match_key, first.rules.settings(settings).key))
    has_old_key = old_key and old_key <= {match_key(translation.recorded_name(it)) for it in settings.key}
    if has_old_key and old_key.isdisjoint(map(match_key, translation.expressions)):
        return False
    rows = Rows.union([translation.staged_rows(run, None) for run in runs_of(of_era)])
    # A row that a later one of its old key replaced has a part below 0, and so sorts first whatever its line.
    is_last = f"{column(INPUT, staged.PART.name)} >= 0" if old_key else "TRUE"
    doubts = [
        f"COUNT(DISTINCT {rows.text(it.name for it in translation.fields)}) > 1",
        f"COUNTIF({is_last} AND {column(INPUT, staged.LINE.name)} IS NOT NULL) < COUNT(*)",
        *([f"COUNTIF({is_last}) > 1"] if has_old_key else []),  # The expression has made two keys one.
    ]
    rivals = rows.text((staged.DELIVERY.name, *settings.key, *settings.order_by))
    unordered = select({"found": "1"}, rows.source, [column(INPUT, STAGED_PASSES.name)])
    unordered += f"\nGROUP BY {rivals}\nHAVING {all_of(doubts)}\nLIMIT 1"
    return bool(past.scratch.look_up(unordered))


def check_risks(past: Past, result: TableSpec) -> Iterator[Risk]:
    """Yields a risk for each `result` check, as a new key or expression can make rows that fail it."""
    for it in result_checks(past.settings.checks, force=False, stopping=True):
        found = f"(SELECT found FROM {nested(report_query(it, it.on_fail, result))})"
        yield Risk(found, f"The check {it.name} would fail, as its query would give {{count}} rows.")
