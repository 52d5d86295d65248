"""Sending metrics to MLflow in batches, from a thread that keeps trying during an outage."""

import logging
import threading
import time
from collections.abc import Mapping

from mlflow import MlflowClient
from mlflow.entities import Metric
from mlflow.exceptions import MlflowException

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_BATCHES = 2
_BATCH = 1000  # MLflow's limit.


class MetricSender:
    """Sends each step of each metric once, so that a resumed run can replay its whole history."""

    def __init__(self, client: MlflowClient, run_id: str, last_steps: Mapping[str, int]) -> None:
        self._client, self._run_id = client, run_id
        self._last_steps = dict(last_steps)
        self._waiting: list[Metric] = []
        self._sending = threading.Lock()
        self._stopped = threading.Event()
        threading.Thread(target=self._keep_sending, daemon=True).start()

    def add(self, step: int, metrics: Mapping[str, float]) -> None:
        now = int(time.time() * 1000)
        for key, value in metrics.items():
            if step > self._last_steps.get(key, -1):
                self._last_steps[key] = step
                self._waiting.append(Metric(key, value, now, step))

    def flush(self) -> None:
        with self._sending:
            while batch := self._waiting[:_BATCH]:
                self._client.log_batch(self._run_id, metrics=batch, synchronous=True)
                del self._waiting[: len(batch)]

    def stop(self) -> None:
        self._stopped.set()

    def _keep_sending(self) -> None:
        is_down = False
        while not self._stopped.wait(_SECONDS_BETWEEN_BATCHES):
            try:
                self.flush()
                is_down = False
            except MlflowException as error:
                if not is_down:
                    log.warning("MLflow does not answer; metrics will follow. %s", error.message)
                is_down = True
