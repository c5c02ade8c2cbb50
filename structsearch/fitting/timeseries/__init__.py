"""Feature selection for time series, by linear regression and by a Gaussian process."""
