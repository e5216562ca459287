"""The files that a work directory keeps for later releases: JSON, with a format version."""

from __future__ import annotations

import json
from typing import TypeVar

from airflow_provider_layout.commit.workdir import WorkDir
from airflow_provider_layout.model.codec import decode, encode
from airflow_provider_layout.model.errors import Damaged, Refused
from airflow_provider_layout.model.journal import FORMAT, format_of

T = TypeVar("T")


def create(work: WorkDir, location: str, record: object) -> None:
    work.store.create(location, json.dumps({"format": format_of(record), "record": encode(record)}).encode())


def read(work: WorkDir, location: str, kind: type[T]) -> T:
    try:
        stored = json.loads(work.store.read(location))
        if stored["format"] > FORMAT:
            cause = f"{location} has format {stored['format']}, which is newer than this release"
            raise Refused(work.table.name, cause, "Upgrade airflow-provider-layout.")
        return decode(kind, dict(stored["record"]))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        remedy = "Nothing was changed. Put back a sound copy of the file, or see the runbook for a damaged journal."
        raise Damaged(work.table.name, f"the record {location} is damaged ({error})", remedy) from error
