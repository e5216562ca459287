"""What a table offers whose files this product's own commit swaps. One with a log of its own is a `LoggedTable`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Any

from airflow_provider_layout.commit.transaction import Transaction
from airflow_provider_layout.model.changes import HistoryReport
from airflow_provider_layout.model.names import Spec
from airflow_provider_layout.model.plan import Notes
from airflow_provider_layout.model.rewriting import Listing
from airflow_provider_layout.model.table import Partition, Table


class TableFormat(ABC):
    """One table, opened."""

    table: Table

    @abstractmethod
    def partitions(self, partitions: Sequence[Spec] | None = None, where: str | None = None) -> list[Partition]:
        """Those that a query reads and that match both arguments, each location once."""

    @abstractmethod
    def listings(self, partitions: Sequence[Partition]) -> tuple[list[Listing], Notes]:
        """What each partition holds now. One that cannot be listed is noted as failed."""

    @abstractmethod
    def transaction(self, operation: str, settle_time: timedelta) -> AbstractContextManager[Transaction[Any]]:
        """The right to change the table, which one run has at a time. It first recovers what earlier runs left."""

    @abstractmethod
    def preview(self, operation: str, settle_time: timedelta) -> AbstractContextManager[Transaction[Any]]:
        """As `transaction`, for a dry run: it waits for nobody and writes nothing."""

    @abstractmethod
    def history(self) -> HistoryReport: ...
