"""Search strategies for time series."""
