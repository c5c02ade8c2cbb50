"""Parsing and writing dates and times."""
