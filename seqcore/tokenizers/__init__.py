"""Tokenizers and their vocabularies: learning them, and turning text into ids and back."""
