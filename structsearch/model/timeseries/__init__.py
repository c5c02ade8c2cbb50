"""Time-series models: recursive prediction, forecasts and their uncertainty."""
