"""A partition's age, read from its values."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from airflow_provider_layout.model.dates import ISO, UNITS, DatePart, parse_date_from
from airflow_provider_layout.model.errors import InvalidArgument
from airflow_provider_layout.model.names import Spec
from airflow_provider_layout.model.table import Table


@dataclass(frozen=True)
class Retention:
    parts: tuple[DatePart, ...]
    cutoff: datetime

    @classmethod
    def of(cls, table: Table, specs: Sequence[Spec], date_from: str | None, cutoff: datetime) -> Retention:
        """`specs` show which column holds dates, where neither `date_from` nor a type says so."""
        if date_from is None:
            return cls((DatePart(_date_column(table, specs), (ISO,)),), cutoff)
        names = {column.name.lower(): column.name for column in table.partition_columns}
        parts = parse_date_from(date_from)
        if unknown := next((part.column for part in parts if part.column.lower() not in names), None):
            remedy = f"Choose from {', '.join(names.values())}, as in dt, dt=yyyyMMdd or year/month/day."
            raise InvalidArgument(table.name, f"date_from names {unknown}, which is not a partition column", remedy)
        return cls(tuple(DatePart(names[part.column.lower()], part.shapes) for part in parts), cutoff)

    def has_expired(self, spec: Spec) -> bool | None:
        """Whether all of the hour, day, month or year that it names lies before the cutoff. None if it names none."""
        found: dict[str, str] = {}
        for part in self.parts:
            match = next(filter(None, (re.fullmatch(shape, spec[part.column] or "") for shape in part.shapes)), None)
            if match is None:
                return None
            found |= {unit: digits for unit, digits in match.groupdict().items() if digits}
        start = tuple(int(found[unit]) for unit in UNITS[: len(found)])
        try:
            datetime(*(*start, 1, 1)[: max(len(start), 3)])  # type: ignore[arg-type]
        except ValueError:
            return None
        return start < self.cutoff.timetuple()[: len(start)]


def _date_column(table: Table, specs: Sequence[Spec]) -> str:
    columns = table.partition_columns
    # Eight digits may as well be an id, so they are taken for a date only when date_from says so.
    found = [column.name for column in columns if column.type.startswith(("date", "timestamp"))] or [
        column.name for column in columns if any(re.fullmatch(ISO, spec[column.name] or "") for spec in specs)
    ]
    if len(found) != 1:
        cause = f"{' and '.join(found)} each hold dates" if found else "no partition column holds dates like 2024-01-31"
        raise InvalidArgument(table.name, cause, "Give date_from, such as dt, dt=yyyyMMdd or year/month/day.")
    return found[0]
