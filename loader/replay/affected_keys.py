"""Narrows an undo to the keys that it can change, so that its cost follows the upload and not the table."""

from collections.abc import Sequence

from loader.model.columns import staged
from loader.model.frozen import frozen
from loader.model.sql.statements import INPUT, column, select
from loader.model.values import TableSpec
from loader.planning.ledger.layout import STAGED_IS_FIRST, STAGED_PASSES
from loader.planning.ledger.recording import stores_snapshots
from loader.replay.past import Past
from loader.replay.recorded import Recorded, Selection
from loader.replay.rows import Rows


@frozen
class Affected:
    selection: Selection | None
    """The keys that can change, or None if no limit is known."""
    deliveries: list[Recorded]
    """The deliveries that decide those keys. A selection outside snapshots lists undone ones too."""

    @property
    def counted(self) -> list[Recorded]:
        return [it for it in self.deliveries if not it.undone]


def affected_by(
    past: Past, wanted: TableSpec, own: Sequence[Recorded], arriving: Sequence[Recorded]
) -> Affected:
    """Finds what can change if the deliveries `own` are taken back, and `arriving` are added."""
    settings = past.settings
    changing, key = [*own, *arriving], past.independent_key(wanted)
    if not changing:
        return Affected(None, [])
    if key is None:
        return Affected(None, past.counted())
    if not stores_snapshots(settings):
        selection = past.select(key, past.rows_of(changing, wanted))
        return Affected(selection, past.recorded(selection))
    scopes = None
    if settings.scope:
        scopes = past.select(past.key_of(settings.scope, wanted), past.rows_of(changing, wanted))
    counted = past.counted(scopes)
    before = [
        max(
            (other for other in counted if other.position < it.position),
            key=lambda it: it.position,
            default=None,
        )
        for it in changing
    ]
    is_one_scope = scopes is None or len({it.name for it in changing}) == 1
    is_one_scope = is_one_scope and (
        scopes is None or len({it.series for it in counted if it not in own}) == 1
    )
    if not (settings.key and is_one_scope and all(before)) or len(past.deciding(counted)) < 2:
        return Affected(scopes, counted)
    # A snapshot changes nothing for a key whose row is the same as in the snapshot before it.
    compared = list(dict.fromkeys((*changing, *filter(None, before))))
    rows = Rows.union(past.rows_of(compared, wanted)).where(column(INPUT, STAGED_PASSES.name))
    unlike = (
        staged.DELIVERY,
        staged.AS_OF,
        staged.CREATED,
        staged.NAME,
        staged.FILE,
        staged.LINE,
        STAGED_IS_FIRST,
    )
    same = rows.text(it.name for it in rows.fields if it not in unlike)
    differing = select({}, rows.source, ["TRUE"], star="*")
    differing += f"\nQUALIFY COUNT(*) OVER (PARTITION BY {same}) < {len(compared)}"
    return Affected(past.select(key, [Rows(differing, rows.fields)]), counted)
