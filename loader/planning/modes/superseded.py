"""Counts the staged rows that lose to newer rows of their key, for the delivery's receipt.

If all of a delivery's rows lose, its receipt also says to which file, as that often shows a wrong date. The
count is the one that applying the deliveries one at a time would give. So a row does not lose to a later
delivery of its own batch, which would merely have replaced it. Earlier batches are known from their "marks",
the rows of the ledger that say how new each key's row is.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from loader.config.settings.tables import TableSettings
from loader.model.columns import staged
from loader.model.frozen import frozen
from loader.model.sql.quoting import cast
from loader.model.sql.statements import (
    INPUT,
    TARGET,
    all_of,
    column,
    columns,
    nested,
    only_newest,
    select,
    subquery,
    with_steps,
)
from loader.planning.modes.contract import Asking, Remark
from loader.planning.modes.incoming import DELIVERY, DELIVERY_ORDER, INCOMING, INCOMING_ROWS, Incoming
from loader.planning.modes.keys import Key
from loader.planning.modes.lookups import ask
from loader.planning.modes.marks import Marks
from loader.planning.modes.partitions import PartitionFilter
from loader.planning.modes.survey import Findings, counted
from loader.planning.modes.target import target_in_lookup

_RIVAL = "_rival"
_BEFORE_THE_BATCH = "-1"


@frozen
class Superseded:
    """Counts superseded rows. The methods take the answers to `question`, and work if it was not asked."""

    incoming: Incoming
    slot: Key
    """The key in which rows must be equal to compete."""
    each_row: bool = False
    """If true, all of a delivery's rows in a slot count. Otherwise all but the newest are duplicates."""
    time: str | None = None
    """For scd2 from a feed, the column with a change's time. A row loses to a newer one that is no later."""

    def question(self, rivals: Sequence[str] = ()) -> dict[str, str]:
        """Returns a named subquery, for the mode to run, that counts the rows which each delivery loses.

        `rivals` are queries for what the batch competes with: marks, or stored rows in the columns of marks.
        """
        position = (*self.incoming.order_names, *DELIVERY_ORDER)
        names, slot = (*self.slot.names, *position), list(self.slot.carried(INPUT).values())
        delivery = column(INPUT, DELIVERY)
        rows = select(columns(INPUT, (*names, DELIVERY)), INCOMING_ROWS)
        if not self.each_row:
            rows = nested(rows + only_newest([*slot, delivery], columns(INPUT, position).values()))
        key = self.incoming.key
        touched = subquery(key.values_in(INCOMING))
        same_key = all_of(key.joins(_RIVAL, INPUT))
        for rival in rivals:
            rows += "\nUNION ALL " + select(
                columns(_RIVAL, names) | {DELIVERY: _BEFORE_THE_BATCH},
                f"{nested(rival)} AS {_RIVAL} JOIN {touched} ON {same_key}",
            )

        newest_first = [f"{it} DESC" for it in columns(INPUT, (*position, DELIVERY)).values()]
        among = (key if self.time else self.slot).window(newest_first)
        newer = f"OVER ({among} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
        lost = f"MIN({delivery}) {newer} < {delivery}"
        if self.time:
            lost = f"MIN({column(INPUT, self.time)}) {newer} <= {column(INPUT, self.time)}"
        judged = {
            "delivery": delivery,
            "lost": f"IFNULL({lost}, FALSE)",
            "name": f"FIRST_VALUE({column(INPUT, staged.NAME.name)}) OVER ({among})",
            "as_of": f"FIRST_VALUE({column(INPUT, staged.AS_OF.name)}) OVER ({among})",
        }
        return {
            "losses": "ARRAY(SELECT AS STRUCT delivery, COUNTIF(lost) AS lost_rows, "
            "LOGICAL_AND(lost) AS is_whole, MAX(name) AS winner, MAX(as_of) AS winner_as_of, "
            f"COUNT(DISTINCT name) AS winners\nFROM {nested(select(judged, subquery(rows)))}"
            "\nWHERE delivery >= 0 GROUP BY delivery)"
        }

    def notes(self, answers: Mapping[str, Any]) -> dict[str, int]:
        return counted(superseded=sum(it["lost_rows"] for it in answers.get("losses", ())))

    def remarks(self, answers: Mapping[str, Any]) -> tuple[Remark, ...]:
        return tuple(
            lost_whole(self.incoming.settings, it["delivery"], answers)
            for it in answers.get("losses", ())
            if it["is_whole"]
        )


def lost_whole(settings: TableSettings, delivery: int, answers: Mapping[str, Any]) -> Remark:
    """Returns the remark for a delivery whose rows all lost. It names the winning file, if there was one."""
    found = [it for it in answers.get("losses", ()) if it["delivery"] == delivery and it["is_whole"]]
    winner = [found[0][name] for name in ("winner", "winner_as_of", "winners")] if found else []
    return Remark(delivery, lost_to(settings, *winner))


def lost_to(
    settings: TableSettings, name: str | None = None, as_of: datetime | None = None, files: int = 1
) -> str:
    """Returns the remark that says what a delivery lost to. `name` is the winning file, if one is known."""
    winner = "the rows that the table has for their keys" if name is None else name
    if files > 1:
        winner += f" and {files - 1:,} more"
    if settings.order_by:
        reason = f"by {', '.join(settings.order_by)}"
    elif settings.is_change_feed or as_of is None:
        reason = "in the feed"
    else:
        reason = f"as of {as_of.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
    return (
        f"All its rows are superseded by {winner}, newer {reason}. "
        "If that order is wrong, correct its cause and migrate the table."
    )


class UpsertLosses:
    """Counts an upsert's superseded rows. Add the subqueries `questions` to `survey`, then call `count`.

    Queries are billed, so it takes the cheapest way that works: to subtract the rows that the MERGE wrote, to
    add a question to the survey, or to make a look-up just for this.
    """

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
        in_survey = self._may_lose and not (self._table_competes and partition_filter.keys_stay)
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
        """Returns the table's rows as rivals. A row from before the loader has `order_by`, but no mark."""
        incoming, existing = self._incoming, self._context.existing
        if not (existing and self._table_competes):
            return []
        unknown = (*(part.field for part in incoming.order), staged.AS_OF, staged.CREATED, staged.NAME)
        values = {field.name: cast("NULL", field) for field in unknown}
        values |= {it.name: it.made_from(column(TARGET, it.source.name)) for it in incoming.stored_order}
        rows = target_in_lookup(self._context, existing, partitions)
        return [select(incoming.key.computed(TARGET) | values, rows)]
