"""The command `init`, which writes a first job for a user's files."""
