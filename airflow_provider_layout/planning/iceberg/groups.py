"""How much of an Iceberg table is rewritten by one job, and committed in one snapshot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from airflow_provider_layout.model.iceberg import ContentFile, Group
from airflow_provider_layout.model.sizes import GB

# A conflict or a failure loses at most this much work. It is Iceberg's own limit for a group.
MAX_BYTES = 100 * GB
MAX_GROUPS = 200


def batches(groups: Sequence[Group]) -> Iterator[list[Group]]:
    batch: list[Group] = []
    size = 0
    for group in groups:
        size += group.size
        if batch and (size > MAX_BYTES or len(batch) == MAX_GROUPS):
            yield batch
            batch, size = [], group.size
        batch.append(group)
    if batch:
        yield batch


def within_limit(files: Sequence[ContentFile]) -> Iterator[tuple[ContentFile, ...]]:
    start = size = 0
    for index, file in enumerate(files):
        size += file.size
        if size > MAX_BYTES and index > start:
            yield tuple(files[start:index])
            start, size = index, file.size
    yield tuple(files[start:])
