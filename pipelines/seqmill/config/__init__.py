"""The job: its tables of settings, its file and its schema."""
