"""Runs a table's checks on a staged batch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from loader.config.private_columns import hides_values
from loader.loading.copying import copy_table
from loader.loading.destination import Destination
from loader.loading.fitting import fit_table, without_access_rules
from loader.loading.jobs import JobFailed, JobRunner
from loader.loading.lookup_tables import require_full_view
from loader.loading.references import TableLinks
from loader.loading.steps.check_verdicts import Judge, JudgedMember, is_judged, staged_rows_to_take
from loader.loading.steps.plan import batch_context
from loader.model.faults import BadRow, Fault
from loader.model.frozen import frozen
from loader.model.ports import Workers
from loader.model.service_failures import Kind, kind_of
from loader.model.sql.quoting import string_literal, table_name
from loader.model.values import TableInfo, TableRef, TableSpec
from loader.planning.checks.failures import action_of, failed_check
from loader.planning.checks.query import (
    Answers,
    ArrivingRows,
    CheckQuery,
    query_without_rows,
    read_answers,
)
from loader.planning.checks.results import guarded, guards, read_report, report_query, result_checks
from loader.planning.ledger.computing import is_parsed
from loader.planning.modes.contract import BatchContext, Plan
from loader.planning.modes.inputs import Inputs
from loader.state.protocol.actions import CheckBatch
from loader.state.protocol.batches import LOADED, BatchRecord, Member, volumes_after
from loader.state.protocol.head import Head
from loader.state.protocol.outcomes import BatchChecked, BatchStopped
from loader.state.protocol.phases import Batch
from loader.state.storage import bad_rows
from loader.state.storage.batch_objects import BatchObjects
from loader.state.storage.table import TableState


@frozen
class Checker:
    destination: Destination
    state: TableState
    jobs: JobRunner
    references: TableLinks
    workers: Workers

    def check(self, head: Head, step: CheckBatch) -> BatchChecked | BatchStopped:
        """Runs the checks on the staged rows, and saves a new record with the verdicts. It changes no table.

        Returns `BatchStopped` if no delivery is left to load. `result` checks are not run here, as they judge
        the table after the write: see `guard` and `warnings`.
        """
        record = step.record
        settings, objects = self.destination.settings, self.state.batch(head.open_batch.id)
        volumes = self.state.volumes(head, settings.volumes_kept, self.workers)
        tables = sorted({it.references.table for it in settings.checks if it.references})
        # These are read first, so a commit that the answers do not show is later than these.
        commits = self.references.last_commits(settings)
        target = self.destination.describe_target(self.jobs.warehouse, head) if record.shape else None
        require_full_view(self.jobs.warehouse, settings)
        answers = self._run_query(head, record, target, tables, commits, self._group_rows(step, tables))
        fields = target.spec.fields if target else None
        changes_schema = record.shape is not None and record.shape.target.fields != fields
        judged = Judge(settings, answers, commits).batch(record, volumes or (), changes_schema=changes_schema)

        members = tuple(self._store_rows_set_aside(it, objects) for it in judged)
        loaded = [member for member in members if member.verdict == LOADED]
        cut_short = record.cut_short or len(members) < len(record.members)
        if not loaded:
            return BatchStopped(objects.save(BatchRecord(members, cut_short=cut_short)), volumes)
        checked = replace(
            record,
            members=members,
            awaits_checks=False,
            cut_short=cut_short,
            rows_to_take=staged_rows_to_take(record, members),
            volumes=volumes_after(volumes, loaded, settings.volumes_kept),
        )
        return BatchChecked(objects.save(checked), volumes)

    def guard(self, batch: Batch, plan: Plan, context: BatchContext) -> Plan:
        """Returns the plan with its write in a transaction that a failed `result` check rolls back.

        The write stays as it is if no such check can stop it. In a group, the checks go into `plan.guards`,
        to end the group's transaction.

        Nothing can take a change of the schema back, so a write that needs one and may yet be refused is
        first tried on a clone. The ledger's table must therefore exist by now, as the write may read its
        marks.
        """
        if (write := plan.write) is None:
            return plan
        force = context.deliveries[0].force
        checks = result_checks(context.settings.checks, force=force, stopping=True)
        if self.destination.is_in_group:  # The checks may read the other tables, so no copy can stand in.
            plan, checks = replace(plan, guards=guards(checks, context.target)), []
        script = guarded(write.sql, checks, context.target) if checks else write.sql
        changes_schema = context.existing is None or context.existing.fields != context.target.fields
        if changes_schema and (checks or _may_fail_on_a_value(context)):
            self._try_on_a_clone(batch, script, context)
        return replace(plan, write=replace(write, sql=script))

    def _try_on_a_clone(self, batch: Batch, script: str, context: BatchContext) -> None:
        trial = without_access_rules(replace(context.target, ref=self.destination.trial(batch.id)))
        run = partial(self.jobs.unplanned_query, batch, "trial")
        if context.existing:
            copy_table(context.existing, trial.ref, run, replaces=True)
        fit_table(self.jobs, batch, trial, self.jobs.warehouse.table(trial.ref))
        run(script.replace(table_name(context.target.ref), table_name(trial.ref)))
        self.jobs.warehouse.drop_table(trial.ref)

    def warnings(self, batch: Batch, record: BatchRecord) -> list[Fault]:
        """Runs the `result` checks that cannot stop the delivery, after its write, and returns failures."""
        if not (batch.written and record.shape):
            return []
        settings, force = self.destination.settings, record.staged_members[0].entry.force
        target, found = replace(record.shape.target, ref=self.destination.target), []
        for check in result_checks(settings.checks, force=force, stopping=False):
            action = action_of(check, force=force)
            try:
                [row] = self.jobs.look_up(batch, report_query(check, action, target))
            except JobFailed as failed:  # The rows are in, so the batch must close.
                found.append(failed_check(check.name, action, "its query could not be run", f": {failed}"))
            else:
                found += [read_report(row["report"], settings.variables)] if row["found"] else []
        return [it.without_values() for it in found] if hides_values(settings, target) else found

    def _run_query(
        self,
        head: Head,
        record: BatchRecord,
        target: TableInfo | None,
        tables: Sequence[str],
        commits: Mapping[str, str],
        arriving: Mapping[str, ArrivingRows],
    ) -> Answers:
        """Runs the one query that does all the checks, and returns the failing rows that it finds.

        `tables` are those that `references` checks look in, and `commits` has their last commits. The commits
        go into a comment in the SQL, and so into the job's id. After a later commit, the query is therefore
        run again, and does not get the old job's result.
        """
        batch, judged = head.open_batch, [member for member in record.members if is_judged(member)]
        staged = [member for member in judged if member.verdict == LOADED]
        if not staged:
            return self._answers_without_rows(batch) if judged else {}
        context = batch_context(self.destination, head, replace(record, members=tuple(staged)), target, None)
        others = {table: self._spec(table) for table in tables}

        def ask(*, has_empty_delivery: bool) -> Answers:
            check_query = CheckQuery(Inputs(context), others, arriving, has_empty_delivery=has_empty_delivery)
            if (sql := check_query.query()) is None:
                return {}
            return check_query.answers(self.jobs.look_up(batch, f"-- {string_literal(str(commits))}\n{sql}"))

        try:
            return ask(has_empty_delivery=len(staged) < len(judged))
        except JobFailed as failed:
            if len(staged) == len(judged) or kind_of(failed.failure) is not Kind.DATA:
                raise
        # A condition may fail for want of rows, which must not be blamed on the deliveries that have some.
        return ask(has_empty_delivery=False)

    def _group_rows(self, step: CheckBatch, tables: Sequence[str]) -> dict[str, ArrivingRows]:
        found = {}
        for table, head, record in step.arriving:
            context = batch_context(self.references.decider_for(table).destination, head, record, None, None)
            theirs = {it.entry.id: it.number for it in record.staged_members}
            numbers = {it.number: theirs[it.entry.id] for it in step.record.members if it.entry.id in theirs}
            found[table] = ArrivingRows(Inputs(context), numbers)
        return {name: found[ref] for name in tables if (ref := self.references.ref_of(name)) in found}

    def _answers_without_rows(self, batch: Batch) -> Answers:
        """Runs the `delivery` checks on no rows. A condition that then fails to run counts as not TRUE."""
        sql = query_without_rows(self.destination.settings)
        try:
            return read_answers(self.jobs.look_up(batch, sql), {}) if sql else {}
        except JobFailed as failed:
            if kind_of(failed.failure) is not Kind.DATA:
                raise
            return {}

    def _spec(self, table: str) -> TableSpec | None:
        info = self.jobs.warehouse.table(TableRef.parse(table))
        return info.spec if info else None

    def _store_rows_set_aside(self, judged: JudgedMember, objects: BatchObjects) -> Member:
        member = replace(judged.member, failed_checks=judged.failures)
        if not judged.rows_set_aside:
            return member
        key, checks = objects.new_key(objects.bad_rows_prefix, ".jsonl"), self.destination.settings.checks
        with objects.store.writer(key) as out:
            for it in judged.rows_set_aside:
                values = {name: value for name, value in it.values.items() if name not in member.also_missing}
                name, uri = checks[it.detail].name, replace(member.entry.file, name=it.file or "").uri
                fault = Fault("bad_rows", f"it fails the check {name}", file=uri, line=it.line, check=name)
                out.write(bad_rows.encode(BadRow((fault,), values)))
        return replace(member, bad_row_keys=(*member.bad_row_keys, key))


def _may_fail_on_a_value(context: BatchContext) -> bool:
    """True if the write is the first to run some of the config's SQL, or to parse a value."""
    settings = context.settings
    texts = [text for path, text in settings.expressions if path[0] == "clauses" or not context.computed]
    return bool(texts or settings.sql or (not context.computed and any(map(is_parsed, context.inputs))))
