"""Between rewriting and committing: which partitions may be touched, and new files named and ready to move in."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from airflow_provider_layout.engine.commit.workspace import Workspace
from airflow_provider_layout.engine.commit.writers import Writers
from airflow_provider_layout.engine.rewrite.rewriter import Rewriter
from airflow_provider_layout.model.compaction import Rewrite
from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.model.journal import Incoming, Outcome, State, Swap
from airflow_provider_layout.model.reports import Note
from airflow_provider_layout.model.rewriting import FileGroup, Footer, Listing, NotRewritten, Rewritten
from airflow_provider_layout.model.table import Entry, Partition
from airflow_provider_layout.planning import files
from airflow_provider_layout.planning.formats import REWRITABLE


@dataclass
class Setbacks:
    """What a run could not do. Partitions are kept by name, each with its first reason."""

    skipped: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    left_alone: list[Note] = field(default_factory=list)

    def add(self, partition: str, outcome: Outcome) -> None:
        (self.skipped if outcome.state is State.SKIPPED else self.failed).setdefault(partition, outcome.reason)


class Stager:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._store = workspace.target.store
        self._writers = Writers(self._store, workspace.work.root)
        self.rewriter = Rewriter(workspace.target)
        self.setbacks = Setbacks()

    def list_partitions(self, partitions: Sequence[Partition]) -> list[Listing]:
        def listing(partition: Partition) -> Listing | None:
            if not self._store.holds(partition.location):
                self.setbacks.skipped[partition.name] = f"{partition.location} is not on the table's file system"
                return None
            try:
                return Listing(partition, self._store.list_if_there(partition.location))
            except OSError as error:
                self.setbacks.failed[partition.name] = f"it cannot be listed: {describe(error)}"
                return None

        return [found for found in self._store.each(listing, partitions) if found]

    def may_touch(self, listing: Listing) -> bool:
        """Whether files can be swapped in a partition now. If not, the reason is noted."""
        partition, work = listing.partition, self._workspace.work
        if partition.format not in (None, *REWRITABLE):
            reason = f"its format is {partition.format}"
        elif fence := next((entry.name for entry in listing.entries if files.is_fence(entry.name)), None):
            reason = f"another run has fenced it; {partition.location}/{fence} says how to recover it"
        elif staging := self._writers.writing_to(partition.location, listing.entries):
            reason = f"it is being written ({staging})"
        elif obstacle := work.obstacle(partition.location):
            reason = f"its files cannot be moved to {work.location}: {obstacle}"
        else:
            return True
        self.setbacks.skipped[partition.name] = reason
        return False

    def read_footers(
        self, wanted: Sequence[tuple[Listing, Sequence[Entry]]], sort_by: Sequence[str]
    ) -> list[dict[str, Footer]]:
        """For each partition, the footers of those of its files that can be read. The rest are left alone."""
        found: list[dict[str, Footer]] = [{} for _ in wanted]
        by_format: dict[str, list[tuple[int, str, Entry]]] = defaultdict(list)
        for index, (listing, entries) in enumerate(wanted):
            file_format = listing.partition.format or str(self._workspace.target.table.format)
            by_format[file_format] += [(index, f"{listing.partition.location}/{e.name}", e) for e in entries]
        for file_format, items in by_format.items():
            footers = self.rewriter.footers([(at, entry.file.size) for _, at, entry in items], file_format, sort_by)
            for (index, location, entry), footer in zip(items, footers, strict=True):
                if isinstance(footer, Footer):
                    found[index][entry.name] = footer
                else:
                    self.setbacks.left_alone.append(Note(location, footer))
        return found

    def stage(self, groups: Sequence[FileGroup], tag: str = "") -> list[tuple[Swap, list[FileGroup]]]:
        """Rewrite and verify. Each partition that has new files gets one swap, given here with its groups."""
        workspace = self._workspace
        scratch = f"{workspace.work.staging(workspace.change.id)}/scratch"
        workspace.lease.check()
        workspace.work.make(scratch)
        done: dict[str, list[tuple[FileGroup, Rewritten]]] = defaultdict(list)
        for group, result in zip(groups, self.rewriter.rewrite(groups, scratch), strict=True):
            if isinstance(result, Rewritten):
                done[group.partition.location].append((group, result))
            else:
                self._note(group, result)
        staged = []
        for rewritten in done.values():
            try:
                staged.append((self._gather(rewritten, tag), [group for group, _ in rewritten]))
            except OSError as error:
                for group, _ in rewritten:
                    self._note(group, NotRewritten(describe(error)))
        self._store.delete_tree(scratch)
        return staged

    def _gather(self, rewritten: Sequence[tuple[FileGroup, Rewritten]], tag: str) -> Swap:
        """Give one partition's new files their names, access and times."""
        workspace, partition = self._workspace, rewritten[0][0].partition
        number, staging = workspace.next_swap(partition.location)
        workspace.work.make(staging, partition.location)
        names: list[str] = []
        for group, result in rewritten:
            for output in result.outputs:
                stem = f"part-{workspace.change.id}-{number}-{len(names)}{tag}"
                names.append(files.output_name(stem, output.bucket, group.codec, group.newest.name))
                like = f"{partition.location}/{group.newest.name}"
                # With the newest input's time, `min_age` and incremental readers do not take old rows for new.
                self._store.copy_access(output.location, like, group.newest.mtime_ns)
                self._store.move(output.location, f"{staging}/{names[-1]}")
        staged = {entry.name: entry.file for entry in self._store.list(staging)}
        return workspace.plan_swap(
            number,
            Listing(partition, tuple(self._store.list(partition.location))),
            incoming=[Incoming(staged[name]) for name in names],
            outgoing=[file for group, _ in rewritten for file in group.files],
        )

    def _note(self, group: FileGroup, result: NotRewritten) -> None:
        present = self._store.files(group.partition.location) or {}
        if any(present.get(file.name) != file for file in group.files):
            self.setbacks.skipped.setdefault(group.partition.name, "it was overwritten or dropped meanwhile")
        elif result.failed:
            self.setbacks.failed.setdefault(group.partition.name, result.reason)
        else:
            self.setbacks.left_alone += [Note(location, result.reason) for location in group.locations]


def rewrites(groups: Sequence[FileGroup]) -> tuple[Rewrite, ...]:
    """Which path took how many files, and why."""
    counts: Counter[str | None] = Counter()
    for group in groups:
        counts[group.needs_spark] += len(group.inputs)
    return tuple(
        Rewrite("spark" if reason else "pyarrow", reason or "it reproduces these files", count)
        for reason, count in counts.most_common()
    )
