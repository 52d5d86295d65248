"""What each task trains on: its batches and its losses."""
