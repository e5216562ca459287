"""What one run of one operation has to hand."""

from __future__ import annotations

import shlex
import time
from dataclasses import dataclass, field

from pyspark.sql import SparkSession

from airflow_provider_layout.model.requests import Settings


@dataclass(frozen=True)
class Context:
    spark: SparkSession
    settings: Settings
    task: str | None = None
    """The Airflow task that runs this, for the lease and the history."""
    started: float = field(default_factory=time.monotonic)

    def elapsed(self) -> float:
        return round(time.monotonic() - self.started, 3)

    def command(self, *words: str) -> str:
        """A command line to paste, for remedies."""
        work_dir = ("--work-dir", self.settings.work_dir) if self.settings.work_dir else ()
        return shlex.join(("airflow-layout", *words, *work_dir))
