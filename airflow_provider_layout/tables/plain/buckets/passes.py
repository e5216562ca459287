"""What is kept of each pass over a table, on the driver's disk, and the report that the passes add up to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from airflow_provider_layout.model.compaction import rewrites
from airflow_provider_layout.model.journal import Swap
from airflow_provider_layout.model.plan import Notes
from airflow_provider_layout.model.rebucketing import RebucketReport, StagedGroup, Transition
from airflow_provider_layout.model.reports import Note, listed
from airflow_provider_layout.model.table import File
from airflow_provider_layout.planning.rebucketing import Method, method
from airflow_provider_layout.tables.plain.buckets.preparation import RebucketPlan
from airflow_provider_layout.tables.plain.spool import Spool


@dataclass(frozen=True)
class Pass:
    swaps: Spool[Swap]
    staged: Spool[StagedGroup]
    unstaged: Sequence[tuple[str | None, int, int]]
    """Of each group that is only planned: its reason for needing Spark, its files and its bytes."""
    problems: Sequence[Note]
    misplaced: tuple[str, ...]
    bytes_staged_earlier: int

    @staticmethod
    def of(unlisted: Notes, plans: Iterable[RebucketPlan]) -> Pass:
        swaps, staged, unstaged, notes = Spool[Swap](), Spool[StagedGroup](), [], [unlisted]
        misplaced, earlier = tuple[str, ...](), 0
        for plan in plans:
            for swap in plan.swaps:
                swaps.add(swap.directory, [swap])
            for found in plan.partitions:
                staged.add(found.directory, found.staged)
            unstaged += [(group.needs_spark, len(group.inputs), group.size) for group in plan.groups]
            notes.append(plan.notes)
            misplaced, earlier = listed((*misplaced, *plan.misplaced)), earlier + plan.bytes_staged_earlier
        said = Notes.total(notes)
        return Pass(swaps, staged, unstaged, (*said.skipped, *said.failed, *said.left_alone), misplaced, earlier)


def report(table: str, transition: Transition, passes: Sequence[Pass], fenced_seconds: float) -> RebucketReport:
    assert transition.after
    paths, renamed, files_written, bytes_written = Counter[str | None](), 0, 0, 0
    planned = bytes_rewritten = sum(size for found in passes for *_, size in found.unstaged)
    for reason, count, _ in (group for found in passes for group in found.unstaged):
        paths[reason] += count
    for directory in dict.fromkeys(directory for found in passes for directory in found.swaps.directories):
        # A swap that was called off is prepared again by the next pass, and counts once.
        names: set[File] = {r.file for found in passes for swap in found.swaps.get(directory) for r in swap.renames}
        renamed += len(names)
        for group in {group for found in passes for group in found.staged.get(directory)}:
            paths[group.needs_spark] += len(group.inputs)
            bytes_rewritten += sum(file.size for file in group.inputs)
            files_written += len(group.outputs)
            bytes_written += sum(file.size for file in group.outputs)

    has_work = paths or transition.irregular or any(found.swaps.directories for found in passes)
    chosen = method(transition.before, transition.after)
    return RebucketReport(
        table=table,
        way=(Method.NONE if chosen is Method.MEND and not has_work else chosen).value,
        before=transition.before,
        after=transition.after,
        files_renamed=renamed,
        files_rewritten=paths.total(),
        files_written=files_written,
        bytes_rewritten=bytes_rewritten,
        bytes_written=bytes_written,
        bytes_staged_earlier=passes[0].bytes_staged_earlier if passes else 0,
        space_needed=planned + bytes_written,
        fenced_seconds=fenced_seconds,
        rewrites=rewrites(paths.items()),
        misplaced=passes[0].misplaced if passes else (),
    )
