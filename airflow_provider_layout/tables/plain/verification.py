"""Checks files that have lain in the work directory, before they enter the table."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from airflow_provider_layout.commit.checksums import recorded_checksums
from airflow_provider_layout.commit.journal import Change
from airflow_provider_layout.model.compaction import TARGET_FILE_SIZE
from airflow_provider_layout.model.journal import Swap
from airflow_provider_layout.model.plan import Notes, Plan
from airflow_provider_layout.model.reports import Note, plural
from airflow_provider_layout.model.rewriting import FileGroup, Footer, Input
from airflow_provider_layout.model.table import File, Partition
from airflow_provider_layout.planning import compaction, files, formats
from airflow_provider_layout.tables.plain.table import PlainTransaction

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stored:
    """A file in a backup, or a staged one."""

    directory: str
    file: File
    format: str | None
    """That of its partition, if that has one of its own."""

    @property
    def location(self) -> str:
        return f"{self.directory}/{self.file.name}"


def verified(transaction: PlainTransaction, change: Change, inverses: Iterable[Swap]) -> Iterator[Plan]:
    """Plans of those inverses of a change whose files are sound. The others are refused, each with its damage."""
    checksums = cache(lambda: recorded_checksums(change))
    for batch in compaction.batched(inverses, lambda swap: len(swap.incoming)):
        stored = [
            Stored(str(item.origin), item.file, swap.partition.format)
            for swap in batch
            for item in swap.incoming
            if files.is_visible(item.file.name)
        ]
        damage = Verifier(transaction, checksums()).damage(stored)
        found = [(swap, next((damage[i.origin] for i in swap.incoming if i.origin in damage), None)) for swap in batch]
        refused = tuple(Note(swap.partition.name, reason) for swap, reason in found if reason)
        yield Plan(swaps=tuple(swap for swap, reason in found if not reason), notes=Notes(refused=refused))


class Verifier:
    """A file must have the checksum that it was stored with. One that has none must read to its end."""

    def __init__(self, transaction: PlainTransaction, checksums: Mapping[str, str]) -> None:
        self._transaction = transaction
        self._store = transaction.work.store
        self._checksums = checksums

    def damage(self, stored: Sequence[Stored]) -> dict[str, str]:
        """By directory, what is wrong with one of its files."""
        if stored:
            log.info("Verifying %s", plural(len(stored), "stored file"))
        found, unknown = {}, []
        for item, is_same in zip(stored, self._store.each(self._is_same, stored), strict=True):
            if is_same is None:
                unknown.append(item)
            elif not is_same:
                found[item.directory] = f"{item.location} is damaged: it is not what was stored there"
        return self._unreadable(unknown) | found

    def _is_same(self, item: Stored) -> bool | None:
        if not self._store.has_directories:
            told = self._store.tell_apart(item.directory, {item.file.name: item.file}, [item.file.name])
            return told[item.file.name] == item.file
        then = self._checksums.get(item.location)
        now = then and self._store.checksum(item.location)
        return then == now if then and now and then.partition(":")[0] == now.partition(":")[0] else None

    def _unreadable(self, stored: Iterable[Stored]) -> dict[str, str]:
        by_format = defaultdict(list)
        for item in stored:
            if file_format := self._format_of(item):
                by_format[file_format].append(item)
        found: dict[str, str] = {}
        for file_format, items in by_format.items():
            found |= self._read(items, file_format)
        return found

    def _format_of(self, item: Stored) -> str | None:
        """None for what is no data file in a format that can be checked. A drop's backup may hold anything."""
        name = item.file.name
        if "/" in name or files.is_hidden(name) or not item.file.size:
            return None
        if files.extension(name):
            return formats.format_by_extension([name])
        declared = item.format or self._transaction.target.table.format
        if declared is None:
            declared = files.format_by_magic(self._store.read(item.location, 4)) or "parquet"
        return declared if declared in formats.REWRITABLE else None

    def _read(self, stored: Sequence[Stored], file_format: str) -> dict[str, str]:
        target, found = self._transaction.target, {}
        alike: dict[tuple[str, str], list[Input]] = defaultdict(list)
        footers = target.runner.footers([(item.location, item.file.size) for item in stored], file_format, ())
        for item, footer in zip(stored, footers, strict=True):
            if isinstance(footer, Footer):
                alike[item.directory, footer.kind].append(Input(item.file, footer))
            else:
                found[item.directory] = f"{item.location} is damaged: {footer}"
        groups = [
            FileGroup(
                table=target.table,
                partition=Partition(spec={}, location=directory),
                format=file_format,
                inputs=tuple(inputs),
            )
            for (directory, _), all_alike in alike.items()
            for inputs in compaction.pack(all_alike, TARGET_FILE_SIZE)
            if directory not in found and inputs
        ]
        if groups and (scratch := self._transaction.scratch("verifying")):
            self._store.delete_tree(scratch)
            self._store.make_directory(scratch, like=None)
            for group, reason in zip(groups, target.runner.damage(groups, scratch), strict=True):
                if reason:
                    found[group.partition.location] = f"a file in {group.partition.location} is damaged: {reason}"
            self._store.delete_tree(scratch)
        return found
