"""The `loader` command. Each subcommand parses its arguments, calls `app/session.py`, and prints."""
