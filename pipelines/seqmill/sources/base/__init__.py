"""What all readers share: their interface, decoding into lines, and tables of records."""
