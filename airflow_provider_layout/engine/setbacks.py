"""What a run could not do."""

from __future__ import annotations

from dataclasses import dataclass, field

from airflow_provider_layout.model.journal import Outcome, State
from airflow_provider_layout.model.reports import Note


@dataclass
class Setbacks:
    """Partitions are kept by name, each with its first reason."""

    skipped: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    left_alone: list[Note] = field(default_factory=list)

    def add(self, partition: str, outcome: Outcome) -> None:
        (self.skipped if outcome.state is State.SKIPPED else self.failed).setdefault(partition, outcome.reason)
