"""`RunCallback`, until its users import it from run_tracking."""

from seqmill.workflows.run_tracking import RunCallback

__all__ = ["RunCallback"]
