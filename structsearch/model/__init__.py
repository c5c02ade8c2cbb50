"""The fitted model that users hold: prediction, intervals, importance, input optimization and serialization."""
