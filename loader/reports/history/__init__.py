"""Copies receipts to the warehouse, where people query them as `loads` and `bad_rows`. See `writer.py`."""
