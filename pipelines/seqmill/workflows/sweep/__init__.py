"""Trying a job with many settings on Ray Tune, and registering the best."""
