"""Which partitions and directories are past a retention."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence

from airflow_provider_layout.model.ages import Age
from airflow_provider_layout.model.errors import InvalidArgument
from airflow_provider_layout.model.names import Spec
from airflow_provider_layout.planning.retention import Retention
from airflow_provider_layout.tables.plain.drift import PAST_RETENTION
from airflow_provider_layout.tables.plain.table import PlainTable


class Ages:
    def __init__(self, target: PlainTable, older_than: Age, date_from: str | None, registered: Sequence[Spec]) -> None:
        self._target = target
        self._older_than = older_than
        self._date_from = date_from
        self._registered = registered
        self._selector = target.engine.selector
        self._retention: Retention | None = None

    def expired(self, specs: Sequence[Spec]) -> list[bool | None]:
        """None for each whose value is not a date."""
        if not (specs or self._registered or self._date_from):
            return []
        retention = self._retention = self._retention or self._resolve(specs)
        doubtful = {index: spec for index, spec in enumerate(specs) if retention.needs_cast(spec)}
        values = [{column.name: spec[column.name] for column in retention.casts} for spec in doubtful.values()]
        table = dataclasses.replace(self._target.table, partition_columns=retention.casts)
        cast = dict(zip(doubtful, self._selector.typed(table, values), strict=True))
        return [retention.has_expired(spec, cast.get(index)) for index, spec in enumerate(specs)]

    def leave_out(self, specs: Sequence[Spec]) -> list[str | None]:
        try:
            return [PAST_RETENTION if expired else None for expired in self.expired(specs)]
        except InvalidArgument as error:
            return [f"retention cannot tell its age: {error.cause}"] * len(specs)

    def keeps_all(self, where: str | None) -> bool:
        """Of the registered partitions that match. False too if a drop has something to say, as of a wrong date."""
        try:
            chosen = [self._registered[index] for index in self._target.select(self._registered, where=where)]
            return bool(self._registered) and all(expired is False for expired in self.expired(chosen))
        except InvalidArgument:
            return False

    def _resolve(self, specs: Sequence[Spec]) -> Retention:
        table, cutoff = self._target.table, self._selector.now() - self._older_than
        retention = None
        with contextlib.suppress(InvalidArgument):  # A stray directory must not put the date's column in doubt.
            retention = Retention.of(table, self._registered, self._date_from, cutoff)
        retention = retention or Retention.of(table, [*self._registered, *specs], self._date_from, cutoff)
        # Spark reads a timestamp in a partition's name by the table's own zone, if it has one.
        zone = next((value for option, value in table.options.items() if option.lower() == "timezone"), None)
        if zone and any(column.type == "timestamp" for column in retention.columns):
            self._selector = self._selector.in_zone(zone)
            return dataclasses.replace(retention, cutoff=self._selector.now() - self._older_than)
        return retention
