"""Preparation of a time series: its specification and its chronological hold-out."""
