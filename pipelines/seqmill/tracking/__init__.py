"""Runs, metrics and registered models in MLflow."""

import os

# MLflow reads this variable on import, and seqmill imports this package before MLflow.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
