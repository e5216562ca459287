"""Copies a table's rows into another, with other partitions, buckets or format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from airflow_provider_layout.model.copies import Shape, Tally
from airflow_provider_layout.model.names import Spec
from airflow_provider_layout.model.rewriting import Listing
from airflow_provider_layout.model.table import BucketSpec, Partition, Table
from airflow_provider_layout.stores.base import Store


@dataclass(frozen=True)
class Selection:
    """Some of a table's files. Rows of any other are passed over, so that writers may go on appending."""

    table: Table
    listings: Sequence[Listing]
    """With the data files alone."""
    specs: Sequence[Spec] | None
    """The partitions that have them, or None for all."""
    directory_of: Callable[[str], str | None]
    """For a file that a reader of the table found: the location of its listing, or None if it is not selected."""


class Copier(ABC):
    """Tables are read by name, as a query reads them, so the source may have any format."""

    @abstractmethod
    def time_zone(self) -> str:
        """The one that holds for a shape that has none."""

    @abstractmethod
    def rows_by_bucket(self, table: Table, spec: BucketSpec) -> dict[int, int]:
        """How many rows each bucket of a copy would get. One that gets none is left out."""

    @abstractmethod
    def tally(self, selection: Selection, shape: Shape) -> Tally:
        """Read every row. It refuses a malformed record, and an expression that may not decide a partition."""

    @abstractmethod
    def location_for(self, name: str) -> str:
        """The directory that `create` or `rename` would give a table."""

    @abstractmethod
    def create(self, name: str, source: Table, shape: Shape, properties: Mapping[str, str]) -> None:
        """Make an empty table for another's rows. It has the properties from its first moment."""

    @abstractmethod
    def fill(
        self, draft: Table, store: Store, selection: Selection, shape: Shape, tally: Tally, file_size: int
    ) -> tuple[Partition, ...]:
        """Write the tally's shares into `draft`, which is on `store`, in files of up to about `file_size`.

        Returns the partitions that got files, and that the caller must add to the catalog.
        """

    @abstractmethod
    def rename(self, name: str, new_name: str) -> None:
        """Rename a table, and move its directory to suit."""

    @abstractmethod
    def drop(self, name: str) -> None:
        """Drop a table with its files, if it exists."""
