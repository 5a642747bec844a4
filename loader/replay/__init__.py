"""Undo, migrate, rebuild, erase, verify, blame and restore, which work by replaying a table's deliveries.

A replay applies recorded deliveries to a scratch table. A command that changes the table first makes a
`Draft`. `Restater` turns the draft into a swap, which is a batch whose write gives the table its new rows.

Each command has a package or a file of its name, such as `undo/`, which is the place to start reading. They
share four packages:

- `past/` finds the deliveries and replays them. Files that the ledger lacks are first read into one.
- `sql/` compares sets of rows, and merges the difference between two replays into the table.
- `swap/` counts what a draft would change, and writes it.
- `workspace/` makes and removes the temporary tables.
"""
