"""Published models, which Transformers builds and runs."""
