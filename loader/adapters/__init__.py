"""Implements the interfaces of `model/ports.py` twice: on Google Cloud, and on a folder with DuckDB."""
