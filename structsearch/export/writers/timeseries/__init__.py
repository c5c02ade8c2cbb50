"""Generated code that computes the derived features of a time series, one module for each language."""
