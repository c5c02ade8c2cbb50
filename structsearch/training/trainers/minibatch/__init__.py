"""Mini-batch training of several networks of one structure at once."""
