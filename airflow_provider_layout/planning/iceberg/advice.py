"""What only an Iceberg table can need."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from airflow_provider_layout.model.findings import Finding, Severity
from airflow_provider_layout.model.iceberg import DATA, ContentFile, Metadata, PartitionField
from airflow_provider_layout.model.reports import format_size, plural
from airflow_provider_layout.planning.iceberg.buckets import outside
from airflow_provider_layout.planning.placement import Command


def advise(name: str, metadata: Metadata, files: Sequence[ContentFile], command: Command) -> Iterator[Finding]:
    if metadata.bucket_field:
        yield from earlier_spec(name, metadata, metadata.bucket_field, files, command)
    if deletes := [file for file in files if file.content != DATA]:
        yield Finding(
            severity=Severity.NOTE,
            kind="delete_files",
            table=name,
            cause=f"it has {plural(len(deletes), 'delete file')}, which queries read beside its data files",
            remedy="A compaction applies them only to the files that it rewrites. Iceberg's rewrite_data_files, with"
            " delete-file-threshold and remove-dangling-deletes, clears the rest.",
        )


def earlier_spec(
    name: str, metadata: Metadata, field: PartitionField, files: Sequence[ContentFile], command: Command
) -> Iterator[Finding]:
    if strays := outside(metadata, field, files):
        size = sum(file.size for file in strays)
        yield Finding(
            severity=Severity.SLOW,
            kind="earlier_spec",
            table=name,
            cause=f"{name} has {plural(len(strays), 'file')} from before its {field.num_buckets} buckets by"
            f" {field.source.name}, and a join that reads one shuffles",
            remedy=f"Rewrite them, which is {format_size(size)}.",
            command=command("rebucket", name),
            bytes_to_rewrite=size,
        )
