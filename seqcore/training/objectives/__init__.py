"""Training objectives: how each task makes its batches and computes its losses."""
