"""Declares a table's `checks`: the conditions that a delivery must meet before its rows are written."""

from typing import Annotated, Literal

from loader.config.settings import values as v
from loader.config.settings.base import Settings, setting
from loader.config.settings.kinds import Named, Text, WrittenAs
from loader.model.columns.names import match_key
from loader.model.patterns.table_names import table_name_problem

KINDS = ("row", "delivery", "unique", "references", "volume", "result")
FEWEST_VOLUMES = 3


def _table(text: str) -> str:
    if problem := table_name_problem(text.strip()):
        raise ValueError(problem)
    return text.strip()


class References(Settings):
    columns: v.KeyColumns = setting(..., "The columns whose values the other table must have.")
    table: Annotated[str, Text("a table such as crm.customers", _table)] = setting(..., "The other table.")
    to: v.KeyColumns = setting((), "Its columns, in the same order. Without it: those of the same names.")


class Volume(Settings):
    within: v.Percent = setting(..., "How far the row count may be from the median.")
    of_last: Annotated[int, v.whole_number(FEWEST_VOLUMES, 100)] = setting(
        7, "How many loaded deliveries the median is taken of."
    )


class Check(Settings):
    name: str = ""
    row: v.Expression | None = setting(None, "A condition that no row may make FALSE.")
    delivery: v.Expression | None = setting(None, "An aggregate condition that each delivery must make TRUE.")
    unique: v.KeyColumns = setting((), "Columns whose values may not repeat within a delivery.")
    references: References | None = setting(None, "Values that another table must have.")
    volume: Volume | None = setting(None, "The row count must be near that of recent deliveries.")
    result: Annotated[str, Text("a query", str.strip)] | None = setting(
        None, "A query over $target, as the write would leave it, that must give no row."
    )
    on_fail: v.Choice[Literal["hold", "reject", "warn", "set_aside"]] = setting(
        "hold", "What becomes of a delivery that fails."
    )

    @property
    def kinds(self) -> list[str]:
        """Lists the kinds of check that are set. A valid config has exactly one."""
        return [kind for kind in KINDS if getattr(self, kind)]

    @property
    def condition(self) -> str | None:
        return self.row or self.delivery

    @property
    def columns(self) -> tuple[str, ...]:
        return self.references.columns if self.references else self.unique


_NAME = v.matching("a check's name, of letters, digits, _ and -", r"\w[\w-]{0,63}")

Checks = Annotated[
    tuple[Check, ...],
    WrittenAs(
        Annotated[dict[str, v.Off[Check]], Named(_NAME, match_key)],
        lambda checks: tuple(it.model_copy(update={"name": name}) for name, it in checks.items() if it),
    ),
]
