"""The entries of `_delta_log`, letter for letter. delta-rs shows an action only after it has cast its values."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.stores import Store

Action = dict[str, Any]

_COMMIT = re.compile(r"([0-9]{20})\.json")
_CHECKPOINT = re.compile(r"([0-9]{20})\.checkpoint(?:\.[0-9]{10}\.([0-9]{10}))?\.parquet")
ADD_FIELDS = ("path", "partitionValues", "size", "modificationTime", "stats", "tags")
_READ_AT_ONCE = 64


@dataclass(frozen=True)
class Commit:
    version: int
    time: float
    actions: dict[str, list[Action]]
    """By their kind."""

    def of(self, *kinds: str) -> list[Action]:
        return [action for kind in kinds for action in self.actions.get(kind, ())]

    @property
    def info(self) -> Action:
        return next(iter(self.of("commitInfo")), {})

    @property
    def changes_definition(self) -> bool:
        return bool(self.actions.keys() - {"commitInfo", "add", "remove", "cdc", "txn"})


class Log:
    """It is listed once, so it knows the versions that there were when it was made."""

    def __init__(self, store: Store, table: str) -> None:
        self._store = store
        self.location = f"{table}/_delta_log"
        self.entries = {entry.name: entry for entry in store.scan_if_there(self.location)}
        self._times = {int(m[1]): e.modified for name, e in self.entries.items() if (m := _COMMIT.fullmatch(name))}

    def commits(self, version: int) -> Iterator[Commit]:
        """From this version back, for as long as there is no gap."""
        oldest = version + 1
        while oldest - 1 in self._times:
            oldest -= 1
        return self._read(range(version, oldest - 1, -1))

    def adds(self, version: int) -> dict[str, Action] | None:
        """By path, the action that added each file of a version. None if the log no longer reaches back so far."""
        start, parts = self._checkpoint(version)
        if any(number not in self._times for number in range(start + 1, version + 1)):
            return None
        live = {add["path"]: add for name in parts for add in self._checkpointed(name)}
        for commit in self._read(range(start + 1, version + 1)):
            for remove in commit.of("remove"):
                live.pop(remove["path"], None)
            live |= {add["path"]: add for add in commit.of("add")}
        return live

    def append(self, version: int, actions: Sequence[Action]) -> Commit | None:
        """Commit by creating the version's entry. If another writer has done that first, it returns theirs."""
        content = "".join(json.dumps(action, separators=(",", ":")) + "\n" for action in actions).encode()
        try:
            self._store.create(self._path(version), content)
        except FileExistsError:
            # A request that was repeated after a lost reply finds its own entry.
            if (found := self._store.read(self._path(version))) != content:
                return self._parsed(version, found)
        self._store.sync(self._path(version), self.location)
        return None

    def _path(self, version: int) -> str:
        return f"{self.location}/{version:020d}.json"

    def _read(self, versions: range) -> Iterator[Commit]:
        for start in range(0, len(versions), _READ_AT_ONCE):
            some = versions[start : start + _READ_AT_ONCE]
            yield from map(self._parsed, some, self._store.each(self._store.read, map(self._path, some)))

    def _parsed(self, version: int, content: bytes) -> Commit:
        actions: dict[str, list[Action]] = defaultdict(list)
        try:
            for line in filter(bytes.strip, content.splitlines()):
                for kind, action in json.loads(line).items():
                    if action is not None:
                        actions[kind].append(action)
        except (ValueError, AttributeError) as error:
            raise OSError(f"{self._path(version)} is damaged: {describe(error)}") from error
        if not actions:  # Some writers create an entry before they fill it.
            raise OSError(f"{self._path(version)} is empty")
        stated = next((info.get("timestamp") for info in actions.get("commitInfo", ())), None)
        return Commit(version, stated / 1000 if isinstance(stated, int) else self._times.get(version, 0), dict(actions))

    def _checkpoint(self, version: int) -> tuple[int, list[str]]:
        """The newest that has all of its parts and is not of a later version. -1 if there is none."""
        parts: dict[tuple[int, int], list[str]] = defaultdict(list)
        for name, entry in self.entries.items():
            if (match := _CHECKPOINT.fullmatch(name)) and int(match[1]) <= version and entry.file.size:
                parts[int(match[1]), int(match[2] or 1)].append(name)
        return max(((at, names) for (at, count), names in parts.items() if len(names) == count), default=(-1, []))

    def _checkpointed(self, name: str) -> Iterator[Action]:
        try:
            file = pq.ParquetFile(pa.BufferReader(self._store.read(f"{self.location}/{name}")))
            for batch in file.iter_batches(columns=[f"add.{field}" for field in ADD_FIELDS], use_threads=False):
                for add in batch["add"].drop_null().to_pylist() if batch.num_columns else ():
                    yield add | {key: dict(add[key] or ()) for key in ("partitionValues", "tags") if key in add}
        except pa.ArrowException as error:
            raise OSError(f"{self.location}/{name} is damaged: {describe(error)}") from error
