"""Watches each step of a rehearsal, and notes in a `Preview` what `loader plan FILE` will show.

A batch's rows, columns, checks and SQL are deleted when the batch closes, so they cannot be read afterwards.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from loader.config.private_columns import hides_values
from loader.intake.routing import Route
from loader.loading.jobs import JobFailed
from loader.loading.steps.check_verdicts import is_judged
from loader.loading.steps.perform import Steps
from loader.model.errors import TableHeld
from loader.model.faults import BadRow, Fault, Note
from loader.model.ports import Warehouse
from loader.model.service_failures import Kind, kind_of
from loader.model.sql.variables import masked_statement
from loader.model.values import Counts, Field, TableInfo
from loader.planning.checks.results import failed_result
from loader.planning.cost import DailyCost
from loader.planning.modes.contract import Plan
from loader.planning.schema.changes import describe_changes
from loader.state.protocol.actions import CheckBatch, CloseBatch, LoadStaging, MakePlan, Step
from loader.state.protocol.batches import LOADED, BatchRecord, Member, steps_of
from loader.state.protocol.deliveries import Entry, Verdict
from loader.state.protocol.head import Head
from loader.state.protocol.outcomes import BatchChecked, BatchStopped, Outcome, PlanStored, ResendFound
from loader.state.protocol.phases import Reading


@dataclass
class Preview:
    """Describes what would happen to a delivery. Steps that it does not reach leave their fields empty."""

    route: Route
    entry: Entry
    verdict: Verdict = LOADED
    detected: Mapping[str, str] = field(default_factory=dict)
    columns: tuple[Field, ...] = ()
    missing: tuple[str, ...] = ()
    rows: int = 0
    bad_rows: int = 0
    first_bad_rows: list[BadRow] = field(default_factory=list)
    remarks: list[Note] = field(default_factory=list)
    schema_changes: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    notes: dict[str, int] = field(default_factory=dict)
    counts: Counts | None = None
    bytes_read: int | None = None
    cost: DailyCost | None = None
    checks: dict[str, Fault | None] = field(default_factory=dict)
    """Maps each check that was run to its fault, or to None if it passed."""

    def note_checks(self, failed: Iterable[Fault], *, of_result: bool) -> None:
        """Records the `result` checks, or else all other checks, as passed unless they are in `failed`."""
        ran = (it.name for it in self.route.settings.checks if bool(it.result) == of_result)
        self.checks |= dict.fromkeys(ran) | {it.check or "": it for it in failed}

    @property
    def state(self) -> str:
        return "waiting" if self.entry.waits else self.verdict.state


class SeenEnough(TableHeld):
    """Raised to end a rehearsal before its write. The table is held, but only in the rehearsal's state."""

    CODE = "seen_enough"

    def __init__(self) -> None:
        super().__init__(self.CODE, "The plan goes no further.")


@dataclass
class PreviewWatcher:
    result: Preview
    counts_rows: bool
    target: TableInfo | None
    bad_row_keys: tuple[str, ...] = ()
    batch_has_file: bool = False
    """False while the open batch is for other deliveries, such as those that a correction replays."""

    def perform(self, steps: Steps, step: Step, head: Head) -> Outcome:
        settings = self.result.route.settings
        # Another table of the group has its own preview.
        if steps.destination.ref != self.result.route.table:
            return steps.perform(step, head)
        if isinstance(step, LoadStaging | CheckBatch | MakePlan | CloseBatch):
            self._note_record(steps, step, head)
        try:
            outcome = steps.perform(step, head)
        except JobFailed as failed:
            if kind_of(failed.failure) is Kind.CHECK:
                check = failed_result(failed.failure, settings.variables)
                is_private = hides_values(settings, self.target.spec if self.target else None)
                self.result.checks[check.check or ""] = check.without_values() if is_private else check
            raise
        match outcome:
            case ResendFound(entry) if isinstance(head.open_batch.phase, Reading) and (
                not self.counts_rows or steps.destination.settings.uses_load_jobs
            ):
                # Taking the earlier upload back would run statements, so only the new upload is planned.
                alone = steps.reader.selector_for(head, True).member_for(0, entry)
                return steps.reader.read(head, [alone], steps.reader.describe_target(head))
            case BatchChecked(key) | BatchStopped(key) if self.batch_has_file:
                member = self._previewed_member(steps.state.batch(head.open_batch.id).load(key, BatchRecord))
                if member and (member.failed_checks or is_judged(member)):
                    self.result.note_checks(member.failed_checks, of_result=False)
            case PlanStored(key) if self.batch_has_file and not steps.destination.shadow_table:
                plan = steps.state.batch(head.open_batch.id).load(key, Plan)
                assert plan is not None
                self._note_plan(plan, steps.jobs.warehouse)
        return outcome

    def _note_record(
        self, steps: Steps, step: LoadStaging | CheckBatch | MakePlan | CloseBatch, head: Head
    ) -> None:
        """Notes what the batch's record says of the file so far: its rows, its columns and its remarks."""
        result, record = self.result, step.record
        if record.swap and isinstance(step, CloseBatch):
            result.statements, result.counts = self._masked_statements(step.plan), record.swap.rows
        member = self._previewed_member(record)
        self.batch_has_file = member is not None
        if member is None:
            return
        result.rows, result.bad_rows = member.delivered_rows, member.bad_rows
        self.bad_row_keys = member.bad_row_keys
        result.remarks += member.remarks
        if shape := record.shape:
            result.detected, result.columns, result.missing = record.detected, shape.inputs, shape.missing
            result.schema_changes = describe_changes(self.target.spec if self.target else None, shape.target)
        if record.handover:
            result.remarks.append(
                "A load job would read the file. The rows and columns here are those of its start, "
                "and the SQL and the changes depend on the rest."
            )
            raise SeenEnough
        if isinstance(step, CloseBatch) and head.open_batch.written:
            result.note_checks(steps.checker.warnings(head.open_batch, record), of_result=True)

    def _note_plan(self, plan: Plan, warehouse: Warehouse) -> None:
        result = self.result
        result.statements = self._masked_statements(plan)
        result.notes = {name: number for name, number in plan.notes.items() if number}
        result.remarks += plan.remarks_on(0)
        result.bytes_read = sum(warehouse.dry_run(it.sql) for _, it in steps_of(plan)) if plan.write else 0
        if plan.write and plan.write.mutating and self.target:
            result.cost = DailyCost(result.route.settings, self.target.spec, result.bytes_read)
            result.remarks += filter(None, [result.cost.warning])
        if plan.write and not self.counts_rows:
            raise SeenEnough

    def _masked_statements(self, plan: Plan) -> list[str]:
        settings = self.result.route.settings
        texts = filter(None, (plan.computing, *(it.sql for _, it in steps_of(plan))))
        return [masked_statement(it, settings.sql_texts, settings.variables) for it in texts]

    def _previewed_member(self, record: BatchRecord | None) -> Member | None:
        members = record.members if record else ()
        return next((it for it in members if it.entry.id == self.result.entry.id), None)
