"""Observes one side of a join as Trino would read it: by each partition's own record, and with its empty files."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from airflow_provider_layout.checks.base import MAX_UNREADABLE, JoinInput
from airflow_provider_layout.engines.context import Context
from airflow_provider_layout.model.copartitioning import PassedFiles
from airflow_provider_layout.model.errors import LayoutError, Refused
from airflow_provider_layout.model.rewriting import Footer, Listing
from airflow_provider_layout.model.table import BucketSpec, Table
from airflow_provider_layout.planning import hive_buckets, passed_files
from airflow_provider_layout.planning.files import is_fence, is_hidden
from airflow_provider_layout.planning.hive_joins import Directory, HiveSide
from airflow_provider_layout.planning.placement import DataFile, KeysRead, ObservedTable
from airflow_provider_layout.tables.plain.table import PlainTable


def observe_side(context: Context, item: JoinInput, verify: str, passed: PassedFiles) -> tuple[HiveSide, PassedFiles]:
    """With the files that have passed, now or before."""
    target = PlainTable(context, item.relation.name)
    table, partitions = target.table, target.partitions(where=item.where)
    if not hive_buckets.is_hashed_by_hive(table) or hive_buckets.obstacle(table):
        cause = "the metastore's own record of it does not have the buckets that Spark shows"
        raise Refused(table.name, cause, "For Spark's verdict, give its settings in join_conf.")
    if table.buckets and (cause := hive_buckets.unhashable_key(table, table.buckets) or ""):
        raise Refused(table.name, cause, f"A key must be {hive_buckets.KEY_TYPES}.")
    if verify == "metadata":
        unlisted = tuple(Directory(partition, (), {}, ()) for partition in partitions)
        return HiveSide(item.keys, ObservedTable(table), unlisted), passed

    listings, notes = target.listings(partitions, with_access=False)
    if notes.failed:
        raise LayoutError(table.name, f"{notes.failed[0].name}: {notes.failed[0].reason}", "Check the permissions.")
    directories = tuple(_directory(table, listing) for listing in listings)
    seen = ObservedTable(table, tuple(file for listing in listings for file in _files(listing)))
    if verify == "rows" and not seen.is_changing:
        seen, passed = _with_rows(target, seen, directories, passed)
    return HiveSide(item.keys, seen, directories), passed


def _files(listing: Listing) -> list[DataFile]:
    return [
        DataFile(f"{listing.partition.location}/{entry.name}", entry.file.size, entry.file.mtime_ns // 10**6)
        for entry in sorted(listing.entries, key=lambda entry: entry.name)
        if not (entry.is_directory or is_hidden(entry.name))
    ]


def _directory(table: Table, listing: Listing) -> Directory:
    partition, found = listing.partition, {file.name: file for file in _files(listing) if not is_fence(file.name)}
    spec = hive_buckets.spec_of(table, partition)
    buckets = hive_buckets.buckets_of(list(found), spec.num_buckets) if spec else {}
    below = (f"{partition.location}/{e.name}" for e in listing.entries if e.is_directory and not is_hidden(e.name))
    return Directory(partition, (*found.values(),), {found[name]: at for name, at in buckets.items()}, tuple(below))


def _with_rows(
    target: PlainTable, seen: ObservedTable, directories: Sequence[Directory], passed: PassedFiles
) -> tuple[ObservedTable, PassedFiles]:
    by_spec: dict[BucketSpec, list[Directory]] = defaultdict(list)
    for directory in directories:
        spec = hive_buckets.spec_of(seen.table, directory.partition)
        if spec and not hive_buckets.why_unreadable(seen.table, directory.partition):
            by_spec[spec].append(directory)
    recalled, total = dict[DataFile, int](), KeysRead({})
    for spec, alike in by_spec.items():
        table = dataclasses.replace(seen.table, buckets=spec)
        expected = {file: bucket for at in alike for file, bucket in at.buckets.items()}
        # A position changes with the files beside it, so a file that has passed by one may not pass again.
        named = {file for file, bucket in expected.items() if hive_buckets.bucket_in_name(file.name) == bucket}
        known = passed_files.recall(passed, table, named)
        unclear = _with_unclear_keys(target, spec, [file for file in expected if file not in known])
        due = [file for file in expected if file not in known and file not in unclear]
        keys = target.engine.observer.read_keys(table, due, expected)
        keys = dataclasses.replace(keys, unreadable=(*keys.unreadable, *islice(unclear.values(), MAX_UNREADABLE)))
        part = ObservedTable(table, tuple(file for at in alike for file in at.files), known, keys)
        if part.has_new_passes:
            passes = {file: rows for file, rows in part.passed.items() if file in named}
            passed = passed_files.remember(passed, table, part.files, passes)
        recalled |= known
        total = KeysRead({**total.rows, **keys.rows}, total.strays + keys.strays, total.unreadable + keys.unreadable)
    return dataclasses.replace(seen, recalled=recalled, keys=total), passed


def _with_unclear_keys(target: PlainTable, spec: BucketSpec, files: Sequence[DataFile]) -> dict[DataFile, str]:
    """Keys are read here by name, which says nothing of an ORC file in which Trino finds others."""
    filled = [file for file in files if file.size and target.table.format == "orc"]
    footers = target.runner.footers([(file.location, file.size) for file in filled], "orc", ()) if filled else []
    reasons = {
        file: hive_buckets.why_not_found_alike(target.table, spec.bucket_by, footer.columns)
        for file, footer in zip(filled, footers, strict=True)
        if isinstance(footer, Footer) and footer.rows
    }
    return {file: f"{file.location}: {reason}" for file, reason in reasons.items() if reason}
