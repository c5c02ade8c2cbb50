"""Time series as arrays: the time axis, panel data, gross errors and derived features."""
