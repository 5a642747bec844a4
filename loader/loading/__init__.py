"""Works through a table's inbox. Start with `loop.py`.

A drain is one pass of that work. It asks the pure rules in `state/protocol/` what is next, does it, and
writes the outcome to the table's head, which is the one state object that says how far the table has got.
"""
