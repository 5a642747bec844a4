"""Narrows an undo to the keys that it can change, so that its cost follows the upload and not the table."""

from collections.abc import Sequence

from loader.model.columns import staged
from loader.model.frozen import frozen
from loader.model.sql.statements import INPUT, column, select
from loader.model.values import TableSpec
from loader.planning.ledger.layout import STAGED_PASSES, STAGED_SINCE
from loader.planning.ledger.recording import stores_snapshots
from loader.replay.past.ledger_reader import Recorded, Selection
from loader.replay.past.table_past import Past
from loader.replay.sql.row_changes import RowChange
from loader.replay.sql.row_sets import Rows


@frozen
class Affected:
    """The part of the table that an undo must replay."""

    selection: Selection | None
    """The keys that can change, or None if no limit is known."""
    deliveries: list[Recorded]
    """The deliveries that decide those keys, undone ones included."""

    @property
    def not_undone(self) -> list[Recorded]:
        return [it for it in self.deliveries if not it.undone]


def affected_by(
    past: Past, wanted: TableSpec, own: Sequence[Recorded], arriving: Sequence[Recorded]
) -> Affected:
    """Finds what can change if the deliveries `own` are taken back, and `arriving` are added.

    `wanted` is the table's schema afterwards. A snapshot also deletes the keys that it lacks, so snapshots
    are only narrowed to their values of `scope`.
    """
    settings = past.settings
    changing, key = [*own, *arriving], past.independent_key(wanted)
    if not changing:
        return Affected(None, [])
    if key is None:
        return Affected(None, past.recorded_deliveries())
    if not stores_snapshots(settings):
        selection = past.select(key, past.rows_of(changing, wanted))
        return Affected(selection, past.recorded_deliveries(selection))
    scopes = None
    if settings.scope:
        scopes = past.select(past.key_of(settings.scope, wanted), past.rows_of(changing, wanted))
    return Affected(scopes, past.recorded_deliveries(scopes))


def changed_keys(
    past: Past,
    wanted: TableSpec,
    affected: Affected,
    own: Sequence[Recorded],
    arriving: Sequence[Recorded],
    earlier_rows: Rows | None,
) -> Selection | None:
    """Narrows `affected.selection` from whole scopes to the keys that the snapshots change.

    `own` are the deliveries to take back, and `arriving` those to add. Each is compared with the snapshot
    before it. The selection is returned unchanged if the table does not load keyed snapshots, if they span
    several scopes, if one has no predecessor, or if only one snapshot needs replaying anyway. None means all
    rows.

    `earlier_rows` are the table's rows from before `own`, if those are known. They show the keys in which a
    snapshot repeated the one before it, and still overwrote what somebody else had written.
    """
    settings, scopes, counted = past.settings, affected.selection, affected.not_undone
    changing, key = [*own, *arriving], past.independent_key(wanted)
    if not (changing and key and settings.key and stores_snapshots(settings)):
        return scopes
    before = [_snapshot_before(it, counted) for it in changing]
    series = {(it.source, it.series) for it in counted if it not in own}
    is_one_scope = scopes is None or len({it.name for it in changing}) == len(series) == 1
    if not (is_one_scope and all(before)) or len(past.without_replaced_snapshots(counted)) < 2:
        return scopes
    # A snapshot changes nothing for a key whose row is the same as in the snapshot before it.
    compared = list(dict.fromkeys((*changing, *filter(None, before))))
    rows = Rows.union(past.rows_of(compared, wanted)).where(column(INPUT, STAGED_PASSES.name))
    origin = (
        staged.DELIVERY,
        staged.AS_OF,
        staged.CREATED,
        staged.NAME,
        staged.FILE,
        staged.LINE,
        STAGED_SINCE,
    )
    same = rows.text(it.name for it in rows.fields if it not in origin)
    differing = select({}, rows.source, ["TRUE"], star="*")
    differing += f"\nQUALIFY COUNT(*) OVER (PARTITION BY {same}) < {len(compared)}"
    changed = [Rows(differing, rows.fields)]
    if earlier_rows and past.table:
        live = Rows.of(past.table, wanted.fields)
        since = RowChange(earlier_rows, scopes.of(live) if scopes else live)
        changed += [since.going, since.coming]
    return past.select(key, changed)


def _snapshot_before(snapshot: Recorded, others: Sequence[Recorded]) -> Recorded | None:
    earlier = (it for it in others if it.position < snapshot.position)
    return max(earlier, key=lambda it: it.position, default=None)
