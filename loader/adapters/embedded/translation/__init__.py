"""Translates GoogleSQL into DuckDB's SQL that gives the same results. Start at `statement.py`.

sqlglot does most of it. The modules here rewrite its tree wherever DuckDB would give another value, type or
error. A call to a name that starts with `bq_` is to a macro in `macros.sql` or `functions.sql`.
"""
