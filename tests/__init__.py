"""A package, so that worker processes find these tests and not some installed library's stray `tests`."""
