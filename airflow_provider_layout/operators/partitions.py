"""The operators that add and drop partitions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from airflow_provider_layout.model.partitions import AddPartitionsRequest, DropPartitionsRequest, RepairRequest
from airflow_provider_layout.operators.base import LayoutOperator, template_fields_of

Partitions = Sequence[Mapping[str, Any] | str] | Mapping[str, Any] | str


class MsckRepairOperator(LayoutOperator):
    """Make the metastore's partitions agree with the directories. The arguments are those of `Layout.repair`."""

    request_type = RepairRequest
    template_fields = template_fields_of(request_type)

    def __init__(
        self,
        *,
        table: str,
        action: str = "add",
        where: str | None = None,
        max_drops: int | str | None = None,
        dry_run: bool | str = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.action = action
        self.where = where
        self.max_drops = max_drops
        self.is_dry_run = dry_run


class AddPartitionsOperator(LayoutOperator):
    """Register partitions. The arguments are those of `Layout.add_partitions`."""

    request_type = AddPartitionsRequest
    template_fields = template_fields_of(request_type)

    def __init__(
        self,
        *,
        table: str,
        partitions: Partitions,
        location: str | None = None,
        dry_run: bool | str = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.partitions = partitions
        self.location = location
        self.is_dry_run = dry_run


class DropPartitionsOperator(LayoutOperator):
    """Drop partitions by spec, by predicate or by age. The arguments are those of `Layout.drop_partitions`."""

    request_type = DropPartitionsRequest
    template_fields = template_fields_of(request_type)

    def __init__(
        self,
        *,
        table: str,
        partitions: Partitions | None = None,
        where: str | None = None,
        older_than: timedelta | str | None = None,
        date_from: str | None = None,
        delete_data: bool | str = False,
        max_drops: int | str | None = None,
        dry_run: bool | str = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.partitions = partitions
        self.where = where
        self.older_than = older_than
        self.date_from = date_from
        self.delete_data = delete_data
        self.max_drops = max_drops
        self.is_dry_run = dry_run
