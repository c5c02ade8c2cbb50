"""The interface that the entry points use: the command line, the service and the scikit-learn estimators.

It is split by subject, and this module imports nothing, so that each command loads only the libraries that it needs.
"""
