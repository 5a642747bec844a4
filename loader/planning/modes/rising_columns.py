"""Compares a batch with the highest value so far of a column that normally rises, such as `order_by`.

A staged row must not overwrite a newer one, and "marks" in the ledger say how new each stored row is.
Reading them is billed. But if the batch's lowest value is above every earlier one, no mark can be newer, and
none is read. Otherwise only the marks from that lowest value up are read.
"""

from collections.abc import Mapping
from typing import Any

from loader.model.frozen import frozen
from loader.model.sql.quoting import literal
from loader.model.sql.statements import INPUT, column
from loader.planning.ledger.layout import MARK
from loader.planning.modes.keys import CarriedColumn
from loader.planning.modes.lookups import over_incoming
from loader.planning.modes.marks import Marks


@frozen
class Rise:
    """Compares the batch with the highest value that any mark has in the column `part`.

    A mode runs `questions`, which are named subqueries, and gives their answers to the other methods.
    """

    marks: Marks
    part: CarriedColumn

    @property
    def questions(self) -> dict[str, str]:
        value, highest = column(INPUT, self.part.name), self.marks.highest(self.part)
        questions = {
            "lowest": over_incoming(f"IF(COUNT({value}) = COUNT(*), MIN({value}), NULL)"),
            "highest": over_incoming(f"MAX({value})", f"{value} > {highest}" if highest else ""),
            "above": over_incoming(f"MIN({value}) > {highest}") if highest else "TRUE",
            "level": over_incoming(f"MIN({value}) = {highest}") if highest else "FALSE",
        }
        return {self._name(name): question for name, question in questions.items()}

    def is_above(self, answers: Mapping[str, Any], *, or_equal: bool = False) -> bool:
        """True if each row has a value, and all are above every mark's or, with `or_equal`, not below any."""
        lowest, above, level = (answers[self._name(name)] for name in ("lowest", "above", "level"))
        return lowest is not None and bool(above or (or_equal and level))

    def is_above_ignoring_nulls(self, answers: Mapping[str, Any]) -> bool:
        """True if each of the batch's values that is not NULL is above every mark's."""
        return answers[self._name("above")] is not False

    def has_higher_value(self, answers: Mapping[str, Any]) -> bool:
        """True if some value of the batch is above every mark's."""
        return answers[self._name("highest")] is not None

    def lowest(self, answers: Mapping[str, Any]) -> str:
        """Returns the batch's lowest value as an SQL constant. It is NULL if some row has no value."""
        return literal(answers[self._name("lowest")], self.part.field)

    def from_lowest(self, answers: Mapping[str, Any]) -> str:
        """Returns a condition that skips the marks below the whole batch."""
        if answers[self._name("lowest")] is None:
            return "TRUE"
        return f"{column(MARK, self.part.name)} >= {self.lowest(answers)}"

    def remember(self, answers: Mapping[str, Any]) -> None:
        """Notes the batch's highest value for the next batch to compare with, if it is the highest so far."""
        self.marks.raise_to(self.part, answers[self._name("highest")])

    def _name(self, question: str) -> str:
        return question + self.part.name
