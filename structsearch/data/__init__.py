"""Checks of the rows, columns and values of a dataset."""
