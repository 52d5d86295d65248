"""Fetching and checking the other models that a job uses. Start at `resolve.py`."""
