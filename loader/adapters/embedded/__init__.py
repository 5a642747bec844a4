"""Implements `model/ports.py` on one machine: folders stand in for buckets, and DuckDB for BigQuery."""
