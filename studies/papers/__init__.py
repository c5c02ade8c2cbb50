"""The experiments of the source papers, run with this package's methods."""
