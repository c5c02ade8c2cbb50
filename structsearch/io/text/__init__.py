"""Parsers for delimited and fixed-width text."""
