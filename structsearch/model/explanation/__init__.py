"""Explains predictions: Shapley contributions and pairwise interactions."""
