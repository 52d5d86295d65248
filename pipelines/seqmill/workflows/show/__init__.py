"""The views of a job's data that `seqmill show` prints. Start at `views.py`."""
