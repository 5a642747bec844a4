"""Reads from the state how a table or a file stands, for `loader status` and the pages."""
