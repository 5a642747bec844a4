"""Builds the HTML pages of `loader report`: an overview of the tables, or a letter to a sender."""
