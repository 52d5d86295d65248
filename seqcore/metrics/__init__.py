"""Scores of a model's outputs, and how far they can be trusted. table.py lists the metrics."""
