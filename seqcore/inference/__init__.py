"""The model classes that users call, which take raw text, and the folder that stores a model."""
