"""Finds out what a failure means, by asking the warehouse where the error alone does not say."""

from collections.abc import Iterator
from random import Random

from loader.config.private_columns import has_private_columns, hides_values
from loader.loading.deciding import Decider
from loader.loading.destination import Destination
from loader.loading.jobs import JobFailed
from loader.model.errors import DeliveryError, Rejected, ServiceError, TableHeld
from loader.model.faults import Remedy
from loader.model.frozen import frozen
from loader.model.ports import Warehouse
from loader.model.service_failures import CHANGED_MEANWHILE, Kind, kind_of
from loader.model.sql.variables import masked
from loader.model.values import Failure
from loader.planning.checks.failures import refusal
from loader.planning.checks.results import failed_result
from loader.planning.schema.conflicts import CONFIG_DIFFERS
from loader.runtime.timing import TimeBudget
from loader.state.protocol import outcomes as did
from loader.state.protocol import setbacks
from loader.state.protocol.head import Head, Hold, Split
from loader.state.protocol.next_action import can_give_up
from loader.state.protocol.phases import GroupLoad, Load, Reading, Restaging, RevocableSwap, Sealed


@frozen
class Recovery:
    """Turns a failure into outcomes. Each method raises `TableHeld` where only a person can help."""

    destination: Destination
    decider: Decider
    warehouse: Warehouse
    time: TimeBudget
    random: Random

    def after_failed_call(self, head: Head, failure: Failure) -> did.Outcome:
        """Returns a wait after a call that failed for a temporary reason, such as a rate limit.

        The call may still have taken effect, so every job keeps its id for the next try.
        """
        if kind_of(failure) not in setbacks.PASSING:
            raise setbacks.hold_for(failure)
        return self._wait(head, failure)

    def after_failed_job(self, head: Head, failed: JobFailed) -> Iterator[did.Outcome]:
        """Yields the outcomes of a failed job, for the caller to apply in order.

        The job has provably changed nothing, so the first outcome gives the batch's steps new job ids. What
        follows depends on the failure. A temporary one is waited out. An expired staging table is loaded
        again. Bad data or a failed check halves the batch, until the delivery at fault is alone and is
        refused. A swap that cannot succeed is given up if it still can be. Anything else holds the table.
        """
        failure, kind, batch = failed.failure, kind_of(failed.failure), head.open_batch
        yield setbacks.failed_attempt(head, failure, self.destination.settings.retry, self.time.now())
        is_joint = batch.joint is not None and batch.written is None
        if batch.swap and is_joint and kind in setbacks.PASSING:
            yield did.BatchAbandoned()  # Whoever asked for the swap opens it again, with its group.
        elif batch.swap and kind not in setbacks.PASSING:
            # The guard against another writer's changes runs before the table is touched. So the swap can
            # still be given up, although its first statement has run.
            is_stopped_early = CHANGED_MEANWHILE in failure.message and isinstance(batch.kind, RevocableSwap)
            if not (batch.is_revocable_swap or is_stopped_early):
                raise setbacks.hold_for(failure)
            yield did.SwapFailed(str(setbacks.hold_for(failure)))
            return
        if kind is Kind.MISSING and not (is_joint and self._lacks_other_tables_staging(head, failure)):
            yield self._after_not_found(head, failure)
        if kind is Kind.MISSING or kind in setbacks.PASSING:
            yield self._wait(head, failure)
        elif kind is Kind.CHECK:
            error = refusal([failed_result(failure, self.destination.variables)])
            yield self.after_refusal(head, error)
        elif kind not in (Kind.DATA, Kind.LIMIT) or batch.has_fixed_plan:
            raise setbacks.hold_for(failure)
        elif kind is Kind.LIMIT:
            yield self._halve_or_hold(head, setbacks.hold_for(failure))
        elif isinstance(batch.phase, Sealed) and self.decider.record().handover is None:
            cause = f"BigQuery could not load the Parquet that the loader made: {failure.message.rstrip('.')}"
            yield self._halve_or_hold(
                head, TableHeld("staging_failed", f"{cause} (job {failed.job_id})", "Please report it")
            )
        else:
            yield self._after_bad_data(head, failed)

    def after_refusal(self, head: Head, error: DeliveryError, split: Split | None = None) -> did.Outcome:
        """Rejects or holds the delivery if it is alone in its batch, and else halves the batch to find it.

        `split` replaces the head's record of that search, if the caller has counted this failure in it.
        """
        record = self.decider.record()
        if halved := self._halved(head):
            return halved
        if hides_values(self.destination.settings, record.shape.target if record.shape else None):
            error = error.without_values()
        objects = self.decider.state.batch(head.open_batch.id)
        return did.DeliveryRefused(objects.save(setbacks.with_refusal(record, error)), split or head.split)

    def hold(self, head: Head, error: TableHeld) -> did.HoldPlaced:
        """Returns the outcome that holds the table for `error`.

        The open batch is given up where that is safe, so that its files are read afresh once the cause is
        removed.
        """
        batch, gives_up = head.batch, True
        if batch and not isinstance(batch.phase, Reading):
            try:
                gives_up = can_give_up(batch, self.decider.record())
            except TableHeld:
                gives_up = batch.planned is None
        # A hold that is caused by these settings must not stop an instance that has other ones.
        at_fault = self.destination.settings_digest if error.code == CONFIG_DIFFERS else None
        return did.HoldPlaced(Hold(error.faults, self.time.now(), at_fault), gives_up)

    def _halve_or_hold(self, head: Head, error: TableHeld) -> did.Outcome:
        """Handles a failure that a smaller batch may escape, though no file is at fault."""
        record = self.decider.record()
        if halved := self._halved(head):
            return halved
        raise error.in_file(record.staged_members[0].entry.file.uri) if record.staged_members else error

    def _halved(self, head: Head) -> did.BatchHalved | None:
        """Returns the outcome that halves the batch, or None if the failed job had only one delivery."""
        record, joint = self.decider.record(), head.open_batch.joint
        if joint and joint.deliveries > 1:
            return did.BatchHalved(joint.deliveries)
        return did.BatchHalved(len(record.members)) if len(record.staged_members) > 1 else None

    def _lacks_other_tables_staging(self, head: Head, failure: Failure) -> bool:
        """True if a group's transaction failed because another table's staging table has expired."""
        staging = self.destination.staging(head.open_batch.id)
        return staging.dataset in failure.message and self.warehouse.table(staging) is not None

    def _wait(self, head: Head, failure: Failure) -> did.Outcome:
        target = self.warehouse.table(self.destination.target) if kind_of(failure) is Kind.BUFFER else None
        retry, now, work_until = self.destination.settings.retry, self.time.now(), self.time.work_until
        return setbacks.wait_after(head, failure, retry, target, now, work_until, self.random)

    def _after_not_found(self, head: Head, failure: Failure) -> did.Outcome:
        batch = head.open_batch
        if isinstance(batch.phase, Restaging):
            raise TableHeld(
                "staging_lost",
                "The batch's staged files are gone, and its marks were not yet written",
                Remedy("To start again", command=f"rebuild {self.destination.ref} SOURCE"),
            )
        if isinstance(batch.phase, Sealed):
            return did.BatchAbandoned()
        if (
            isinstance(batch.kind, Load | GroupLoad)
            and self.warehouse.table(self.destination.staging(batch.id)) is None
        ):
            return did.StagingExpired()
        self.destination.describe_target(self.warehouse, head)  # A vanished target has a reason of its own.
        raise setbacks.hold_for(failure)

    def _after_bad_data(self, head: Head, failed: JobFailed) -> did.Outcome:
        """Blames a delivery for the failed job, unless a dry run shows that the SQL itself is at fault."""
        if failed.sql:
            try:
                self.warehouse.dry_run(failed.sql)
            except ServiceError as error:
                # A statement that fails without reading a row is no file's fault.
                if kind_of(error.failure) is Kind.DATA:
                    message = masked(error.failure.message, self.destination.variables)
                    raise setbacks.hold_for(Failure(error.failure.reason, message)) from error
                if kind_of(error.failure) is not Kind.MISSING:
                    raise
        message = failed.failure.message.rstrip(".")
        is_alone = self._halved(head) is None
        split = setbacks.count_lone_failure(head.split, message) if is_alone else None
        problem, advice = f"the job {failed.job_id} failed", "Correct the file or the config"
        if has_private_columns(self.destination.settings):  # The job runner has taken any value out.
            return self.after_refusal(
                head, Rejected("statement_failed", f"{problem}: {message}", advice), split
            )
        return self.after_refusal(head, Rejected("statement_failed", problem, advice, quote=message), split)
