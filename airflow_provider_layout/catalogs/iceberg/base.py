"""What is asked of one Iceberg table."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from airflow_provider_layout.model.iceberg import ContentFile, Group, Metadata, Outcome, Snapshot, Writing

CHANGES_NEED_SPARK = "an Iceberg table is changed by Iceberg's runtime for Spark"
METADATA_LOCATION = "metadata_location"
"""The parameter by which a metastore says which metadata file is the current one."""


class Rewriter(ABC):
    @abstractmethod
    def commit(self, groups: Sequence[Group]) -> list[Outcome]:
        """Rewrite the groups, verify the new files, and commit those that no other writer's commit conflicts with."""


class Editor(ABC):
    """Changes the table. An edit that returns False has done nothing, since another commit came after the version."""

    @abstractmethod
    def rewriter(self, writing: Writing) -> Rewriter: ...

    @abstractmethod
    def set_buckets(self, column: str, count: int) -> bool:
        """Put this transform in the place of the table's one bucket transform, or add it."""

    @abstractmethod
    def set_sort_order(self, columns: Sequence[str]) -> bool: ...

    @abstractmethod
    def roll_back(self, snapshot: int, spec_id: int, sort_order_id: int) -> bool: ...

    @abstractmethod
    def expire(self, older_than: float) -> None:
        """Remove old snapshots as of the table's latest version, and delete the files that only they hold."""


class Version(ABC):
    """The table as its catalog had it at one moment."""

    metadata: Metadata

    @abstractmethod
    def files(self, snapshot: Snapshot) -> list[ContentFile]: ...

    @abstractmethod
    def editor(self) -> Editor:
        """A version is for one edit or one rewriter."""

    @abstractmethod
    def latest(self) -> Version: ...
