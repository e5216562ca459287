"""The processes of one run, shared by its runners and their threads."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from airflow_provider_layout.runners.local.fork_server import ForkServer, pays_to_start_early, take_or_start
from airflow_provider_layout.runners.local.limits import worker_count

if TYPE_CHECKING:
    from airflow_provider_layout.runners.local.worker import Worker

T = TypeVar("T")

_START_SECONDS = 0.4
"""What the fork server takes to import pyarrow."""
_LONG_SECONDS = 3.0
"""Longer work is left to workers in any case, since they can be stopped at once, and give their memory back."""


@dataclass(frozen=True)
class Died:
    """In place of the result of a task whose process ended."""

    reason: str


class Pool:
    """Runs at most `size` tasks at once, wherever they run. It starts no process until one pays."""

    def __init__(self, size: int | None = None) -> None:
        self._size = size
        self._changed = threading.Condition()
        self._running = 0
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []
        self._is_closed = False
        self._server: ForkServer | None = None

    @cached_property
    def size(self) -> int:
        return self._size or worker_count()

    def prepare(self) -> None:
        """For a run that is likely to need pyarrow: has it imported on another core, while the run looks for work."""
        if pays_to_start_early():
            with self._changed, contextlib.suppress(OSError):  # A run that needs workers will say why there are none.
                self._require_open()
                self._running_server()

    def run(
        self,
        tasks: Sequence[Callable[[], T]],
        seconds: float,
        deliver: Callable[[int, T | Died], None] = lambda index, result: None,
    ) -> list[T | Died]:
        """The result of each task. `seconds` is a guess at what all would take on one core.

        `deliver` is called on this thread as each task ends, with its position, while the workers go on.
        However it ends, none of the tasks is still running.
        """
        if self._pays(len(tasks), seconds):
            return self._in_workers(tasks, deliver)
        self._take_turn(wait=True)
        try:
            results: list[T | Died] = []
            for index, task in enumerate(tasks):
                results.append(task())
                deliver(index, results[index])
            return results
        finally:
            self._end_turn()

    def close(self) -> None:
        """End every worker. A thread that waits for one gets an error."""
        with self._changed:
            self._is_closed = True
            for worker in self._workers:
                worker.kill()
            while self._idle:
                self._discard(self._idle.pop())
            if self._server:
                self._server.close()
            self._changed.notify_all()

    def _pays(self, tasks: int, seconds: float) -> bool:
        if not tasks:
            return False
        if self._server and "pyarrow" not in sys.modules:
            return True
        start = _START_SECONDS / 10 if self._server else _START_SECONDS
        return seconds > _LONG_SECONDS or start + seconds / min(tasks, self.size) < seconds

    def _running_server(self) -> ForkServer:
        if self._server and not self._server.is_alive:
            self._server.close()
            self._server = None
        self._server = self._server or take_or_start()
        return self._server

    def _in_workers(self, tasks: Sequence[Callable[[], T]], deliver: Callable[[int, T | Died], None]) -> list[T | Died]:
        from multiprocessing.connection import wait

        waiting, results = deque(enumerate(tasks)), dict[int, Any]()
        busy: dict[Any, int] = {}
        ended = deque[int]()
        try:
            while waiting or busy or ended:
                while waiting and (worker := self._take_worker(wait=not busy)):
                    busy[worker], task = waiting.popleft()
                    worker.start(task)
                if ended:  # One at a time, and only once every worker has its next task.
                    index = ended.popleft()
                    deliver(index, results[index])
                for ready in wait(list(busy), 0 if ended else None) if busy else ():
                    results[busy[ready]] = self._result_of(ready)
                    ended.append(busy.pop(ready))
                    self._give_back(ready)
        finally:
            for worker in busy:
                worker.kill()
                self._give_back(worker)
        return [results[index] for index in range(len(tasks))]

    def _result_of(self, worker: Any) -> Any:
        if (outcome := worker.outcome()) is None:
            self._require_open()
            return Died(worker.cause_of_death())
        value, error = outcome
        if error:
            raise error
        return value

    def _take_worker(self, wait: bool) -> Worker | None:
        from airflow_provider_layout.runners.local.worker import Worker

        with self._changed:
            if not self._take_turn(wait):
                return None
            try:
                while self._idle:
                    if (worker := self._idle.pop()).is_alive:
                        return worker
                    self._discard(worker)
                self._workers.add(worker := Worker(self._running_server()))
            except BaseException:
                self._end_turn()
                raise
            return worker

    def _give_back(self, worker: Any) -> None:
        with self._changed:
            if worker.is_alive:
                self._idle.append(worker)
            else:
                self._discard(worker)
            self._end_turn()

    def _discard(self, worker: Worker) -> None:
        self._workers.remove(worker)
        worker.close()

    def _take_turn(self, wait: bool) -> bool:
        with self._changed:
            has_room = self._changed.wait_for(lambda: self._is_closed or self._running < self.size, None if wait else 0)
            self._require_open()
            self._running += has_room
            return has_room

    def _end_turn(self) -> None:
        with self._changed:
            self._running -= 1
            self._changed.notify_all()

    def _require_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("the run has ended, and its worker processes with it")
