"""Plans the statements that write a batch to its table. Each mode is a module with a `plan` function.

Start with `contract.py` and `append.py`. Nothing here does I/O, and the files share these words:

    look-up   A query that a mode yields when it must see the data. The caller sends the rows back.
    question  One named subquery of a look-up. Each statement is billed, so many questions share one.
    step      One named query of a WITH clause.
    mark      A row in the table's ledger that says how new a key's row is, and which delivery brought it.
    snapshot  A delivery that holds all rows of its table, or of one scope, such as a region.
"""
