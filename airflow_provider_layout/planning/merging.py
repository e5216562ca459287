"""Which files are worth rewriting together, so that under steady appends each byte is rewritten only a few times.

A file joins a merge if the others outweigh it, or if it costs little for each file that the merge removes. Both only
become more true as files are added. So what is worth it among some files is worth it among more, and names and sizes
rule out a partition before any footer is read.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from airflow_provider_layout.model.compaction import CompactRequest
from airflow_provider_layout.model.ordering import RowOrder
from airflow_provider_layout.model.sizes import MB
from airflow_provider_layout.model.table import File
from airflow_provider_layout.planning import files
from airflow_provider_layout.planning.splitting import is_too_large


class _Terms(NamedTuple):
    growth: float
    """How many times a file's size the merge must be."""
    free_bytes: int
    """Or else how much of it may be rewritten for each file that is removed."""

    def are_met(self, size: int, total: int, count: int) -> bool:
        return total >= self.growth * size or size <= self.free_bytes * (count - 1)


# For a byte's first rewrite and its last, which cannot repeat. Spark reckons opening a file at 4 MB of reading.
_ONCE = _Terms(1.5, 4 * MB)
# A byte then reaches a thousand times its append's size in five rewrites. Some kilobytes cost less than a commit.
_AGAIN = _Terms(4, 32 * 1024)


class _Unit(NamedTuple):
    """Files that are rewritten all together, or not at all."""

    size: int
    is_rewritten: bool
    names: tuple[str, ...]


def is_small(file: File, request: CompactRequest) -> bool:
    """The parts of a split are not, or merging could undo it."""
    if file.size >= request.target_file_size / 2:
        return False
    return not (made_for := files.split_for(file.name)) or made_for.target < request.target_file_size


def worth_merging(found: Sequence[File], request: CompactRequest) -> set[str]:
    """The names of those small files that are to be merged."""
    small = [file for file in found if is_small(file, request)]
    if len(small) < (request.min_input_files or 2):
        return set()
    if request.min_input_files:
        return {file.name for file in small}
    units = [_Unit(file.size, files.is_rewritten(file.name), (file.name,)) for file in small]
    chosen = _worthwhile(units, final_size=request.target_file_size / 2)
    return {unit.names[0] for unit in chosen} if len(chosen) > 1 else set()


def worth_ordering(found: Sequence[File], order: RowOrder, request: CompactRequest) -> set[str]:
    """The names of the files that are to be put in order together. What one change has ordered counts as one file."""
    by_change: dict[str | None, list[File]] = defaultdict(list)
    tag = files.cluster_tag(order)
    for file in found:
        by_change[files.clustering_change(file.name, tag)].append(file)
    unordered = by_change.pop(None, [])
    if request.min_input_files:
        is_due = not by_change or len(by_change) + len(unordered) >= request.min_input_files
        return {file.name for file in found} if is_due or any(is_too_large(f, request) for f in found) else set()
    if not unordered:
        return set()
    runs = [_Unit(sum(f.size for f in run), True, tuple(f.name for f in run)) for run in by_change.values()]
    # Those with no order are rewritten anyway.
    chosen = _worthwhile(runs, math.inf, sum(file.size for file in unordered), len(unordered))
    return {file.name for file in unordered} | {name for run in chosen for name in run.names}


def _worthwhile(units: Sequence[_Unit], final_size: float, other_bytes: int = 0, others: int = 0) -> list[_Unit]:
    """The most that are each worth it. A merge of `final_size` is not merged again."""
    fresh, rewritten = (sorted(unit for unit in units if unit.is_rewritten is wanted) for wanted in (False, True))
    total = other_bytes + sum(unit.size for unit in units)
    while True:
        count = others + len(fresh) + len(rewritten)
        if rewritten and not (_ONCE if total >= final_size else _AGAIN).are_met(rewritten[-1].size, total, count):
            total -= rewritten.pop().size
        elif fresh and not _ONCE.are_met(fresh[-1].size, total, count):
            total -= fresh.pop().size
        else:
            return fresh + rewritten
