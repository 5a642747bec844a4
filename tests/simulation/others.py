"""Another writer, who inserts, updates and deletes rows of a table that the loader is loading."""

from collections import Counter
from typing import NamedTuple

_OWN_ID = 30


class _Edit(NamedTuple):
    made: Counter
    """The rows with one id, as the loader had made them."""
    left: Counter
    """The same rows, as the other writer left them."""


def _rows_with(id_, rows):
    return Counter(row for row in rows if row[0] == id_)


class OtherWriter:
    """An edit must last through every swap, until the loader has cause to write rows with the same id.

    What those rows should then hold depends on the mode and on `--force`, so they are no longer compared.
    """

    def __init__(self):
        self.edits, self.contested = {}, set()
        self.has_written = False

    def write(self, cloud, ref, witness):
        engine, random, found = cloud.bigquery.engine, cloud.random, witness.found()
        ids = sorted({row[0] for row in found} - self.contested - self.edits.keys())
        if not (ids and witness.writes):
            return
        id_ = random.choice(ids)
        statements = [
            (id_, f"UPDATE {ref} SET qty = qty + 1000 WHERE id = {id_}"),
            (id_, f"DELETE FROM {ref} WHERE id = {id_}"),
        ]
        if "scd2" not in witness.mode and _OWN_ID not in {*self.edits, *self.contested}:
            insert = f"INSERT INTO {ref} (id, qty, src) SELECT {_OWN_ID}, 1, MIN(src) FROM {ref}"
            statements.append((_OWN_ID, insert))
        id_, sql = random.choice(statements)
        engine.query(sql)
        self.edits[id_] = _Edit(_rows_with(id_, witness.made()), _rows_with(id_, witness.found()))
        self.has_written = True
        cloud.faults.struck[f"another writer's {sql.split()[0]}"] += 1
        if cloud.trace:
            cloud.trace("them", "query", (sql,), None)

    def contest(self, is_touched):
        self.contested.update(filter(is_touched, self.edits))
        self.edits = {id_: it for id_, it in self.edits.items() if id_ not in self.contested}

    def follow_new_mode(self, found):
        """The other writer's own row must outlast the change, though the modes have different columns."""
        edit, rows = self.edits.get(_OWN_ID), _rows_with(_OWN_ID, found)
        if edit and [it[:2] for it in edit.left.elements()] == [it[:2] for it in rows.elements()]:
            self.edits[_OWN_ID] = edit._replace(left=rows)

    def forget(self):
        self.edits, self.contested = {}, set()

    def applied_to(self, made):
        """Returns the rows that the table should hold, apart from those with a contested id."""
        self.contest(lambda id_: _rows_with(id_, made) != self.edits[id_].made)
        untouched = (row for row in made if row[0] not in {*self.edits, *self.contested})
        return [*untouched, *(row for it in self.edits.values() for row in it.left.elements())]

    def rows_gained(self):
        return sum(it.left.total() - it.made.total() for it in self.edits.values())
