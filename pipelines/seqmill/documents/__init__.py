"""Files that `translate` fills in. All but the new translations stays as it was, byte for byte."""
