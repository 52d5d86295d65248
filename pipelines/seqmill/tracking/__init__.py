"""Runs, metrics and registered models in MLflow."""

import os

# MLflow reads this when it is imported, and every import of it passes through this package.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
