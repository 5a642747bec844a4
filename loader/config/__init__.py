"""Reads the YAML config into frozen settings. Start at `loading.py`; `settings/` declares each setting."""
