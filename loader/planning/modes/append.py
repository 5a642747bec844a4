"""append: every row is inserted."""

from loader.model.sql.statements import insert_into, select, with_steps
from loader.planning.modes.contract import BatchContext, Plan, Planning, Statement
from loader.planning.modes.incoming import INCOMING_ROWS, Incoming
from loader.planning.modes.inputs import Inputs


def plan(context: BatchContext) -> Planning:
    yield from ()  # Every mode's `plan` is a generator, though this one needs no look-up.
    incoming = Incoming(Inputs(context))
    if not incoming.staged_rows:
        return Plan(None)
    values = incoming.inserted()
    query = with_steps(incoming.steps, select(values, INCOMING_ROWS))
    # The staged rows that are not inserted are reported under this name.
    remainder = "filtered" if context.settings.where else None
    return Plan(Statement(insert_into(context.target.ref, values, query), remainder=remainder))
