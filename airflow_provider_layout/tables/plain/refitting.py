"""Rewrites new files that missed their size once more, before anyone sees them, so that the next run has no work.

Sizes are planned from the old files. Rows of very unequal length, a new order or a new codec can make those far off.
"""

from __future__ import annotations

import dataclasses
import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from airflow_provider_layout.commit.target import Target
from airflow_provider_layout.model.reports import plural
from airflow_provider_layout.model.rewriting import FileGroup, Fit, Footer, Input, Output, Rewritten
from airflow_provider_layout.model.table import File
from airflow_provider_layout.planning import compaction, files, splitting

log = logging.getLogger(__name__)

_ROUNDS = 4
"""Each cuts a file at least in two. What is still too large then has rows that no split would help."""

Done = tuple[FileGroup, Rewritten]


@dataclass
class _Lot:
    """Old files, and the new ones that hold their rows, in order and named by their paths in the scratch directory."""

    group: FileGroup
    fit: Fit
    result: Rewritten
    names: list[str]
    has_failed: bool = False
    """Whether its last round did, so that its sizes are not the best to be had."""

    def misfits(self, written: dict[str, File]) -> list[list[File]]:
        """Each file that is too large, alone, and the sets of small files that may merge."""
        found, fit = [written[name] for name in self.names], self.fit
        runs = itertools.groupby(found, lambda file: fit.merges and file.size < fit.target / 2)
        small = [list(run) for is_small, run in runs if is_small]
        if not self.group.tag:  # Or else only neighbours may, to keep the rows in order.
            small = [[file for run in small for file in run]]
        return [[file] for file in found if file.size > fit.limit] + [run for run in small if len(run) > 1]

    def replace(self, old: FileGroup, new: Sequence[str]) -> None:
        place, gone = self.names.index(old.files[0].name), {file.name for file in old.files}
        self.names = [*self.names[:place], *new, *(name for name in self.names[place:] if name not in gone)]
        if old.is_split:  # The next run must not merge its parts again.
            self.group, self.fit = dataclasses.replace(self.group, tag=old.tag), old.fit or self.fit


def refitted(target: Target, done: Sequence[Done], scratch: str) -> list[Done]:
    """The same old files, with new ones that fit. Each step is verified, and one that fails leaves what it had."""
    if not (lots := _lots(done, scratch)):
        return list(done)
    written = _written(target, scratch)
    for _ in range(_ROUNDS):
        wanted = ((lot, group) for lot in lots for group in _groups(target, lot, written, scratch))
        # A better size is no reason to hand verified work over to Spark.
        if not (work := [(lot, group) for lot, group in wanted if not (group.is_local and group.needs_jvm)]):
            break
        log.info("Rewriting %s that missed their size", plural(sum(len(g.inputs) for _, g in work), "new file"))
        groups = [group for _, group in work]
        for lot, _ in work:
            lot.has_failed = False
        for (lot, group), result in zip(work, target.runner.rewrite(groups, scratch), strict=True):
            if isinstance(result, Rewritten):
                lot.replace(group, _names(result, scratch))
            else:
                lot.has_failed |= result.failed
                log.warning("New files of %s keep their sizes: %s", group.partition.name, result.reason)
        written = _written(target, scratch)
    return [(group, result) for group, result in done if not group.fit] + [_done(lot, written, scratch) for lot in lots]


def _lots(done: Sequence[Done], scratch: str) -> list[_Lot]:
    """Merges of files that are alike make one lot, since their new files may merge in turn."""
    lots: dict[object, _Lot] = {}
    for index, (group, result) in enumerate(done):
        if not (fit := group.fit):
            continue
        # In a table with a log, several partitions can share a directory.
        key = (group.partition.location, *group.partition.spec.items(), fit) if group.may_merge_again else index
        if lot := lots.get(key):
            lot.group = dataclasses.replace(lot.group, inputs=lot.group.inputs + group.inputs)
            lot.names += _names(result, scratch)
        else:
            lots[key] = _Lot(group, fit, result, _names(result, scratch))
    return list(lots.values())


def _groups(target: Target, lot: _Lot, written: dict[str, File], scratch: str) -> Iterator[FileGroup]:
    if not (misfits := lot.misfits(written)):
        return
    old, wanted = lot.group, [file for run in misfits for file in run]
    sizes = [(f"{scratch}/{file.name}", file.size) for file in wanted]
    footers = dict(zip(wanted, target.runner.footers(sizes, old.format, old.compared_columns), strict=True))
    like = dataclasses.replace(
        old, partition=dataclasses.replace(old.partition, location=scratch), ranges=1, is_split=False
    )
    for run in misfits:
        inputs = [Input(file, footer) for file in run if isinstance(footer := footers[file], Footer)]
        if len(inputs) < len(run) or len({item.footer.kind for item in inputs}) > 1:
            continue
        if len(inputs) > 1:
            bins = compaction.pack(inputs, lot.fit.target)
            yield from (dataclasses.replace(like, inputs=tuple(bin_)) for bin_ in bins if len(bin_) > 1)
        elif not splitting.why_not_split(inputs[0], lot.fit.limit):
            yield splitting.split(like, inputs[0], lot.fit)


def _done(lot: _Lot, written: dict[str, File], scratch: str) -> Done:
    group = lot.group
    if lot.has_failed:  # The next run tries again.
        group = dataclasses.replace(group, tag=splitting.order_tag(group, lot.fit))
    elif any(written[name].size > lot.fit.limit for name in lot.names):
        group = dataclasses.replace(group, tag=splitting.tag(group, lot.fit))
    outputs = tuple(Output(f"{scratch}/{name}", group.bucket) for name in lot.names)
    return group, dataclasses.replace(lot.result, outputs=outputs)


def _names(result: Rewritten, scratch: str) -> list[str]:
    return [output.location.removeprefix(f"{scratch}/") for output in result.outputs]


def _written(target: Target, scratch: str) -> dict[str, File]:
    return files.files_of({at.removeprefix(f"{scratch}/"): entry for at, entry in target.store.walk(scratch)})
