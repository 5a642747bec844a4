"""`loader rebuild`. Start at `drafting.py`."""
