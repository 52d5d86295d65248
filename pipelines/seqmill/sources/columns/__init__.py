"""Deciding which of a file's columns hold the job's sides. Start at `table_layout.py`."""
