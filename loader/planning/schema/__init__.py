"""Decides a table's columns, and notices when a file or the config no longer fits them. No I/O.

For each delivery, `known_columns.py` gathers what is known, `request.py` tells the reader what to expect, and
`evolution.py` fits the table to what it found. `definition.py` and `conflicts.py` notice a changed config.
"""
