"""Finds the deliveries that a table has had, in its ledger or in their files, and replays them."""
