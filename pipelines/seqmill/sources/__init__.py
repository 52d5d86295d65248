"""Finding corpus files, cutting them into chunks and reading the chunks."""
