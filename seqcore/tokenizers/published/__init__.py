"""The tokenizers of published models, which Transformers runs."""
