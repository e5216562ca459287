"""How far a long step has got, as a log line says it and as a terminal draws it."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from airflow_provider_layout.model.codec import decode, encode
from airflow_provider_layout.model.reports import format_size, plural

if TYPE_CHECKING:  # Every DAG file imports this module.
    from airflow_provider_layout.model.journal import Swap
    from airflow_provider_layout.model.rewriting import FileGroup

TICK = "[layout tick] "
"""Opens a line of a job's output that has a reading for a terminal, or `null` once its step is over."""


@dataclass(frozen=True, kw_only=True)
class Amount:
    """Some work. A measure that does not apply, or is not known, is 0."""

    tables: float = 0
    partitions: float = 0
    files: float = 0
    bytes: float = 0

    @staticmethod
    def of_groups(groups: Iterable[FileGroup]) -> Amount:
        """A task that writes some of a group's buckets does that part of its work."""
        total = Amount()
        for group in groups:
            to = group.distribution
            part = len(to.share) / to.spec.num_buckets if to and to.share else 1
            total += Amount(files=len(group.inputs), bytes=group.size) * part
        return total

    @staticmethod
    def of_sizes(sizes: Iterable[int]) -> Amount:
        sizes = list(sizes)
        return Amount(files=len(sizes), bytes=sum(sizes))

    @staticmethod
    def of_swaps(swaps: Iterable[Swap]) -> Amount:
        """The files that move, either way, so that a swap and its inverse are the same amount."""
        total = Amount()
        for swap in swaps:
            moved = (*swap.outgoing, *(item.file for item in swap.incoming), *(item.file for item in swap.renames))
            total += Amount(partitions=1) + Amount.of_sizes(file.size for file in moved)
        return total

    def __add__(self, other: Amount) -> Amount:
        return Amount(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def __mul__(self, factor: float) -> Amount:
        return Amount(**{name: value * factor for name, value in vars(self).items()})

    def share_of(self, total: Amount) -> float | None:
        """Swaps take their time by the partition, and rewrites by the byte."""
        pairs = ((getattr(self, name), getattr(total, name)) for name in ("tables", "partitions", "bytes", "files"))
        return next((min(done / whole, 1.0) for done, whole in pairs if whole > 0), None)


@dataclass(frozen=True, kw_only=True)
class Reading:
    title: str
    done: Amount
    total: Amount
    seconds_left: float | None = None

    @property
    def share(self) -> float | None:
        return self.done.share_of(self.total)

    @property
    def counts(self) -> str:
        done, total, parts = self.done, self.total, []
        for noun in ("table", "partition", "file"):
            now, whole = getattr(done, f"{noun}s"), getattr(total, f"{noun}s")
            if whole > 0:
                parts.append(f"{round(min(now, whole)):,} of {plural(round(whole), noun)}")
            elif now:
                parts.append(plural(round(now), noun))
        if total.bytes > 0:
            parts.append(f"{format_size(min(done.bytes, total.bytes))} of {format_size(total.bytes)}")
        elif done.bytes:
            parts.append(format_size(done.bytes))
        return ", ".join(parts)

    @property
    def time_left(self) -> str:
        if self.seconds_left is None:
            return ""
        minutes = round(self.seconds_left / 60)
        if self.seconds_left < 90:
            return f"{max(1, round(self.seconds_left))} s left"
        return f"{minutes} min left" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min left"

    def __str__(self) -> str:
        share = "" if self.share is None else f"{int(self.share * 100)}%"
        parts = (share, self.counts, self.time_left and f"about {self.time_left}")
        return f"{self.title}: {', '.join(filter(None, parts)) or 'under way'}"


def to_tick(reading: Reading | None) -> str:
    return TICK + json.dumps(encode(reading))


def from_tick(line: str) -> Reading | None:
    """It raises `ValueError` if another process has written into the line."""
    return decode(Reading, json.loads(line.partition(TICK)[2]))
