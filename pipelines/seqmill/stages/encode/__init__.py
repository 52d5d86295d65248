"""The encode stage: turns the kept rows into token ids."""
