"""Serves the BigQuery emulator on loopback. Runs in the emulators' environment, not the project's."""

import gc
import runpy
import sys
import threading
from functools import partial
from pathlib import Path

import duckdb
import uvicorn

connect = duckdb.connect
one_at_a_time = threading.Lock()


def connect_offline(*args, config=None, **kwargs):
    return connect(
        *args, config={**(config or {}), "autoinstall_known_extensions": False, "threads": 1}, **kwargs
    )


def attach_in_memory(connection, project):
    """The emulator would keep a project in DuckLake, for time travel, at twice the cost of each statement."""
    from local_bigquery.engine import database

    connection.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {database.quote(project)}")
    if not database._attached:  # Its own records need no disk either.
        connection.execute(f"DETACH emulator; ATTACH ':memory:' AS emulator; {database.EMULATOR_SCHEMA}")
    database._attached.add(project)


def projection(original, config, fields, columns):
    """The emulator would decode BYTES from base64 in Parquet too, as it does in text.

    A Parquet column with a flexible name comes out NULL, as users have seen on BigQuery.
    """
    from local_bigquery.engine.database import quote
    from local_bigquery.engine.types import duckdb_type

    if config.sourceFormat != "PARQUET" or not fields:
        return original(config, fields, columns)
    casts = (
        f"CAST({quote(it.name) if has_plain_names(it) else 'NULL'} AS {duckdb_type(it)}) AS {quote(it.name)}"
        for it in fields
    )
    return ", ".join(casts), "false"


def has_plain_names(field):
    return (
        field.name.isascii() and field.name.isidentifier() and all(map(has_plain_names, field.fields or ()))
    )


def by_position(node, context):
    """Inside a MERGE, the emulator fails on PARSE_JSON's named argument."""
    return node.expression if node.key == "kwarg" and node.this.name == "wide_number_mode" else node


def limit_after_ignoring_nulls(tree, context):
    """The emulator forgets IGNORE NULLS in an ARRAY_AGG that has a LIMIT."""
    from sqlglot import exp

    for node in list(tree.find_all(exp.IgnoreNulls)):
        if isinstance(node.this, exp.ArrayAgg) and isinstance(limit := node.this.this, exp.Limit):
            values = exp.IgnoreNulls(this=exp.ArrayAgg(this=limit.this))
            node.replace(exp.func("list_slice", values, exp.Literal.number(1), limit.expression))
    return tree


def paths(original, cursor, uri):
    """Two loads at once would race to create the same DuckDB secret."""
    with one_at_a_time:
        return original(cursor, uri)


def main():
    gc.set_threshold(100_000, 20, 20)  # With so many modules loaded, each full collection is slow.
    duckdb.connect = connect_offline
    sys.modules["pandas"] = None  # DuckDB would search the path for it again at each parameter.
    from local_bigquery import app
    from local_bigquery.engine import database
    from local_bigquery.jobs import load, runner
    from local_bigquery.sql.rules import NODE_RULES, STATEMENT_RULES

    # A job has ended when jobs.insert returns, so that a fake clock cannot run ahead of it. The fault proxy
    # plays jobs that take longer.
    runner.SUBMIT_WAIT_MS = 50_000
    database._attach, database.projects = attach_in_memory, lambda: sorted(database._attached)
    load._projection = partial(projection, load._projection)
    load.paths = partial(paths, load.paths)
    NODE_RULES.append(by_position)
    STATEMENT_RULES.insert(0, limit_after_ignoring_nulls)
    for lesson in ("replacing", "transactions", "tidying", "remembering"):
        runpy.run_path(str(Path(__file__).with_name(f"bigquery_{lesson}.py")))["install"]()
    gc.freeze()
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning", timeout_keep_alive=3600)


if __name__ == "__main__":
    main()
