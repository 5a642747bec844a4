"""Gets a table's ledger ready for a batch, and begins a new one where there is none that can go on."""

from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from loader.loading.copying import copy_all_rows
from loader.loading.destination import Destination
from loader.loading.fitting import without_access_rules
from loader.loading.jobs import JobRunner
from loader.model.columns.fields import holds_exactly
from loader.model.columns.names import find_field
from loader.model.errors import TableHeld
from loader.model.faults import Remedy
from loader.model.frozen import frozen
from loader.model.ids import digest
from loader.model.sql.defining import create_as
from loader.model.sql.quoting import literal, table_name
from loader.model.sql.statements import TARGET, columns, select
from loader.model.values import EXPIRY, Field, TableInfo, TableRef, TableSpec
from loader.planning.ledger import layout
from loader.planning.ledger.computing import computed, computed_spec, needs_computing
from loader.planning.ledger.pruning import due_cutoff
from loader.planning.ledger.recording import entering
from loader.planning.ledger.state import Ledger
from loader.planning.ledger.width import columns_that_fit
from loader.planning.modes.contract import BatchContext, Plan
from loader.planning.modes.inputs import Inputs, read_inputs
from loader.planning.modes.planning import answered
from loader.state.protocol.head import Head
from loader.state.protocol.phases import COMPUTING_STEP
from loader.state.storage.workspaces import Workspaces

_AS_LONG_AS_STAGED_FILES = timedelta(days=31)


@frozen
class OpenLedger:
    """The ledger that a batch is to write."""

    ledger: Ledger
    info: TableInfo | None
    """The ledger's table as it stands, or None if that has yet to be made."""
    is_new: bool
    """True if this batch begins the ledger."""


