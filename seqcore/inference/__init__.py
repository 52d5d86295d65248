"""Models as users hold them: raw text in, and finished text or scores out."""
