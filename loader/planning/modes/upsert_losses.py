"""Counts the staged rows of an upsert that are not written because the table has a newer row of their key.

The receipt reports them as `superseded`. Queries are billed, so the cheapest of three ways is used:

    1. Subtract the rows that the MERGE wrote. That only works for a single delivery with no deletes.
    2. Add a question to the survey, which is the look-up that the mode makes anyway.
    3. Make a look-up just for this.
"""

from collections.abc import Sequence

from loader.model.columns import staged
from loader.model.sql.quoting import cast
from loader.model.sql.statements import TARGET, column, select, with_steps
from loader.planning.modes.contract import Remark
from loader.planning.modes.incoming import Incoming
from loader.planning.modes.marks import Marks
from loader.planning.modes.partitions import PartitionFilter
from loader.planning.modes.superseded import Superseded
from loader.planning.modes.survey import Asking, Findings, ask
from loader.planning.modes.target import target_in_lookup


class UpsertLosses:
    """Counts an upsert's superseded rows. Add `questions` to the survey, then call `count`."""

    def __init__(self, incoming: Incoming, partition_filter: PartitionFilter) -> None:
        self._incoming, self._context = incoming, incoming.context
        self._superseded = Superseded(incoming, incoming.key)
        self._table_competes = bool(incoming.stored_order and self._context.existing)
        is_alone = len(self._context.deliveries) == 1
        # Each row that the MERGE does not write has then lost, so its own counts tell how many did.
        self._counts_tell = is_alone and not incoming.may_delete and bool(incoming.updated())
        self._may_lose = not self._counts_tell and (
            self._table_competes or (bool(incoming.order) and not is_alone)
        )
        # The survey would read every partition of a table that the batch otherwise prunes.
        in_survey = self._may_lose and not (self._table_competes and partition_filter.stays)
        self.questions = (
            self._superseded.question(self._stored_rows(partition_filter.in_range)) if in_survey else {}
        )
        self.notes: dict[str, int] = {}
        self.remarks: tuple[Remark, ...] = ()
        self.winners: str | None = None
        """`Plan.winners`, if the rows that lose are to be counted as those that the MERGE does not write."""

    def count(
        self,
        findings: Findings,
        marks: Marks,
        rivals: list[str],
        partitions: Sequence[str],
        *,
        reordered: bool,
    ) -> Asking[None]:
        """Fills in `notes` and `remarks`, or else `winners`.

        `rivals` are conditions for the marks that may be newer than some row of the batch. `reordered` says
        that the rows' order was corrected after the survey, whose count is then out of date.
        """
        answers, steps = findings.answers, self._incoming.steps
        if self._counts_tell:
            if rivals or self._table_competes:
                self.winners = with_steps(steps, select(self._superseded.question([marks.rows(rivals)])))
            return
        if rivals or (self._may_lose and (reordered or not self.questions)):
            marked = [marks.rows(rivals, in_lookup=True)] if rivals else []
            answers = yield from ask(steps, self._superseded.question(marked + self._stored_rows(partitions)))
        self.notes, self.remarks = self._superseded.notes(answers), self._superseded.remarks(answers)

    def _stored_rows(self, partitions: Sequence[str]) -> list[str]:
        """Returns the table's rows as rivals. An adopted row has no mark, but its own `order_by` counts."""
        incoming, existing = self._incoming, self._context.existing
        if not (existing and self._table_competes):
            return []
        unknown = (*(part.field for part in incoming.order), staged.AS_OF, staged.CREATED, staged.NAME)
        values = {field.name: cast("NULL", field) for field in unknown}
        values |= {it.name: it.made_from(column(TARGET, it.source.name)) for it in incoming.stored_order}
        rows = target_in_lookup(self._context, existing, partitions)
        return [select(incoming.key.computed(TARGET) | values, rows)]
