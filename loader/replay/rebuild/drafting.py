"""`loader rebuild`: the table becomes what the files of a source give, and starts new receipts.

A rebuild is also the way out for a table whose state is damaged, so it needs no ledger. It compares rows, and
objects to the loss of any row or value that the files do not give again.
"""

from dataclasses import replace
from datetime import datetime

from loader.model.sql.quoting import table_name
from loader.model.wording import listed
from loader.planning.ledger.erasure import COLUMNS
from loader.planning.ledger.layout import can_record
from loader.planning.ledger.state import ErasedBy, Erasures, Ledger
from loader.planning.schema.adapting import (
    adapted_to_config,
    with_declared_traits,
    with_inherited_traits,
    with_layout,
)
from loader.planning.schema.definition import after_migration
from loader.replay.erasing import carried_over
from loader.replay.past.table_past import Past
from loader.replay.rebuild.losses import Losses
from loader.replay.rebuild.source_files import SourceFiles
from loader.replay.requests import Rebuild
from loader.replay.sql.row_changes import RowChange
from loader.replay.sql.row_sets import Rows
from loader.replay.swap.drafts import Draft, Ending, lost_files
from loader.replay.swap.proposals import refuse_if_irreplaceable
from loader.replay.workspace.shadows import ShadowLoad
from loader.state.protocol.swaps import WHOLE_TABLE


def draft_rebuild(past: Past, request: Rebuild) -> Draft:
    """Loads the request's files into a shadow, and works out what the table would lose by taking its rows."""
    refuse_if_irreplaceable(past)
    past = _with_erasures(past)
    settings, table, definition = past.settings, past.table, past.head.memory.definition
    entries = SourceFiles(past).entries(request.files)
    # The shadow starts with the table's columns. If the config changes those, the files decide them anew.
    start = table
    if any(it.stops or it.column for it in past.drift if it.setting != "partition_by"):
        # A table that the loader may not make keeps its own columns.
        start = adapted_to_config(settings, table, {}) if table and not settings.create_table else None
    ledger = Ledger(past.scratch.named_table("ledger", is_lasting=True), can_record(settings))
    shadow = past.read(ShadowLoad(WHOLE_TABLE, entries, start, keeps_habits=False, ledger=ledger))
    losses = Losses(past, entries, shadow)

    def ending(now: datetime) -> Ending:
        # The new ledger knows nothing of the table before now, and its first pruning is timed from now.
        made = replace(shadow.ledger or ledger, exact_from=now, tidied=now)
        memory = replace(shadow.memory, definition=after_migration(definition, settings), ledger=made)
        return Ending(replace(memory, erasures=erasures))

    wanted, made = table, shadow.table and replace(shadow.table, ref=past.ref)
    if made:
        wanted = (
            with_layout(settings, with_inherited_traits(settings, made, table), table, definition)
            if table
            else with_declared_traits(settings, made)
        )
    erasures, lapsing = carried_over(past, wanted)
    if wanted is None:
        return Draft(
            wanted=None, overridable=lost_files(losses.stopped()), ending=ending, replayed=shadow.receipts
        )
    live = Rows.of(table) if table else Rows.none(wanted.fields)
    new = Rows.of(shadow.table) if shadow.table else Rows.none(live.fields)
    surrogate = settings.history.surrogate_key if settings.traits.keeps_history else None
    lacking = losses.lacking_files()
    return Draft(
        wanted=wanted,
        change=RowChange(
            live,
            # A version in a history keeps its surrogate key, to which other tables may refer.
            new.with_values_of(live, [surrogate] if surrogate else [], past.identity),
            identity=past.identity,
        ),
        risks=losses.risks(table) if table else (),
        overridable=[*lost_files(losses.stopped()), *lapsing],
        remarks=[f"The source lacks files as they were loaded: {listed(lacking)}."] if lacking else [],
        replayed=shadow.receipts,
        ending=ending,
    )


def _with_erasures(past: Past) -> Past:
    """Restores the erasures that a damaged or deleted head has forgotten, from their own table."""
    head, queries, table = past.head, past.bench.queries, past.bench.destination.erasures
    if head.memory.erasures or not queries.spec(table):
        return past
    rows = queries.rows(f"SELECT DISTINCT {COLUMNS.name} FROM {table_name(table)}")
    erasures = Erasures(table, tuple(map(ErasedBy.parse, sorted(it[COLUMNS.name] for it in rows))))
    return replace(past, head=replace(head, memory=replace(head.memory, erasures=erasures)))
