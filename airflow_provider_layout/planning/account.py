"""The account of a compaction. It keeps a few numbers for each partition, and nothing for each file."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from airflow_provider_layout.model.compaction import CompactedPartition, CompactReport, CompactRequest, rewrites
from airflow_provider_layout.model.plan import Notes, Plan
from airflow_provider_layout.model.reports import Note, format_size, format_time, listed, plural
from airflow_provider_layout.model.requests import no_match
from airflow_provider_layout.model.rewriting import FileGroup
from airflow_provider_layout.model.sizes import Sizes


@dataclass(frozen=True)
class Merge:
    """Files of one partition that have become others, or would."""

    partition: str
    removed: Sizes
    added: Sizes
    rows: int
    paths: tuple[tuple[str | None, int], ...]
    """Each reason for needing Spark, with its number of files."""
    swap: int = 0
    """The number of the swap that is to commit it."""

    @staticmethod
    def of(groups: Sequence[FileGroup], new_sizes: Iterable[int], swap: int = 0) -> Merge:
        paths = Counter[str | None]()
        for group in groups:
            paths[group.needs_spark] += len(group.inputs)
        return Merge(
            groups[0].partition.name,
            Sizes.of(file.size for group in groups for file in group.files),
            Sizes.of(new_sizes),
            sum(group.rows for group in groups),
            tuple(paths.items()),
            swap,
        )


@dataclass(frozen=True, kw_only=True)
class Account:
    """Partitions go by their names."""

    seen: Mapping[str, Sizes] = field(default_factory=dict)
    settling: Mapping[str, float] = field(default_factory=dict)
    """Until when files wait for their writers to be done with them."""
    put_off: Mapping[str, int] = field(default_factory=dict)
    """The bytes that a budget left for later."""
    merges: tuple[Merge, ...] = ()
    notes: Notes = field(default_factory=Notes)

    @staticmethod
    def total(parts: Sequence[Account]) -> Account:
        put_off = Counter[str]()
        for part in parts:
            put_off.update(part.put_off)
        return Account(
            seen={name: sizes for part in parts for name, sizes in part.seen.items()},
            settling={name: until for part in parts for name, until in part.settling.items()},
            put_off=put_off,
            merges=tuple(merge for part in parts for merge in part.merges),
            notes=Notes.total(part.notes for part in parts),
        )


@dataclass(frozen=True, kw_only=True)
class CompactionPlan(Plan):
    account: Account = field(default_factory=Account)
    """What was seen, and put off, in making it."""


def estimated(plan: CompactionPlan) -> Account:
    def new_sizes(group: FileGroup) -> list[int]:
        return [sum(item.footer.data_bytes for item in group.inputs) // group.ranges] * group.ranges

    by_partition = _by_directory(plan.groups).values()
    merges = (Merge.of(groups, (size for group in groups for size in new_sizes(group))) for groups in by_partition)
    return dataclasses.replace(plan.account, merges=tuple(merges))


def committed(rewritten: Account, swaps: Container[int], notes: Iterable[Notes]) -> Account:
    """With only the merges of these swaps."""
    merges = tuple(merge for merge in rewritten.merges if merge.swap in swaps)
    return dataclasses.replace(rewritten, merges=merges, notes=Notes.total([rewritten.notes, *notes]))


def report(table: str, request: CompactRequest, account: Account, fenced_seconds: float) -> CompactReport:
    notes, merges = account.notes, defaultdict(list)
    for merge in account.merges:
        merges[merge.partition].append(merge)
    before, rewritten = sum(account.seen.values(), Sizes()), sum((m.removed for m in account.merges), Sizes())
    after = sum((merge.added for merge in account.merges), before) - rewritten
    in_scope = len({*account.seen, *(note.name for note in (*notes.skipped, *notes.failed))})

    warnings = (
        [no_match(request.partitions, request.where)] if not in_scope and (request.partitions or request.where) else []
    )
    if account.settling:
        count, last = plural(len(account.settling), "partition"), format_time(max(account.settling.values()))
        warnings.append(f"Files in {count} wait to settle, the last until {last}. settle_time sets that wait.")
    if request.max_bytes and not merges and (most := max(account.put_off.values(), default=0)) > request.max_bytes:
        warnings.append(
            f"Nothing was rewritten within the max_bytes of {format_size(request.max_bytes)}, and a partition has"
            f" {format_size(most)} to rewrite. A file is rewritten whole, so raise max_bytes if this repeats."
        )
    return CompactReport(
        table=table,
        warnings=tuple(warnings),
        partitions_in_scope=in_scope,
        partitions_compacted=len(merges),
        partitions_skipped=len(notes.skipped),
        partitions_failed=len(notes.failed),
        partitions_remaining=len(account.put_off),
        files_left_alone=notes.files_left_alone,
        bytes_remaining=sum(account.put_off.values()),
        files_before=before.files,
        files_after=after.files,
        bytes_before=before.bytes,
        bytes_after=after.bytes,
        histogram_before=before.histogram,
        histogram_after=after.histogram,
        bytes_rewritten=rewritten.bytes,
        rows_rewritten=sum(merge.rows for merge in account.merges),
        fenced_seconds=fenced_seconds,
        rewrites=rewrites(path for merge in account.merges for path in merge.paths),
        compacted=listed(_compacted(account.seen[name], own) for name, own in sorted(merges.items())),
        skipped=listed(notes.skipped),
        failed=listed(notes.failed),
        remaining=listed(Note(name, f"{format_size(size)} still to rewrite") for name, size in account.put_off.items()),
        left_alone=notes.left_alone,
    )


def _by_directory(groups: Iterable[FileGroup]) -> dict[str, list[FileGroup]]:
    found = defaultdict(list)
    for group in groups:
        found[group.partition.location].append(group)
    return found


def _compacted(seen: Sizes, merges: Sequence[Merge]) -> CompactedPartition:
    after = seen.files + sum(merge.added.files - merge.removed.files for merge in merges)
    return CompactedPartition(merges[0].partition, seen.files, after, sum(merge.removed.bytes for merge in merges))
