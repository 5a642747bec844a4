"""Describes columns: their names, types and traits, and how a staging table holds them."""
