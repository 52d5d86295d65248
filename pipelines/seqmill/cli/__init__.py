"""The `seqmill` command."""
