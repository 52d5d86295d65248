"""The algorithms behind seqmill. They need neither Ray nor MLflow."""
