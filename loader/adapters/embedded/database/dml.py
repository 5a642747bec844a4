"""Runs INSERT, UPDATE, DELETE and MERGE in DuckDB, and adds two things that BigQuery does.

It counts inserted, updated and deleted rows apart, and it fails if several source rows match one target row.
"""

from sqlglot import exp

from loader.adapters.embedded.database.engine import Engine
from loader.adapters.embedded.translation.nodes import duck_sql, verbatim
from loader.adapters.embedded.translation.quoting import name, table_name
from loader.adapters.embedded.translation.statement import TranslatedStatement
from loader.model.errors import ServiceError
from loader.model.values import Counts, TableRef, TableSpec

_COUNTERS = {exp.Insert: "nextval('temp.main.inserted')", exp.Update: "nextval('temp.main.updated')"}


LARGE_ROWS = 100_000
"""From this many rows on, a MERGE is tuned for speed, and is trusted if it promises one match a row."""


def run_dml(
    engine: Engine, translation: TranslatedStatement, target: TableSpec, *, promises_one_match: bool
) -> Counts:
    """Runs a statement that changes rows of `target`, and returns how many.

    `promises_one_match` is true if the MERGE's author knows that no target row can match two source rows. A
    large table is then spared the check of that.
    """
    statement = translation.tree
    if isinstance(statement, exp.Merge):
        others = {scan.table.ref for scan in translation.scans} - {target.ref}
        return _merge(engine, statement, target, others, promises_one_match)
    if isinstance(statement, exp.Update) and (source := statement.args.get("from_")):
        condition = duck_sql(statement.args["where"].this)
        _refuse_several_matches(engine, statement.this, target, duck_sql(source.this), condition)
    [(rows,)] = engine.execute(duck_sql(statement, last_use=True))
    if isinstance(statement, exp.Insert):
        return Counts(inserted=rows)
    return Counts(updated=rows) if isinstance(statement, exp.Update) else Counts(deleted=rows)


def _merge(
    engine: Engine, merge: exp.Merge, target: TableSpec, others: set[TableRef], promises_one_match: bool
) -> Counts:
    """Runs a MERGE. `others` are the tables that it reads besides the target."""
    clauses: list[exp.When] = merge.args["whens"].expressions
    # DuckDB gives only the sum of the counts. Without a DELETE, the table's growth splits that sum.
    # With one, each other clause advances a sequence, as RETURNING would hold all rows in memory.
    deletes = any(type(clause.args["then"]) not in _COUNTERS for clause in clauses)
    totals = ", ".join(["count(*)", *(_COUNTERS.values() if deletes else ())])
    # `before` and `after` hold the table's row count and, if it deletes, the next value of both sequences.
    [before] = engine.execute(f"SELECT {totals} FROM {table_name(target.ref)}")
    matched = [clause for clause in clauses if clause.args["matched"]]
    if merge.args["on"] == exp.false() and (source_name := merge.args["using"].alias_or_name):
        # DuckDB would try FALSE on every pair of rows. This is as false, and gets a hash join.
        never = f"hash({name(merge.this.alias_or_name)}) // 2 * 2 = (hash({name(source_name)}) | 1)"
        # An even number never equals an odd one.
        merge.set("on", verbatim(never))
    source = duck_sql(merge.args["using"], last_use=True)
    merge.set("using", verbatim(source))
    is_trusted = before[0] == 0 or (promises_one_match and before[0] >= LARGE_ROWS)
    # BigQuery lets several rows match where they can only delete.
    if not is_trusted and any(isinstance(clause.args["then"], exp.Update) for clause in matched):
        acts = " OR ".join(f"({duck_sql(clause.args.get('condition') or exp.true())})" for clause in matched)
        condition = f"({duck_sql(merge.args['on'])}) AND ({acts})"
        _refuse_several_matches(engine, merge.this, target, source, condition)
    for clause in clauses:
        if deletes and (counter := _COUNTERS.get(type(clause.args["then"]))):
            condition = duck_sql(clause.args.get("condition") or exp.true(), last_use=True)
            clause.set("condition", verbatim(f"CASE WHEN {condition} THEN {counter} > 0 ELSE false END"))
    # DuckDB updates in place a column at a time, which for whole rows in a file's order is six times slower.
    updates_of = [clause.args["then"] for clause in clauses if isinstance(clause.args["then"], exp.Update)]
    rewrites = any(len(update.expressions) > len(target.fields) / 3 for update in updates_of)
    # DuckDB would hash the source's whole rows. Unless they are far fewer, the table's keys are quicker.
    hashes_table = before[0] >= LARGE_ROWS and _fewest_rows(engine, others) >= before[0] / 2
    engine.use(
        force_update_to_del_and_insert=str(rewrites),
        disabled_optimizers="build_side_probe_side" if hashes_table else "",
    )
    [(changed,)] = engine.execute(duck_sql(merge, last_use=True))
    engine.use(disabled_optimizers="")
    [after] = engine.execute(f"SELECT {totals} FROM {table_name(target.ref)}")
    growth = after[0] - before[0]
    if not deletes:
        return Counts(inserted=growth, updated=changed - growth)
    # Reading a sequence advances it too, so 1 is taken off.
    inserted, updated = after[1] - before[1] - 1, after[2] - before[2] - 1
    return Counts(inserted, updated, deleted=inserted - growth)


def _fewest_rows(engine: Engine, tables: set[TableRef]) -> int:
    return min((engine.execute(f"SELECT count(*) FROM {table_name(it)}")[0][0] for it in tables), default=0)


def _refuse_several_matches(
    engine: Engine, table: exp.Table, target: TableSpec, source: str, condition: str
) -> None:
    """Fails, as BigQuery does, if several source rows match one row of the target.

    It reads the source a second time, but only the columns of the condition, which beats copying it.
    """
    has_own_rowid = any(field.name.lower() == "rowid" for field in target.fields)
    number = "row_number() OVER ()" if has_own_rowid else "rowid"
    numbered = f'(SELECT *, {number} AS "$row" FROM {table_name(target.ref)}) AS {name(table.alias_or_name)}'
    if engine.execute(
        f'SELECT 1 FROM {numbered}, {source} WHERE {condition} GROUP BY "$row" HAVING count(*) > 1 LIMIT 1'
    ):
        raise ServiceError(
            "invalidQuery", "UPDATE/MERGE must match at most one source row for each target row"
        )