@frozen
class LedgerKeeper:
    """Prepares the ledger for one batch. Call `open`, then `context_for`, and `completed` after planning."""

    destination: Destination
    workspaces: Workspaces
    jobs: JobRunner

    def open(self, head: Head, context: BatchContext, now: datetime) -> OpenLedger:
        """Returns the table's ledger while that suits its config and columns, and else begins a new one.

        A new ledger starts with the marks of the old one, but not with its recorded rows. Raises `TableHeld`
        if the table has more columns than a ledger can take.
        """
        destination, warehouse, own = self.destination, self.jobs.warehouse, head.memory.ledger
        info = warehouse.table(own.table if own else destination.legacy_marks(head.epoch))
        if destination.shadow_table:
            assert own is not None
            return OpenLedger(own, info, is_new=False)
        # `records` is true if the ledger is to keep the rows' values, and false if it keeps only marks.
        records, fields = layout.can_record(destination.settings), Inputs(context).recorded_fields
        if records and len(fields) > (most := min(layout.MOST_COLUMNS, columns_that_fit(fields))):
            raise TableHeld(
                "too_many_columns",
                f"The table has {len(fields):,} columns, and a ledger takes {most:,} of such names and types",
                Remedy("To load it with no ledger, and so with no undo", {"keep_for": "0s"}),
            )
        if head.memory.loaded and own and own.records == records and _can_go_on(own, info, list(fields)):
            return OpenLedger(own, info, is_new=False)
        # Each batch that tries has a name of its own, as the table may have changed since the last try.
        last = head.last_commit if head.memory.loaded else None
        name = digest(head.open_batch.id, records, length=12)
        ledger = Ledger(destination.lasting(f"ledger_{name}"), records)
        if records:
            # What was loaded up to the last commit is only in the baseline. So the ledger can tell the
            # table's past only from just after that commit (`began`, `exact_from`), and has nothing older
            # than now to prune (`tidied`).
            began = (last.at + timedelta.resolution if last else now) if head.memory.loaded else None
            baseline = destination.lasting(f"baseline_{name}") if context.existing else None
            ledger = replace(ledger, baseline=baseline, began=began, exact_from=began, tidied=now)
        # The tables are noted before they are made, so that they are dropped if this batch is given up.
        for table in sorted(ledger.tables, key=str):
            self.workspaces.add_ledger_table(head.open_batch.id, table)
        if head.memory.loaded and info:
            self._copy_marks(head, info.spec, ledger.table)
        return OpenLedger(ledger, warehouse.table(ledger.table) if info else None, is_new=True)

    def context_for(
        self, head: Head, context: BatchContext, opened: OpenLedger, now: datetime
    ) -> BatchContext:
        """Returns `context` with the ledger's table, and with what the batch is to record and prune.

        If the config's SQL could give the table and the ledger different values, as by reading the clock,
        this first computes the values once into a scratch table, from which both are then written.
        """
        destination, settings, ledger = self.destination, context.settings, opened.ledger
        context = replace(
            context, marks=ledger.table, existing_marks=opened.info.spec if opened.info else None
        )
        if ledger.records:
            stored = opened.info if ledger.count else None
            # 0 means that the size has not been noted since the ledger was begun or pruned. A large ledger
            # may wait until it has doubled from this size before it is pruned again.
            if stored and not ledger.settled_bytes:
                ledger = replace(ledger, settled_bytes=stored.stored_bytes)
            cutoff = due_cutoff(ledger, stored.stored_bytes, settings, now) if stored else None
            context = replace(
                context,
                recording=entering(ledger, context),
                prune_before=cutoff,
                may_replay=settings.may_replay and not destination.shadow_table,
            )
        # Modes count filtered rows only where there is a `where`.
        if context.erasures and not settings.where:
            context = replace(context, settings=settings.model_copy(update={"where": "TRUE"}))
        if not (ledger.records and needs_computing(context)):
            return context
        batch = head.open_batch
        inputs = answered(read_inputs(context), partial(self.jobs.look_up, batch))
        query, context = computed(inputs, destination.computed(batch.id))
        expiry = {EXPIRY: literal(batch.opened + _AS_LONG_AS_STAGED_FILES, layout.LOADED)}
        self.jobs.unplanned_query(
            batch, COMPUTING_STEP, create_as(computed_spec(context), expiry, query, replaces=False)
        )
        return context

    def completed(self, head: Head, planned: Plan, opened: OpenLedger, existing: TableSpec | None) -> Plan:
        """Returns the plan with the ledger that the head is to remember.

        If the ledger is new and the table exists, this first copies the table (`existing`) to the ledger's
        baseline.
        """
        ledger = planned.ledger or opened.ledger
        if opened.is_new and ledger.baseline and existing:
            run = partial(self.jobs.unplanned_query, head.open_batch, "baseline")
            copy_all_rows(self.jobs.warehouse, existing, ledger.baseline, run)
            # The copy exists by now, so this only removes any expiry that it took.
            self.jobs.warehouse.create_table(without_access_rules(replace(existing, ref=ledger.baseline)))
        return replace(planned, ledger=ledger)

    def _copy_marks(self, head: Head, source: TableSpec, copy: TableRef) -> None:
        spec = layout.only_marks(source, copy)
        values = columns(TARGET, (it.name for it in spec.fields))
        still_counts = f"{TARGET}.{layout.LAYOUT.name} > 0"  # An undo makes the number negative.
        marks = select(values, f"{table_name(source.ref)} AS {TARGET}", [still_counts])
        self.jobs.unplanned_query(head.open_batch, "marks", create_as(spec, {}, marks, replaces=False))


def _can_go_on(ledger: Ledger, info: TableInfo | None, fields: list[Field]) -> bool:
    """True if the ledger can take the batch: it is open, exists, and nobody has retyped a table's column.

    A ledger that has recorded nothing yet (it has no `eras`) can go on although its table is missing.
    """
    if ledger.is_closed or info is None:
        return not (ledger.is_closed or ledger.eras)
    pairs = ((it, find_field(info.spec.fields, it.name)) for it in map(layout.value_column, fields))
    return all(holds_exactly(new, old) or holds_exactly(old, new) for new, old in pairs if old)
