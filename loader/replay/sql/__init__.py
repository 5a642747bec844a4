"""Writes the SQL that compares and merges sets of rows."""
