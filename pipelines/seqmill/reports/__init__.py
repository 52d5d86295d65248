"""What a finished run says of itself: its record, page, comparisons, lineage and card."""
