"""Commits batches so that one works while others wait out listings.

All of it happens on one thread, so batches never run at the same moment: each goes on to its next wait, and then
another does. A batch that is due comes before a new one, and few are let in at a time, so they delay each other little.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from airflow_provider_layout.commit.batch import Batch
from airflow_provider_layout.commit.journal import Change
from airflow_provider_layout.commit.lease import Lease
from airflow_provider_layout.commit.target import Target
from airflow_provider_layout.commit.writers import Writers
from airflow_provider_layout.model.journal import Outcome, Swap
from airflow_provider_layout.planning import swaps as rules


@dataclass(eq=False)
class _Open:
    """A batch whose fences are up."""

    swaps: Sequence[Swap]
    batch: Batch
    steps: Iterator[float]
    due: float = 0.0


class Pipeline:
    """An error or an interrupt leaves its open batches to recovery."""

    def __init__(
        self,
        target: Target,
        change: Change,
        lease: Lease,
        writers: Callable[[], Writers],
        on_end: Callable[[Sequence[tuple[Swap, Outcome]], float], None],
    ) -> None:
        self._target = target
        self._change = change
        self._lease = lease
        self._writers = writers
        self._on_end = on_end
        self._numbers = count(change.next_batch)
        self._queue = deque[Swap]()
        self._open: list[_Open] = []
        self._is_stopped = False

    def add(self, swaps: Iterable[Swap]) -> None:
        self._queue += swaps

    def stop(self) -> None:
        """Put up no more fences. Any thread may call this."""
        self._is_stopped = True

    def run(self) -> None:
        while (seconds := self.step()) is not None:
            if seconds:
                time.sleep(seconds)

    def step(self) -> float | None:
        """Take one batch to its next wait, or else say how long it is until one is due. None if nothing is left."""
        now = time.monotonic()
        if due := [item for item in self._open if item.due <= now]:
            self._advance(max(due, key=lambda item: item.batch.has_moved))  # A lift is quick, so it goes first.
        elif self._queue and not self._is_stopped and self._has_room(swaps := self._next_batch()):
            self._begin([self._queue.popleft() for _ in swaps])
        else:
            return min((item.due - now for item in self._open), default=None)
        return 0.0

    def _next_batch(self) -> list[Swap]:
        return rules.first_batch(self._queue, of_objects=not self._target.store.has_directories)

    def _has_room(self, swaps: Sequence[Swap]) -> bool:
        fenced = [swap for item in self._open for swap in item.swaps]
        if not fenced:
            return True
        # Requests to a remote store or to the catalog would outlast the wait that they are meant to fill.
        if self._target.store.is_remote or any(swap.changes_rows for swap in (*fenced, *swaps)):
            return False
        # Two swaps of one directory have the same fences.
        if {swap.directory for swap in fenced} & {swap.directory for swap in swaps}:
            return False
        unmoved = (swap for item in self._open if not item.batch.has_moved for swap in item.swaps)
        return sum(map(rules.load, (*unmoved, *swaps))) <= rules.MAX_OVERLAPPING_LOAD

    def _begin(self, swaps: Sequence[Swap]) -> None:
        if any(swap.is_whole or swap.unregisters for swap in swaps):
            self._target.current()  # The catalog would apply the edits to a table that has taken this one's name.
        batch = Batch(self._target, self._change, self._lease, next(self._numbers), swaps)
        batch.prepare(self._writers)
        if not self._is_stopped:
            self._open.append(item := _Open(swaps, batch, batch.commit(self._writers)))
            self._advance(item)

    def _advance(self, item: _Open) -> None:
        if (seconds := next(item.steps, None)) is not None:
            item.due = time.monotonic() + seconds
        else:
            self._open.remove(item)
            self._on_end(list(zip(item.swaps, item.batch.outcomes, strict=True)), item.batch.fenced_seconds)
