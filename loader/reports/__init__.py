"""Reads the state to tell people what happened: status, load history, HTML pages and dbt sources."""
