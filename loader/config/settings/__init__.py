"""Declares every setting as a pydantic field. `top.py` has the top level, and `tables.py` a table."""
