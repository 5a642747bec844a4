"""Makes a replay agree with the table on defaults such as GENERATE_UUID(), so that they can be compared.

Each delivered row that leaves such a column out *draws* a value, which the ledger records. The table keeps
the one that its key drew first. A replay takes the rows in other batches, and may keep another of them.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from loader.model.columns.names import match_key
from loader.model.frozen import frozen
from loader.model.sql.comparing import has_value
from loader.model.sql.statements import INPUT, column
from loader.model.values import Field
from loader.planning.ledger.layout import KEPT, leaves_out
from loader.replay.past.ledger_reader import Recorded, own
from loader.replay.past.table_past import Past
from loader.replay.sql.row_sets import Rows
from loader.replay.sql.three_way_merge import Sides


@frozen
class DrawnDefaults:
    """The drawn values of some `deliveries`, undone ones included, in a table with these `fields`."""

    past: Past
    fields: tuple[Field, ...]
    deliveries: Sequence[Recorded]

    @cached_property
    def columns(self) -> frozenset[str]:
        """The `match_key`s of the columns that `aligned` makes comparable."""
        past = self.past
        is_usable = past.ledger and past.identity and past.has_one_matching_rule and self.deliveries
        return past.unrepeatable(self.fields).drawn if is_usable else frozenset()

    @property
    def are_all_known(self) -> bool:
        """False if pruning, an erasure or a new key may have parted a row from the value that it drew."""
        ledger = self.past.ledger
        return bool(ledger and ledger.exact_from == ledger.began and not ledger.rematched)

    def aligned(self, made: Rows, live: Rows, *, trusts_table: bool = False) -> Rows:
        """Returns the replay `made` with the table's value wherever both have one that the key drew.

        With `trusts_table`, or if not all are known, any value of the table that no file gave counts as one.
        """
        for field in (it for it in self.fields if match_key(it.name) in self.columns):
            is_drawn, is_given = (self._is_recorded(field, is_drawn=it) for it in (True, False))
            known = live.where(is_drawn if self.are_all_known and not trusts_table else f"NOT {is_given}")
            taking = made.where(is_drawn).with_values_of(known, [field.name], self.past.identity)
            rows = Rows.union([taking, made.where(f"NOT {is_drawn}")])
            made = replace(Rows.of(self.past.scratch.keep_current("aligned", rows)), fields=made.fields)
        return made

    def compared_in(self, sides: Sides) -> Sides:
        """Returns sides whose merge takes back the values that files gave to these columns."""
        if not any(self.columns.intersection(it.source.ledger.stated) for it in self.deliveries):
            return sides
        old, new = (self.aligned(it, sides.live, trusts_table=True) for it in (sides.old, sides.new))
        return replace(sides, old=old, new=new, unrepeatable=sides.unrepeatable.without(self.columns))

    def _is_recorded(self, field: Field, *, is_drawn: bool) -> str:
        """Returns the condition that a recorded row of the same key drew the row's value, or else gave it."""
        settings, table = self.past.settings, Rows.none(self.fields)
        read = tuple(table.named((*settings.scope, *settings.key, field.name)).values())
        names = [it.name for it in read]
        # A row from before the column was added has NULL.
        has_own = has_value(column(INPUT, field.name), field)
        gave = f"(IFNULL({has_own}, FALSE) AND NOT {leaves_out(own(KEPT), field.name)})"
        of_ledgers = [
            source.entries(read, series=sorted({it.series for it in self.deliveries if it.series}))
            .where(f"NOT {gave}" if is_drawn else gave)
            .as_columns(read)
            for source in dict.fromkeys(it.source for it in self.deliveries)
        ]
        recorded = Rows.union(of_ledgers)
        return f"({table.text(names)} IN (SELECT {recorded.text(names)} FROM {recorded.source}))"
