"""Which files merge, in which order, and in which batches."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from airflow_provider_layout.model.compaction import CompactRequest
from airflow_provider_layout.model.reports import Note
from airflow_provider_layout.model.rewriting import FileGroup, Footer, Input, Listing
from airflow_provider_layout.model.table import ARCHIVES, ENCODED, Entry, File, Partition, Table
from airflow_provider_layout.planning import files
from airflow_provider_layout.planning.formats import COMPACTABLE, obstacle_to_compaction

T = TypeVar("T")

# These bound what is planned and rewritten together, and so held in memory.
MAX_BATCH_FILES = 10_000
MAX_BATCH_PARTITIONS = 2500
_LISTED_AT_ONCE = 32


@dataclass(frozen=True)
class Need:
    """What a partition's listing shows of its work."""

    partition: Partition
    entries: int
    small_files: int
    small_bytes: int
    listed: tuple[Listing, list[Entry]] | None
    """The listing and its candidates, for as many partitions as make one batch. The others are listed again."""


def few_at_a_time(partitions: Sequence[Partition]) -> Iterator[Sequence[Partition]]:
    """Enough to list in parallel, and few enough to hold their listings."""
    return (partitions[start : start + _LISTED_AT_ONCE] for start in range(0, len(partitions), _LISTED_AT_ONCE))


def rounds(needs: Sequence[Need]) -> list[list[Need]]:
    """The partitions that are planned together, those with the most files to a byte first."""
    ranked = sorted(needs, key=lambda need: need.small_bytes / max(need.small_files - 1, 1))
    return list(batched(ranked, lambda need: need.entries))


def candidates(table: Table, listing: Listing, request: CompactRequest) -> tuple[list[Entry], list[Note]]:
    """The files whose footers are worth reading, and the entries that are left alone, with the reason."""
    by_bucket: dict[int | None, list[Entry]] = defaultdict(list)
    left_alone = []
    for entry in listing.entries:
        if files.is_hidden(entry.name) or files.is_fence(entry.name):
            continue
        if reason := oddity(entry) or _misnamed(table, entry):
            left_alone.append(Note(f"{listing.partition.location}/{entry.name}", reason))
        elif request.cluster_by or _is_small(entry.file, request):
            by_bucket[_bucket(table, entry)].append(entry)
    names = (entry.name for entries in by_bucket.values() for entry in entries)
    if request.cluster_by and files.clustered_together(names, request.cluster_by):
        return [], left_alone
    enough = 1 if request.cluster_by else 2
    return [entry for entries in by_bucket.values() if len(entries) >= enough for entry in entries], left_alone


def oddity(entry: Entry) -> str | None:
    """Why a visible entry is not a file to rewrite, as far as the listing shows."""
    if entry.is_directory:
        return "a subdirectory, which Spark does not read as part of the partition"
    if entry.is_link:
        return "a symbolic link"
    if entry.access in ARCHIVES:
        return "an archived object"
    if entry.access == ENCODED:
        return "an object with a Content-Encoding, which engines do not read alike"
    return "an empty file" if entry.file.size == 0 else None


def group_files(
    table: Table, listing: Listing, footers: Mapping[str, Footer], request: CompactRequest
) -> list[FileGroup]:
    """Plan one partition. `footers` holds its readable candidates, by name."""
    groups = []
    for bucket, inputs in alike(table, listing, footers):
        # Files from before a column was added hold null in it. If that goes for all, they have no order to be put in.
        has_keys = bool(request.cluster_by) and lacking(request.cluster_by, inputs[0].footer) != request.cluster_by
        group = FileGroup(
            table=table,
            partition=listing.partition,
            format=listing.partition.format or str(table.format),
            inputs=tuple(inputs),
            bucket=bucket,
            sort_by=table.buckets.sort_by if table.buckets else (),
        )
        if not (request.cluster_by and has_keys):
            bins = pack([item for item in inputs if _is_small(item.file, request)], request.target_file_size)
            groups += [dataclasses.replace(group, inputs=tuple(bin_)) for bin_ in bins if len(bin_) > 1]
        elif not files.clustered_together((item.file.name for item in inputs), request.cluster_by):
            ranges = math.ceil(sum(item.footer.data_bytes for item in inputs) / request.target_file_size)
            groups.append(dataclasses.replace(group, sort_by=request.cluster_by, ranges=max(ranges, 1)))
    return groups


def likely_groups(table: Table, listing: Listing, request: CompactRequest) -> list[FileGroup]:
    """The plan for one partition if all of its files are of one kind, which takes no footer."""
    if (
        obstacle_to_compaction(table)
        or listing.partition.hive_buckets
        or listing.partition.format not in (None, *COMPACTABLE)
    ):
        return []
    small, _ = candidates(table, listing, request)
    footers = {entry.name: Footer(kind="", rows=0, data_bytes=entry.file.size) for entry in small}
    return group_files(table, listing, footers, request) if footers else []


def lacking(columns: Sequence[str] | None, footer: Footer) -> tuple[str, ...]:
    """Those of the columns that a file does not have. Spark matches names whatever their case."""
    present = {name.lower() for name in footer.columns}
    return tuple(name for name in columns or () if name.lower() not in present)


