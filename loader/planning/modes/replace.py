"""replace: the table, or its scope, becomes the newest delivery.

A delivery is late if a newer one of its scope has loaded already, and then changes nothing. Of the others,
only the last of each scope is written, by one MERGE that deletes the scope's rows and inserts the new.
"""

from loader.model.sql import statements as sql
from loader.planning.modes.contract import BatchContext, Planning
from loader.planning.modes.guards.path_owners import check_path_owners
from loader.planning.modes.incoming import INCOMING, Incoming
from loader.planning.modes.inputs import Inputs
from loader.planning.modes.late_snapshots import recall_newest
from loader.planning.modes.scope import read_scopes
from loader.planning.modes.snapshots import judge


def plan(context: BatchContext) -> Planning:
    """Plans the MERGE for the deliveries that pass the guards in `judge`, such as `max_delete_percent`.

    Each `yield from` may ask the caller to run a query.
    """
    incoming = Incoming(Inputs(context))
    scopes = yield from read_scopes(incoming.inputs)
    marks, late = yield from recall_newest(scopes)
    yield from check_path_owners(incoming, scopes.key, scopes.conditions, is_whole=True)
    judged = yield from judge(incoming, scopes, marks, late)
    if not judged.applied.deliveries:
        return judged.writing(None, marks)

    newest = incoming.for_deliveries(context.only(judged.applied.lasts))
    write = sql.merge(
        context.target.ref,
        sql.with_steps(newest.steps, f"SELECT * FROM {INCOMING}"),
        ["FALSE"],  # No row matches, so all new rows are inserted and all old ones of the scopes go.
        [
            sql.when("NOT MATCHED", [], sql.insert(newest.inserted())),
            sql.when("NOT MATCHED BY SOURCE", judged.applied.partitions, "DELETE"),
        ],
    )
    return judged.writing(write, marks)
