"""`loader undo`, corrections, and the retry of an undone upload. Start at `drafting.py`."""
