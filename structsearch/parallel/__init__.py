"""Executors that run functions on worker processes or a Dask cluster."""
