"""Finding and opening corpus files: paths, globs, URLs, S3, Hugging Face and archives."""
