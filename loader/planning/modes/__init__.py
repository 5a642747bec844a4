"""Plans the statements that write a batch to its table. Each mode is a module with a `plan` function.

Start with `contract.py` and `append.py`. Nothing here does I/O, and the files share these words:

    target    The user's table, which the batch is written to.
    staged    In the staging table, which holds the batch's rows as they were read from its files.
    look-up   A query that a mode yields when it must see the data. The caller sends the rows back.
    question  One named subquery of a look-up. Each statement is billed, so many questions share one.
    step      One named query of a WITH clause.
    mark      A row in the table's ledger that says how new a key's row is, and which delivery brought it.
    memory    A few short texts that each plan hands to the next, to save look-ups.
    rival     A mark, a stored row or an earlier delivery that may be newer than a staged row of its key.
    snapshot  A delivery that holds all rows of its table, or of one scope, such as a region.
    feed      Files of inserts, updates and deletes that were captured from a database's log.
    to hold   To stop a delivery until a person decides. A retry with --force then "forces" it in.
"""