def without_partner(
    table: Table, listing: Listing, footers: Mapping[str, Footer], request: CompactRequest
) -> list[Note]:
    """The small files that share their partition and bucket with others, and can merge with none of them."""
    by_bucket: dict[int | None, list[list[Input]]] = defaultdict(list)
    for bucket, inputs in alike(table, listing, footers):
        if small := [item for item in inputs if _is_small(item.file, request)]:
            by_bucket[bucket].append(small)
    notes = []
    for sets in (sets for sets in by_bucket.values() if len(sets) > 1):
        first, second, *_ = sorted(sets, key=len, reverse=True)
        for alone in (inputs for inputs in sets if len(inputs) == 1):
            item, other = alone[0], (second if alone is first else first)[0]
            reason = f"no small file beside it is of its kind; {other.file.name} differs in {_difference(item, other)}"
            notes.append(Note(f"{listing.partition.location}/{item.file.name}", reason))
    return notes


def _difference(one: Input, other: Input) -> str:
    if one.footer.columns != other.footer.columns:
        return "its columns"
    if one.footer.kind != other.footer.kind:
        return "its header, footer or line ends" if one.footer.dialect else "its types, calendar or footer keys"
    return "its extension" if files.ending(one.file.name) != files.ending(other.file.name) else "its access"


def alike(table: Table, listing: Listing, footers: Mapping[str, Footer]) -> list[tuple[int | None, list[Input]]]:
    """The sets of files that may share an output, oldest first, each with its bucket.

    Extension and access count as well as the footer: merging across them would show rows to a glob,
    or to a user, that did not see them before.
    """
    sets: dict[tuple[int | None, str, str, str], list[Input]] = defaultdict(list)
    for entry in sorted(listing.entries, key=lambda entry: (entry.file.mtime_ns, entry.name)):
        if footer := footers.get(entry.name):
            key = (_bucket(table, entry), footer.kind, files.ending(entry.name), entry.access)
            sets[key].append(Input(entry.file, footer))
    return [(key[0], inputs) for key, inputs in sets.items()]


def spend(groups: Sequence[FileGroup], max_bytes: int | None) -> tuple[list[FileGroup], list[FileGroup]]:
    """The groups that the budget buys, most files removed per byte first, and the rest."""
    chosen, rest = [], []
    left = math.inf if max_bytes is None else max_bytes
    for group in sorted(groups, key=_files_removed_per_byte, reverse=True):
        if group.size <= left:
            chosen.append(group)
            left -= group.size
        else:
            rest.append(group)
    if rest and not chosen and rest[0].ranges == 1:
        # A budget below every group's size must still make progress, night after night.
        by_size = sorted(rest[0].inputs, key=lambda item: item.file.size)
        fitting = 0
        while by_size[fitting].file.size <= left:
            left -= by_size[fitting].file.size
            fitting += 1
        if fitting > 1:
            chosen.append(dataclasses.replace(rest[0], inputs=tuple(by_size[:fitting])))
            rest[0] = dataclasses.replace(rest[0], inputs=tuple(by_size[fitting:]))
    return chosen, rest


def batches(groups: Sequence[FileGroup], max_bytes: int) -> Iterator[list[FileGroup]]:
    """Cut the work into batches. A partition takes the place of its first group, so that it is fenced seldom."""
    by_partition: dict[str, list[FileGroup]] = defaultdict(list)
    for group in groups:
        by_partition[group.partition.location].append(group)
    batch: list[FileGroup] = []
    size = count = partitions = 0
    for partition_groups in by_partition.values():
        partitions += 1
        for group in partition_groups:
            size, count = size + group.size, count + len(group.inputs)
            if batch and (size > max_bytes or count > MAX_BATCH_FILES or partitions > MAX_BATCH_PARTITIONS):
                yield batch
                batch, size, count, partitions = [], group.size, len(group.inputs), 1
            batch.append(group)
    if batch:
        yield batch


def batched(
    swaps: Iterable[T], file_count: Callable[[T], int], limit: int | None = None, max_files: int | None = None
) -> Iterator[list[T]]:
    """Cut items of one partition each into batches."""
    batch: list[T] = []
    count = 0
    for swap in swaps:
        count += file_count(swap)
        if batch and (count > (max_files or MAX_BATCH_FILES) or len(batch) == (limit or MAX_BATCH_PARTITIONS)):
            yield batch
            batch, count = [], file_count(swap)
        batch.append(swap)
    if batch:
        yield batch


def _is_small(file: File, request: CompactRequest) -> bool:
    return file.size < request.target_file_size / 2


def _bucket(table: Table, entry: Entry) -> int | None:
    return files.bucket_id(entry.name) if table.buckets else None


def _misnamed(table: Table, entry: Entry) -> str | None:
    bucket = _bucket(table, entry)
    if table.buckets and (bucket is None or bucket >= table.buckets.num_buckets):
        return f"its name has no bucket id below {table.buckets.num_buckets}; rebucket mends that"
    return None


def pack(inputs: Sequence[Input], target: int) -> list[list[Input]]:
    """Fill each output in turn. Neighbours in time stay together, and only the last output can be small."""
    bins: list[list[Input]] = [[]]
    size = 0
    for item in inputs:
        size += item.footer.data_bytes
        if size > target:
            bins.append([])
            size = item.footer.data_bytes
        bins[-1].append(item)
    return bins


def _files_removed_per_byte(group: FileGroup) -> float:
    return (len(group.inputs) - group.ranges) / group.size
