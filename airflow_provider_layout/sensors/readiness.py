"""The sensor that waits for partitions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from airflow_provider_layout.model.readiness import CheckPartitionsRequest
from airflow_provider_layout.operators.base import template_fields_of
from airflow_provider_layout.sensors.base import CheckSensor


class PartitionReadySensor(CheckSensor):
    """Wait until partitions are ready to be read. The arguments are those of `Layout.check_partitions`."""

    request_type = CheckPartitionsRequest
    template_fields = template_fields_of(request_type)

    def __init__(
        self,
        *,
        table: str,
        partitions: Sequence[Mapping[str, Any] | str] | Mapping[str, Any] | str,
        success_file: str | None = None,
        min_age: timedelta | float | str | None = None,
        max_small_files: int | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.partitions = partitions
        self.success_file = success_file
        self.min_age = min_age
        self.max_small_files = max_small_files
