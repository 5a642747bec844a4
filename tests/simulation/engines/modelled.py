"""Stands in for the modes and for SQL, which are too slow for 100,000 seeds.

Its plans have the parts of real ones: a look-up, a statement before, the write, and the ledger's after it.
A statement looks enough like SQL for the limits to apply, and a comment names its effect.
Replays are not modelled, so a story with an undo or a migration needs the real engine.
"""

import re
from dataclasses import replace
from itertools import zip_longest

from loader.model.errors import Held, ServiceError, VersionConflict
from loader.model.service_failures import CHECK_FAILED
from loader.model.sql.quoting import table_name
from loader.model.sql.statements import BEGIN
from loader.model.values import Counts, Field, Job, TableExtras, TableInfo, TableRef, TableSpec
from loader.planning.ledger.recording import after_batch
from loader.planning.modes.contract import Plan, Refusal, Statement, is_of
from loader.reports.history.tables import BAD_ROWS, LOADS
from loader.state.protocol.groups import NO_WRITE
from tests.simulation.engines.rows import COMPUTED, named_rows
from tests.simulation.workload import ORDERED_MODES, has_debt

_MOMENT = "%Y%m%d%H%M%S%f"
_MARK_FIELDS = (Field("id", "INT64"),)
_WITHOUT_MARKS = ("append", *ORDERED_MODES)
_TABLE_NAME = re.compile(r"`(\w+)`\.`(\w+)`")
WRITTEN = []
"""The rows of each object that would be Parquet. The object itself has only its place in this list."""


def write_rows(out, rows):
    WRITTEN.append(list(rows))
    out.write(b"%d" % (len(WRITTEN) - 1))


def _rows_in(objects):
    return [row for data in objects for row in WRITTEN[int(data)]]


def plan(context):
    mode, target, marks = context.settings.mode, context.target.ref, context.marks

    def statement(verb, ref, effect, mutating=False, only=()):
        only = only or (context.deliveries if context.rows_to_take else ())
        action = (f" WHERE {is_of(only)}" if only else "") + (" THEN UPDATE" if mutating else "")
        sql = f"{verb} {table_name(ref)} USING {table_name(context.staging)}{action}"
        return Statement(f"{sql} -- {effect} {ref} {context.staging} {marks}", mutating)

    planned, applied, taken = Plan(None), (), ()
    if mode == "replace":
        [found] = yield statement("SELECT", target, "count").sql
        planned, applied = _judge_snapshots(context, found)
        if not applied:
            return planned
        planned = replace(planned, before=(statement("INSERT INTO", marks, "count"),))
        taken = context.deliveries[: planned.takes]
    if mode == "append":
        planned = Plan(statement("INSERT INTO", target, "append"))
    else:
        effect = {"merge": "add_up", "sql": "shift_in"}.get(mode, mode)
        planned = replace(planned, write=statement("MERGE", target, effect, mutating=True, only=applied))
    if mode in _WITHOUT_MARKS and not context.recording:
        return planned
    return replace(
        planned,
        marks=TableSpec(marks, _MARK_FIELDS),
        after=(statement("INSERT INTO", marks, "append", only=taken),),
        ledger=context.recording and after_batch(context),
    )


def computed(inputs, into):
    """The model's computed table is a copy of the staged rows that are to be loaded."""
    context = inputs.context
    taken = f" WHERE {is_of(context.deliveries)}" if context.rows_to_take else ""
    return f"SELECT * FROM {table_name(context.staging)}{taken}", replace(context, staging=into)


def _judge_snapshots(context, found):
    """A plan without statements, and the deliveries that are to replace the table in turn."""
    rows, memory, applied, late, refusal = found["rows"], context.memory, [], 0, None
    for delivery in context.deliveries:
        created = f"{delivery.created:{_MOMENT}}"
        if created < memory.get("newest", found["newest"]):
            late += 1
        elif 2 * delivery.rows < rows and not delivery.force:
            refusal = Refusal.of(Held("delete_brake", "it would shrink the table by more than half"))
            break
        else:
            rows, memory = delivery.rows, {"newest": created}
            applied.append(delivery)
    notes = {"superseded": late} if late else {}
    return Plan(None, notes=notes, memory=memory, takes=late + len(applied), refusal=refusal), applied


