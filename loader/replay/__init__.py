"""Undo, migrate, rebuild, erase, verify, blame and restore, which work by replaying a table's deliveries.

A replay applies recorded deliveries to a scratch table. A command that changes the table first makes a
`Draft`. `Restater` turns the draft into a swap, which is a batch whose write gives the table its new rows.
Files that the ledger lacks are first loaded into a shadow, which is a temporary table with its own state.

The merge is in `merging.py`, and all reading of the ledger starts at `past.py`. Each command has a file of
its name, such as `undoing.py`, which is the place to start reading.
"""
