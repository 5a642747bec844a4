"""The commands that change a table's past (`commands.py`), and those that explain it (`explaining.py`)."""
