"""From a configuration and training rows to a predictor."""
