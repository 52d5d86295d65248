"""Running calls on a pool of Ray actors, whose processes keep a model and a GPU between calls."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from seqmill.cluster.capacity import alive_nodes
from seqmill.cluster.placement import ResourceRequest, is_autoscaled
from seqmill.cluster.task_progress import ProgressBoard
from seqmill.cluster.tasks import (
    IN_FLIGHT_PER_SLOT,
    POLL_SECONDS,
    RETRIES,
    Call,
    finished_among,
    in_worker,
    ray_options,
    result_of,
)

T = TypeVar("T")

_SECONDS_TO_START = 15  # An actor that takes longer is taken to be waiting for room.


class ModelActor:
    def call(
        self, function: Callable[..., T], call: Call, progress_key: str
    ) -> tuple[T, str | None]:
        return in_worker(function, call, progress_key)


@dataclass(frozen=True)
class _Member:
    actor: Any
    request: ResourceRequest
    index: int | None = None  # The call that it works on. With None, it is still starting.
    since: float = field(default_factory=time.monotonic)


class _Pool:
    """An actor gets a call only once it has started, so no call waits for a busy cluster."""

    def __init__(
        self, function: Callable[..., Any], calls: Sequence[Call], stage: str, board: ProgressBoard
    ) -> None:
        self._function, self._calls, self._stage, self._board = function, calls, stage, board
        self._deaths = Counter[int]()  # By call.
        self._failed_starts = 0  # Since an actor last answered.
        self.waiting = deque(range(len(calls)))
        self.members: dict[Any, _Member] = {}  # By the answer that each is yet to give.

    def resize(self, request: ResourceRequest, most: int) -> None:
        """Start actors for the waiting calls, in place of any that wait for other resources."""
        import ray

        nodes = alive_nodes()
        long_ago = time.monotonic() - _SECONDS_TO_START
        self.stop(lambda x: x.index is None and x.request != request and x.since < long_ago)
        # An autoscaler adds nodes only for actors that have no room.
        room = max(request.slots(nodes), 1) * (IN_FLIGHT_PER_SLOT if is_autoscaled(nodes) else 1)
        busy = sum(each.index is not None for each in self.members.values())
        kind: Any = ray.remote(**ray_options(request))(ModelActor)
        for _ in range(min(room, most, busy + len(self.waiting)) - len(self.members)):
            actor = kind.remote()
            self.members[actor.__ray_ready__.remote()] = _Member(actor, request)

    def receive(self, answer: Any) -> list[tuple[int, Any]]:
        """Act on an actor's answer, and return the call that it has finished, if any."""
        index = self.members[answer].index
        if _has_died(answer):
            if not self._may_try_again(index):
                result_of(answer, self._stage, index)  # This raises the error for the user.
            del self.members[answer]
            if index is not None:
                self.waiting.appendleft(index)
            return []
        finished = [] if index is None else [(index, result_of(answer, self._stage, index))]
        self._failed_starts = 0
        self._employ(self.members.pop(answer))
        return finished

    def _may_try_again(self, index: int | None) -> bool:
        """Count a death. One lost node can take all starting actors, so each gets a try more."""
        if index is None:
            self._failed_starts += 1
            return self._failed_starts <= RETRIES + len(self.members)
        self._deaths[index] += 1
        return self._deaths[index] <= RETRIES

    def _employ(self, member: _Member) -> None:
        """Give an idle actor the next call, or else free its resources."""
        import ray

        if self.waiting:
            index = self.waiting.popleft()
            call, key = self._calls[index], self._board.key(index)
            answer = member.actor.call.remote(self._function, call, key)
            self.members[answer] = _Member(member.actor, member.request, index)
        else:
            self.stop(lambda each: each.index is None)
            ray.kill(member.actor)

    def stop(self, is_unwanted: Callable[[_Member], bool]) -> None:
        import ray

        for answer in [key for key, each in self.members.items() if is_unwanted(each)]:
            ray.kill(self.members.pop(answer).actor)


def _has_died(answer: Any) -> bool:
    import ray

    try:
        ray.get(answer)
    except ray.exceptions.RayError as error:
        return not isinstance(error, ray.exceptions.RayTaskError)
    return False


def run_on_actors(
    function: Callable[..., T],
    calls: Sequence[Call],
    stage: str,
    current_request: Callable[[], ResourceRequest],
    max_actors: int | None,
    board: ProgressBoard,
) -> Iterator[tuple[int, T]]:
    """Yield each call's index and result, as `run_tasks` does. A dead actor's call runs again."""
    import ray

    pool, polled_at = _Pool(function, calls, stage, board), -math.inf
    try:
        while pool.waiting or pool.members:
            if pool.waiting and (not pool.members or time.monotonic() - polled_at > POLL_SECONDS):
                pool.resize(current_request(), max_actors or len(calls))
                polled_at = time.monotonic()
            board.read()
            for answer in finished_among(list(pool.members)):
                if answer in pool.members:  # An earlier answer may have had its actor stopped.
                    yield from pool.receive(answer)
    finally:
        if ray.is_initialized():
            pool.stop(lambda _: True)
