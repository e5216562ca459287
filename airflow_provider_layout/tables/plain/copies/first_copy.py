"""The first run of a repartition, which makes the new table."""

from __future__ import annotations

import dataclasses
import secrets
from collections.abc import Iterable

from airflow_provider_layout.model.copies import COPY_ID, History, Manifest, Shape, Share, Version
from airflow_provider_layout.model.repartitioning import RepartitionReport, RepartitionRequest
from airflow_provider_layout.model.reports import listed
from airflow_provider_layout.model.table import File
from airflow_provider_layout.planning import copies
from airflow_provider_layout.tables.plain.copies import drafts
from airflow_provider_layout.tables.plain.copies.manifests import Manifests, columns_of
from airflow_provider_layout.tables.plain.copies.snapshot import Snapshot
from airflow_provider_layout.tables.plain.table import PlainTransaction


def copy(
    source: PlainTransaction, request: RepartitionRequest, shape: Shape, report: RepartitionReport
) -> RepartitionReport:
    table = source.target.table
    shape = dataclasses.replace(shape, time_zone=source.target.engine.copier.time_zone())
    drafts.require_free(source.target, request.into)
    if table.buckets and not shape.buckets:
        source.warnings.append(f"The new table does not have the source's {table.buckets}.")
    snapshot = Snapshot.when_quiet(source)
    tally = snapshot.tally(shape, snapshot.listings)
    report = with_work(dataclasses.replace(report, way="copy"), snapshot, tally.shares)
    if request.dry_run:
        return report

    copy_id, expected = secrets.token_hex(8), copies.by_partition(tally.shares)
    with drafts.drafted(snapshot, request.into, shape, tally, request.target_file_size, {COPY_ID: copy_id}) as draft:
        manifest = Manifest(
            copy_id=copy_id,
            source_created=table.created,
            columns=columns_of(table),
            shape=shape,
            sources=copies.counted({at: snapshot.digest(at) for at in snapshot.listings}, tally.shares),
            partitions={
                name: History(own=(Version(copies.copy_digest(draft.files(name)), rows),), copied=rows)
                for name, rows in expected.items()
            },
        )
        Manifests(source, request.into).save(manifest)
        new = draft.publish(request.into)
    report = with_files(report, (file for name in expected for file in draft.files(name)))
    return dataclasses.replace(report, location=new.table.location)


def with_work(report: RepartitionReport, snapshot: Snapshot, shares: Iterable[Share]) -> RepartitionReport:
    shares = list(shares)
    read, names = snapshot.files({share.directory for share in shares}), sorted({share.partition for share in shares})
    return dataclasses.replace(
        report,
        partitions_written=len(names),
        written=listed(names),
        rows_written=sum(share.rows for share in shares),
        files_rewritten=len(read),
        bytes_rewritten=sum(file.size for file in read),
    )


def with_files(report: RepartitionReport, files: Iterable[File]) -> RepartitionReport:
    sizes = [file.size for file in files]
    return dataclasses.replace(report, files_written=len(sizes), bytes_written=sum(sizes))
