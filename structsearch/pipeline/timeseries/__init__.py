"""Evaluation of time-series models against naive baselines."""
