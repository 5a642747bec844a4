"""`loader check --cloud` tries a real deployment and reports what it finds. Start at `checking.py`."""
