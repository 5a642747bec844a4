"""Stands in for the SQL of the simulation's `references` check. The verdicts come from the product."""

from loader.loading.steps import check
from loader.planning.checks.query import read_answers


class CheckQuery:
    def __init__(self, inputs, others, arriving, *, has_empty_delivery):
        self._context, self._others = inputs.context, others

    def query(self):
        for other in self._others.values():
            return f"SELECT -- orphans {self._context.staging} {other.ref if other else ''}"
        return None

    def answers(self, rows):
        """The model's rows name their delivery, and do not have its number."""
        numbers = {(it.created, it.name): it.number for it in self._context.deliveries}
        alike = {"asked": 1, "total": 1, "shown": None, "place": 1, "detail": 0, "width": 1}
        found = ({"delivery": numbers[it[:2]], "file": it.file, "line": it.line} | alike for it in rows)
        return read_answers(found, {})


REPLACEMENTS = ((check, "CheckQuery", CheckQuery),)
