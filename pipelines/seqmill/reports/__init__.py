"""What runs say of themselves: records, diagnoses, pages, comparisons, listings and lineage."""
