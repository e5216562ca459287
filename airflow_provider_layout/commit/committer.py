"""Commits swaps as they become ready, on a thread of its own, while the caller goes on rewriting.

The caller's thread keeps the runner, the catalog and every signal. So an interrupt never lands in the middle of a swap:
no more fences go up, and the swaps that are fenced run to their end before the interrupt is passed on.
"""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from queue import Empty, SimpleQueue
from types import TracebackType
from typing import Any

from airflow_provider_layout.commit.pipeline import Pipeline
from airflow_provider_layout.commit.transaction import Transaction
from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.model.journal import Swap
from airflow_provider_layout.model.plan import Notes, Result


class Committer:
    """For swaps that leave the catalog alone. Without `in_background`, `add` commits before it returns."""

    def __init__(self, transaction: Transaction[Any], *, in_background: bool) -> None:
        self.in_background = in_background
        self.committed: set[int] = set()
        """The swaps' numbers."""
        self.notes: list[Notes] = []
        self._transaction = transaction
        # These queues take no lock in Python, which an interrupt could leave held.
        self._ready = SimpleQueue[Sequence[Swap] | None]()
        self._ended = SimpleQueue[tuple[Sequence[Swap], Result] | None]()
        self._pending: dict[int, str] = {}
        """The directories of the swaps that have not ended, by their numbers."""
        self._earlier: set[int] = set()
        self._without_checksums = deque[int]()
        self._was_started = self._has_ended = False
        self._error: BaseException | None = None

    def __enter__(self) -> Committer:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if self._was_started and (error is None or isinstance(error, NeedsSpark)):
                self.drain()
        finally:
            self._stop()

    def add(self, swaps: Sequence[Swap]) -> None:
        if not swaps:
            return
        enrolled, pipeline = [*map(self._transaction.enrolled, swaps)], self._pipeline
        self._pending |= {swap.number: swap.directory for swap in enrolled}
        if not self.in_background:
            pipeline.add(enrolled)
            pipeline.run()
        else:
            if not self._was_started:
                threading.Thread(target=self._work, args=(pipeline,), name="layout-commit", daemon=True).start()
                self._was_started = True
            self._ready.put(enrolled)
        while not self._ended.empty():
            self._receive()

    def wait_for(self, directories: Collection[str]) -> None:
        """Until no swap of these is under way, so that a listing shows what the next will find."""
        while any(directory in directories for directory in self._pending.values()):
            self._receive()

    def catch_up(self) -> None:
        """Wait for all that was added before the last call, so that staged work does not pile up."""
        while not self._earlier.isdisjoint(self._pending):
            self._receive()
        self._earlier = set(self._pending)

    def drain(self) -> None:
        """Wait for every swap. Their waits leave a disk idle, so the backups' checksums are taken meanwhile."""
        if self.in_background and self._pending and not self._transaction.work.store.is_remote:
            self._transaction.record_checksums(self._backups())
        while self._pending:
            self._receive()

    @cached_property
    def _pipeline(self) -> Pipeline:
        return self._transaction.pipeline(lambda swaps, result: self._ended.put((swaps, result)))

    def _backups(self) -> Iterator[int]:
        while self._without_checksums or self._pending:
            if self._without_checksums:
                yield self._without_checksums.popleft()
            else:
                self._receive()

    def _receive(self) -> None:
        if (ended := None if self._has_ended and self._ended.empty() else self._ended.get()) is None:
            raise self._error or RuntimeError("the commit has ended with swaps left to do")
        swaps, result = ended
        for swap in swaps:
            del self._pending[swap.number]
        self.committed.update(numbers := [swap.number for swap in result.swaps])
        self._without_checksums += numbers
        self.notes.append(result.notes)

    def _stop(self) -> None:
        """The lease must outlast the thread, so a second interrupt waits too."""
        interrupt = None
        while self._was_started and not self._has_ended:
            try:
                self._pipeline.stop()
                self._ready.put(None)
                self._ended.get()
            except BaseException as error:
                interrupt = error
        if interrupt:
            raise interrupt

    def _work(self, pipeline: Pipeline) -> None:
        try:
            self._commit_until_stopped(pipeline)
        except BaseException as error:
            self._error = error
            # The caller may not look for a long time, and readers must not wait for that.
            with contextlib.suppress(type(error)):
                self._transaction.settle_open_batches()
        finally:
            self._has_ended = True
            self._ended.put(None)

    def _commit_until_stopped(self, pipeline: Pipeline) -> None:
        seconds: float | None = None
        while True:
            with contextlib.suppress(Empty):
                while (swaps := self._ready.get(timeout=seconds)) is not None:
                    pipeline.add(swaps)
                    seconds = 0
                return pipeline.run()
            seconds = pipeline.step()