def _compute_shares(rows):
    """Fails as the expression of the column `share` does, in whichever statement first computes it."""
    if any(row.qty == 0 for row in rows):
        raise ServiceError("invalidQuery", "division by zero: 100 / 0")


class ModelEngine:
    def __init__(self):
        self._tables, self._rows, self._results, self._copied = {}, {}, {}, {}

    def table(self, ref):
        return self._tables.get(ref)

    def create_table(self, spec):
        self._tables[spec.ref], self._rows[spec.ref] = TableInfo(spec, "0"), []

    def adopt(self, spec, rows):
        self.create_table(spec)
        self._rows[spec.ref] += rows

    def create_view(self, ref, sql):
        self.create_table(TableSpec(ref, tuple(Field(name, "STRING") for name in (*LOADS, *BAD_ROWS))))

    def set_fields(self, table, fields):
        self.rows_of(table.spec.ref)
        if self._tables[table.spec.ref].etag != table.etag:
            raise VersionConflict(str(table.spec.ref))
        self._change(table.spec.ref, spec=replace(table.spec, fields=tuple(fields)))

    def extras(self, ref):
        self.rows_of(ref)
        return TableExtras({}, ())

    def set_clustering(self, ref, columns):
        self.rows_of(ref)
        self._change(ref, spec=replace(self._tables[ref].spec, clustering=tuple(columns)))

    def set_owner(self, ref, owner):
        self.rows_of(ref)
        self._change(ref, owner=owner)

    def _change(self, ref, **changes):
        self._tables[ref] = replace(self._tables[ref], etag=self._tables[ref].etag + "0", **changes)

    def drop_table(self, ref):
        self._tables.pop(ref, None)
        self._rows.pop(ref, None)
        self._copied.pop(ref, None)

    def load(self, job_id, objects, staging):
        self.create_table(staging)
        self._rows[staging.ref] = rows = _rows_in(objects)
        return Job(job_id, True, counts=Counts(len(rows))), rows

    def append(self, job_id, objects, table):
        self.rows_of(table.ref).extend(_rows_in(objects))
        self._tables[table.ref] = replace(self._tables[table.ref], filled=self.clock.now())
        return Job(job_id, True)

    def run(self, job_id, sql, max_bytes_billed):
        if sql.startswith("SELECT ERROR"):
            raise ServiceError("invalidQuery", sql.split("'")[1])
        if sql == NO_WRITE.sql:
            return Job(job_id, True)
        if sql.startswith(BEGIN):
            return self._transaction(job_id, sql.split(";\n")[1:-1])
        effect, _, details = sql.partition(" -- ")[2].partition(" ")
        if not effect:
            for statement in sql.split(";"):
                self._drop_or_clone(statement)
            return Job(job_id, True)
        names = details.split()
        if effect == "orphans":
            staged, *owners = (self.rows_of(TableRef.parse(name)) for name in names)
            known = {row.src for rows in owners for row in rows}
            self._results[job_id] = [row for row in staged if row.src not in known]
            return Job(job_id, True)
        # A trial aims the write at a clone, which changes the SQL but not the name in its comment.
        changed, (staging, marks) = TableRef(*_TABLE_NAME.findall(sql)[0]), map(TableRef.parse, names[1:])
        staged = named_rows(sql, self.rows_of(staging))
        if effect == "count":
            newest = max((f"{mark.created:{_MOMENT}}" for mark in self._rows.get(marks, ())), default="")
            self._results[job_id] = [{"rows": len(self._rows.get(changed, ())), "newest": newest}]
            return Job(job_id, True)
        _compute_shares(staged)
        counts = getattr(self, f"_{effect}")(self.rows_of(changed), staged, marks)
        return Job(job_id, True, counts=counts)

    def rows(self, job_id):
        return self._results[job_id]

    def dry_run(self, sql):
        return 0

    def query(self, sql):
        """The loader only asks for a table's loads in the history, and sifts them itself."""
        rows = self.rows_of(TableRef("loader_state", "history_rows"))
        return [], (it for it in rows if it.get("state") == "loaded" and f"'{it['table_name']}'" in sql)

    def contents(self, ref):
        return [row[4:] for row in self._rows.get(ref, ())]

    def recorded(self, ledger):
        """A ledger that took over the marks of an earlier one has those first."""
        return [row[:4] for row in self.rows_of(ledger)[self._copied.get(ledger, 0) :]]

    def tables(self):
        return set(self._tables)

    def rows_of(self, ref):
        if ref not in self._rows:
            raise ServiceError("notFound", f"Not found: Table {ref}")
        return self._rows[ref]

    def _transaction(self, job_id, statements):
        before = {ref: list(rows) for ref, rows in self._rows.items()}
        try:
            return Job(job_id, True, statements=tuple(self._in_transaction(job_id, it) for it in statements))
        except ServiceError:
            self._rows = before
            raise

    def _in_transaction(self, job_id, sql):
        ref = next((TableRef(*it) for it in _TABLE_NAME.findall(sql)), None)
        if not sql.startswith("SELECT"):
            return self.run(job_id, sql, None)
        if ref and has_debt(self.contents(ref)):
            raise ServiceError("invalidQuery", CHECK_FAILED + b"no_debt reject 1 {}".hex())
        return Job(job_id, True)

    def _drop_or_clone(self, statement):
        ref, *originals = (TableRef(*name) for name in _TABLE_NAME.findall(statement))
        if statement.startswith("DROP TABLE"):
            self.drop_table(ref)
        elif ref not in self._tables:
            [original] = originals
            rows = self.rows_of(original)
            if ref.table.endswith(COMPUTED):
                rows = named_rows(statement, rows)
                _compute_shares(rows)
            self.create_table(replace(self._tables[original].spec, ref=ref))
            self._rows[ref] += rows
            self._copied[ref] = len(rows)

    def _append(self, rows, staged, marks):
        rows.extend(staged)
        return Counts(len(staged))

    def _replace(self, rows, staged, marks):
        newest = [row for row in staged if row[:2] == max(staged)[:2]]
        counts = Counts(len(newest), 0, len(rows))
        rows[:] = newest
        return counts

    def _upsert(self, rows, staged, marks):
        # Only the marks say how new a row is, as in the product.
        marked = {mark.id: mark for mark in sorted(self.rows_of(marks))}
        return self._put(rows, {row.id: row for row in sorted(staged) if row >= marked.get(row.id, row)})

    def _add_up(self, rows, staged, marks):
        held = {row.id: row.qty for row in rows}
        return self._put(rows, {row.id: row._replace(qty=row.qty + held.get(row.id, 0)) for row in staged})

    def _shift_in(self, rows, staged, marks):
        held = {row.id: 10 * row.qty for row in rows}
        return self._put(rows, {row.id: row._replace(qty=row.qty + held.get(row.id, 0)) for row in staged})

    def _delete_insert(self, rows, staged, marks):
        newest = {row.id // 3: row[:2] for row in sorted([*self.rows_of(marks), *staged])}
        taken = [row for row in staged if row[:2] == newest[row.id // 3]]
        kept = [row for row in rows if all(row.id // 3 != new.id // 3 for new in taken)]
        counts = Counts(len(taken), 0, len(rows) - len(kept))
        rows[:] = [*kept, *taken]
        return counts

    def _scd2(self, rows, staged, marks):
        """Writes each staged key's history again from its marks. A version is a row, start, end and flag."""
        keys, starts = {row.id for row in staged}, {}
        changes = {(row.id, row.created): row for row in sorted([*self.rows_of(marks), *staged])}
        for row in changes.values():
            if row.id in keys and (row.id not in starts or starts[row.id][-1][4:] != row[4:]):
                starts.setdefault(row.id, []).append(row)
        before = len(rows)
        rows[:] = [version for version in rows if version[4] not in keys]
        for history in starts.values():
            for row, later in zip_longest(history, history[1:]):
                rows.append((*row, row.created, later and later.created, later is None))
        return Counts(max(0, len(rows) - before), 0, max(0, before - len(rows)))

    def _put(self, rows, by_id):
        kept = [row for row in rows if row.id not in by_id]
        updated = len(rows) - len(kept)
        rows[:] = [*kept, *by_id.values()]
        return Counts(len(by_id) - updated, updated)
