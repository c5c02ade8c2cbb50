"""Choosing among candidates, as pure functions of their results: shortlist, ensemble and selected models."""
