"""The full-batch trainers of the back-propagation literature."""
