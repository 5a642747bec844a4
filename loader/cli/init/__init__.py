"""`loader init` writes a config from sample files. Start at `drafting.py`, which decides its content."""
