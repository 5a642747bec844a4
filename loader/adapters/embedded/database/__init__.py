"""Runs the embedded warehouse's jobs in DuckDB, with BigQuery's rules, counts and errors."""
