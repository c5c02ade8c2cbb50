"""Training networks of a given structure: `train` and `compare`."""
