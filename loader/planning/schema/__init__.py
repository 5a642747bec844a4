"""Decides a table's columns, and notices when a file or the config no longer fits them. No I/O.

For each delivery, `known.py` gathers what is known of the columns, `request.py` tells the reader what to
expect, and `evolution.py` fits the table to what the reader found. `definition.py` and `conflicts.py` notice
a changed config.
"""
