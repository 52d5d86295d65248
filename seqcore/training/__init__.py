"""Batch plans, objectives, the training loop and its checkpoints."""
