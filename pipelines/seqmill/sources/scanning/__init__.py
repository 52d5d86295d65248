"""Reading each file into raw chunks, and what is decided about the file before and after that."""
