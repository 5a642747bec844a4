"""`loader migrate`. Start at `drafting.py`."""
