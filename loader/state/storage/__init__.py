"""Stores the values of `protocol/` as objects in a bucket or a folder: the state.

Start with `table.py`. A table has an inbox of unfinished deliveries, a receipt for each finished one, and a
head, which is its only object that changes. An index keeps its facts in the objects' keys, as listing is
cheaper than reading.
"""
