"""Spreads the shuffle or split of one group over cores that would be idle.

Each task reads all of the group's files and keeps the rows of its own buckets. So tasks exchange nothing, and can run
on different machines. Reading is about a quarter of the work, which limits how many are worth having.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from itertools import islice

from airflow_provider_layout.model.rewriting import UNDECODABLE, FileGroup, NotRewritten, RewriteResult, Rewritten

BYTES_PER_SHARE = 16 * 2**20
"""Less is not worth a task."""
_MOST_SHARES = 8


def rewrite_in_shares(
    groups: Sequence[FileGroup], cores: int, rewrite: Callable[[list[FileGroup]], Sequence[RewriteResult]]
) -> list[RewriteResult]:
    """One result for each group, however many tasks `rewrite` was given for it."""
    total = sum(group.size for group in groups)
    shares = [_shares(group, round(cores * group.size / max(total, 1))) for group in groups]
    results = iter(rewrite([share for own in shares for share in own]))
    return [_joined(group, list(islice(results, len(own)))) for group, own in zip(groups, shares, strict=True)]


def spark_may_do(group: FileGroup, result: RewriteResult) -> bool:
    """Its shuffle does not have pyarrow's limits. But it ignores a page's checksum, and would pass damage on."""
    if isinstance(result, Rewritten):
        return False
    is_sound = not result.failed and UNDECODABLE not in result.reason
    is_shuffle = (group.ranges > 1 and not group.is_split) or bool(group.distribution and group.distribution.shuffle)
    return result.needs_spark or (is_sound and is_shuffle)


def _shares(group: FileGroup, cores: int) -> list[FileGroup]:
    if not (to := group.distribution):
        return [group]
    buckets = to.spec.num_buckets
    if (count := min(cores, buckets // to.stride, group.size // BYTES_PER_SHARE, _MOST_SHARES)) < 2:
        return [group]
    shares = (range(buckets * index // count, buckets * (index + 1) // count) for index in range(count))
    return [dataclasses.replace(group, distribution=dataclasses.replace(to, share=share)) for share in shares]


def _joined(group: FileGroup, results: Sequence[RewriteResult]) -> RewriteResult:
    if len(results) == 1:
        return results[0]
    if failures := [result for result in results if isinstance(result, NotRewritten)]:
        return max(failures, key=lambda failure: failure.failed)
    outputs = tuple(output for result in results if isinstance(result, Rewritten) for output in result.outputs)
    if (rows := sum(output.rows for output in outputs)) != group.rows:
        reason = f"they have {rows:,} rows, and the old files' footers say {group.rows:,}"
        return NotRewritten(f"the new files failed verification: {reason}")
    return Rewritten(outputs)
