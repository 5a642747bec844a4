"""Stops a delivery that is valid, but would lose or overwrite rows that its sender hardly meant it to.

Each file guards against one such mistake. Most of their holds can be turned off under `allow`.
"""
