"""Which snapshots may go. Iceberg decides that itself, and these are its rules, so that a dry run can tell."""

from __future__ import annotations

from collections.abc import Collection
from itertools import pairwise, product

from airflow_provider_layout.model.iceberg import MAIN, Metadata, Snapshot

_MAX_SNAPSHOT_AGE = ("history.expire.max-snapshot-age-ms", 5 * 86_400_000)
_MIN_SNAPSHOTS = ("history.expire.min-snapshots-to-keep", 1)
_MAX_REF_AGE = ("history.expire.max-ref-age-ms", 2**63)
_STREAMS = ("flink.job-id", "spark.sql.streaming.queryId", "kafka.connect.commit-id")


def own_retention(metadata: Metadata) -> float:
    main = metadata.refs.get(MAIN)
    return max(_number(metadata, _MAX_SNAPSHOT_AGE) / 1000, (main and main.max_snapshot_age) or 0)


def cutoff(metadata: Metadata, keep_seconds: float, now: float) -> float:
    """The time before which snapshots may go.

    Iceberg counts a snapshot's age from when it was made. What an undo or a running query needs is the snapshot that
    was current until lately, which in a quiet table is much older than that.
    """
    since = now - max(keep_seconds, own_retention(metadata))
    needed = {snapshot for (_, snapshot), (until, _) in pairwise(metadata.log) if until >= since}
    for snapshot in metadata.ancestors(metadata.current.id if metadata.current else None):
        needed.add(snapshot.id)
        if snapshot.time < since:
            break
    return min([since, *(metadata.snapshots[found].time for found in needed if found in metadata.snapshots)])


def due(metadata: Metadata, older_than: float, now: float) -> set[int]:
    """What `expire_snapshots` removes. The retention of a branch or a tag goes before `older_than`."""
    kept, reachable = set[int](), set[int]()
    for name, ref in metadata.refs.items():
        max_age = _number(metadata, _MAX_REF_AGE) / 1000 if ref.max_age is None else ref.max_age
        line = list(metadata.ancestors(ref.snapshot))[: None if ref.is_branch else 1]
        if not line or (name != MAIN and now - line[0].time > max_age):
            continue
        reachable.update(snapshot.id for snapshot in line)
        since = older_than if ref.max_snapshot_age is None else now - ref.max_snapshot_age
        count = max(ref.min_snapshots or _number(metadata, _MIN_SNAPSHOTS), 1)
        for index, snapshot in enumerate(line):
            if index >= count and snapshot.time < since:
                break
            kept.add(snapshot.id)
    young = {snapshot.id for snapshot in metadata.snapshots.values() if snapshot.time >= older_than}
    return metadata.snapshots.keys() - kept - (young - reachable)


def needed_by_writer(metadata: Metadata, snapshots: Collection[int]) -> str | None:
    """Why another job may still need one of these, although Iceberg would expire it."""
    lines = [list(metadata.ancestors(ref.snapshot)) for ref in metadata.refs.values() if ref.is_branch]
    published = {str(found.id) for line in lines for found in line} | {str(found) for _, found in metadata.log}
    published.update(found.summary.get("source-snapshot-id", "") for found in metadata.snapshots.values())
    for found in metadata.snapshots.values():
        if found.id in snapshots and "wap.id" in found.summary and str(found.id) not in published:
            return f"snapshot {found.id} is a staged write that has not been published"
    for line, key in product(lines, _STREAMS):
        if (last := next((found.id for found in line if key in found.summary), None)) in snapshots:
            return f"snapshot {last} is a stream's last, without which the stream may write those rows again"
    return None


def last_holders(metadata: Metadata, snapshots: Collection[int]) -> list[Snapshot]:
    """Those of the snapshots that may have a data file which no child of theirs has."""
    appended_to = {found.parent for found in metadata.snapshots.values() if found.summary.get("operation") == "append"}
    return [metadata.snapshots[found] for found in snapshots if found not in appended_to]


def bytes_held(metadata: Metadata, snapshots: Collection[int]) -> int:
    """About how much only these hold, by the summaries: what their children removed, and what was rolled back."""
    lines = (metadata.ancestors(ref.snapshot) for ref in metadata.refs.values())
    live = {snapshot.id: snapshot for line in lines for snapshot in line}
    removed = [found.summary.get("removed-files-size") for found in live.values() if found.parent in snapshots]
    added = [metadata.snapshots[found].summary.get("added-files-size") for found in snapshots if found not in live]
    return sum(int(size) for size in (*removed, *added) if size and size.isdigit())


def _number(metadata: Metadata, setting: tuple[str, int]) -> int:
    return int(metadata.properties.get(*setting))
