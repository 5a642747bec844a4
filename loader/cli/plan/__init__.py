"""`loader plan` shows what a load would do, by running it on copies. Start at `rehearsal.py`."""
