"""The moves of one swap. Each step can be repeated.

Every move needs a directory of the work directory that is made before the lease is checked, and that whoever settles or
undoes the swap removes. So a run that was paused past its lease can move nothing when it wakes, except on an object
store, which has no directories.
"""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from airflow_provider_layout.commit import fences
from airflow_provider_layout.commit.lease import Lease
from airflow_provider_layout.commit.workdir import WorkDir
from airflow_provider_layout.commit.writers import Writers
from airflow_provider_layout.model.journal import Rename, Swap
from airflow_provider_layout.model.table import Entry, File, is_within, parent
from airflow_provider_layout.planning import swaps as rules
from airflow_provider_layout.planning.files import files_of, is_visible
from airflow_provider_layout.planning.settling import is_committed_in_place
from airflow_provider_layout.planning.swaps import Condition
from airflow_provider_layout.stores import Store

# A listing reads a directory's names and then looks at each file, so it takes longer in a large directory.
LISTING_SECONDS = 0.1
_LISTING_SECONDS_PER_FILE = 0.00005
_OBJECT_DELETE_SECONDS = 2.0
"""Longer than an object store takes to delete one page of a directory's objects."""


def listing_seconds(swaps: Iterable[Swap]) -> float:
    """Long enough that a listing of any of their directories, begun before now, has ended."""
    sizes = [rules.file_count(swap) for swap in swaps if swap.moves_files and not swap.leftovers]
    return LISTING_SECONDS + max(sizes) * _LISTING_SECONDS_PER_FILE if sizes else 0.0


def wait_out_listings(swaps: Iterable[Swap]) -> None:
    time.sleep(listing_seconds(swaps))


def entries_below(store: Store, directory: str) -> dict[str, Entry]:
    """By their paths there. A missing directory is an empty one."""
    return {location[len(directory) + 1 :]: entry for location, entry in store.walk(directory)}


def files_below(store: Store, directory: str) -> dict[str, File]:
    """Each is named by its path there."""
    return files_of(entries_below(store, directory))


def sync_directories(store: Store, swaps: Iterable[Swap]) -> None:
    store.sync(*(swap.directory for swap in swaps))


def sync_moves_out(store: Store, swaps: Sequence[Swap]) -> None:
    """The backups come first, so that a power cut leaves each old file in one place or the other."""
    store.sync(*(swap.backup for swap in swaps))
    sync_directories(store, swaps)


class Mover:
    """After `fence`, `move_in`, `move_out` and `lift` the caller syncs, since it can do that for many swaps at once."""

    def __init__(self, work: WorkDir, lease: Lease, change_id: str, swap: Swap) -> None:
        self._work = work
        self._store = work.store
        self._lease = lease
        self._change_id = change_id
        self._fenced_at: float | None = None
        self._entrance: Callable[[str, str], None] | None = None
        self.swap = swap
        self.fenced_seconds = 0.0
        self.missed: list[File] = []
        """The old files that were no longer there when `move_out` came for them."""

    def present(self) -> dict[str, File] | None:
        """The directory's listing, or None if it is gone."""
        swap, found = self.swap, self._files(self.swap.directory)
        lent = [item.file.name for item in swap.incoming if item.origin]
        return found and self._store.tell_apart(swap.directory, found, lent)

    def backed_up(self) -> dict[str, File]:
        return self._files(self.swap.backup) or {}

    # Before the decision.

    def make_places(self) -> None:
        """Even an empty backup remembers the owner and mode of a directory that is removed."""
        swap = self.swap
        model = swap.restores_directory or swap.directory
        if swap.incoming or swap.restores_directory:
            self._mirror(swap.staging, model, [item.file.name for item in swap.incoming])
        self._mirror(swap.backup, model, [file.name for file in swap.outgoing])

    def prepare(self) -> None:
        """Gather in the work directory all that will enter. Deleting it there then stops any late move in."""
        swap = self.swap
        self._store.copy_ahead(swap.outgoing, swap.directory, swap.backup)
        if swap.restores_directory:
            self._make_directory(swap.directory, swap.restores_directory)
        if not self._store.has_directories:
            self._keep_spares()
        for origin, names in self._lent().items():
            self._borrow(origin, names)
        self._store.prepare_moves([item.file for item in swap.incoming], swap.staging, swap.directory)

    def fence(self, drafts: Mapping[str, str]) -> None:
        if drafts:
            self._fenced_at = self._fenced_at or time.monotonic()
        fences.put_up(self._store, self.swap.directory, drafts)

    @contextlib.contextmanager
    def entering(self) -> Iterator[None]:
        """Around the last check and `move_in`, so that no old row follows an overwrite that comes between them."""
        try:
            with self._store.entrance(self.swap.directory) as self._entrance:
                yield
        finally:
            self._entrance = None

    def move_in(self) -> None:
        self._move_in([item.file.name for item in self.swap.incoming], self.swap.staging)

    # After it.

    def move_out(self, after_rename: Callable[[], None], *, with_latecomers: bool = False) -> Condition:
        """Move the old files to the backup, check them there, and say how the directory stands."""
        swap, present = self.swap, self._files(self.swap.directory) or {}
        there = [file for file in swap.outgoing if present.get(file.name) == file]
        renames = [item for item in swap.renames if present.get(item.file.name) == item.file]
        self.missed = [file for file in swap.outgoing if present.get(file.name) != file]
        if (there or renames) and self._keep_fenced(present):
            self.missed += self._to_backup(there)
            self.rename(renames, after_rename)
        self._return_strays()
        if with_latecomers and rules.is_fenced(swap, present := self.present() or {}):
            # What is hidden may be a writer's unfinished work. So may what it will delete by name if it rolls back.
            late = (path for path in present if is_visible(path) or path == "_SUCCESS")
            self._to_backup([present[path] for path in late if not is_committed_in_place(path)])
        return rules.examine(swap, self.present())

    def has_missed_a_file(self, *, is_first: bool) -> bool:
        """Whether another writer took an old file, as far as is known. After the first run, some have left already."""
        return bool(self.missed) and (is_first or not {file.name for file in self.missed} <= self.backed_up().keys())

    def return_latecomers(self) -> None:
        """To a directory that a writer has registered again, unless that has been overwritten since."""
        old = {file.name: file for file in self.swap.outgoing}
        late = [path for path, file in self.backed_up().items() if not file.was(old.get(path))]
        if late and rules.is_fenced(self.swap, self.present() or {}):
            for path in late:
                with contextlib.suppress(FileNotFoundError, FileExistsError):  # Dropped, or written once more.
                    self._move_in([path], self.swap.backup)
                    self._store.sync(self.swap.directory)

    def put_back(self) -> Condition:
        """Undo `move_out`, unless the partition has been replaced since."""
        self._wait_out_deletes()
        swap, present = self.swap, self.present()
        condition = rules.examine(swap, present)
        if condition in (Condition.REPLACED, Condition.UNCLEAR) and self.backed_up():
            return condition
        if not self._keep_fenced(present or {}) and swap.removes_directory:
            return condition
        self.rename_back(swap.renames)
        # The copy of a file that never left must not take that file's place once a writer has deleted it.
        with contextlib.suppress(OSError):  # Deletes that are denied may be why the swap is being put back.
            self._discard_copies_of([file for file in swap.outgoing if (present or {}).get(file.name) == file])
        # Once the backup's directory is gone, a paused run can move nothing more out.
        while not self._remove_if_empty(swap.backup):
            if not (waiting := self.backed_up().keys() - (self._files(swap.directory) or {}).keys()):
                break  # Another writer has used these names again, and wins.
            self._move_in(sorted(waiting), swap.backup)
            self._store.sync(swap.directory)
        return Condition.DAMAGED

    def withdraw(self) -> bool:
        """Take the new files away again. Returns whether some are kept, because old files are missing."""
        swap = self.swap
        self._send_home(swap.staging)
        self._store.delete_tree(swap.staging)
        self._store.cancel_moves(swap.staging)
        present = self.present() or {}
        if arrived := [item for item in swap.incoming if rules.has_arrived(item, present)]:
            self._keep_fenced(present)
        if lent := [item.file.name for item in arrived if item.origin]:
            self._mirror_now(swap.returning, swap.directory, lent)
        redundant = all(present.get(file.name) == file for file in swap.outgoing)
        for item in arrived:
            if item.origin:
                with contextlib.suppress(FileNotFoundError):
                    self._move(item.file.name, swap.directory, swap.returning)
            elif redundant:
                self._store.delete(f"{swap.directory}/{item.file.name}")
            else:
                self._set_aside(item.file.name)
        self._send_home(swap.returning)
        self._remove_if_empty(swap.returning)
        self._remove_if_empty(swap.backup)
        self._store.sync(swap.directory)
        return bool(self._store.files(swap.withdrawn))

    def rename(self, renames: Iterable[Rename], after_each: Callable[[], None]) -> None:
        def rename(item: Rename) -> None:
            with contextlib.suppress(FileNotFoundError):
                self._move(item.file.name, self.swap.directory, self.swap.directory, item.to)
                after_each()

        self._store.each(rename, renames)

    def rename_back(self, renames: Iterable[Rename]) -> None:
        for rename in renames:
            try:
                with contextlib.suppress(FileNotFoundError):
                    self._move(rename.to, self.swap.directory, self.swap.directory, rename.file.name)
            except FileExistsError:  # Another writer has replaced the file under its old name, and wins.
                self._set_aside(rename.to)

    def discard_copies(self) -> None:
        """For a swap that was called off before any old file left, whose backup holds copies at most."""
        if not self._store.has_directories:
            self._store.delete_tree(self.swap.backup)

    def discard_missed_copies(self) -> None:
        """Or `put_back` would bring back what another writer has deleted."""
        self._discard_copies_of(self.missed)

    def release_origins(self) -> None:
        """For a swap that is committed, whose lenders an object store has left with their files until now."""
        if not self._store.has_directories:
            self._store.each(
                self._store.delete, [f"{at}/{name}" for at, names in self._lent().items() for name in names]
            )

    def lift(self) -> bool:
        """Returns False if the fence of a swap that an overwrite could miss was gone already."""
        stood = fences.take_down(self._store, self.swap)
        self.fenced_seconds = time.monotonic() - self._fenced_at if self._fenced_at else 0.0
        return stood

    def remove_directory(self) -> None:
        """With the levels above it, as far as they are empty, or a repair would register it."""
        self._remove_if_empty(self.swap.directory)
        above = parent(self.swap.directory)
        while is_within(parent(above), self._work.root) and self._store.remove_if_empty(above):
            above = parent(above)

    def _keep_spares(self) -> None:
        """The run that took these names away may only have been paused, and nothing can stop its late delete."""
        swap = self.swap
        if origin := swap.restores_directory:
            self._store.copy_ahead([*files_below(self._store, origin).values()], origin, swap.spare)
        elif swap.restores_names:
            self._store.copy_ahead([rename.file for rename in swap.renames], swap.directory, swap.spare)

    def _lent(self) -> dict[str, list[str]]:
        by_origin = defaultdict(list)
        for item in self.swap.incoming:
            if item.origin:
                by_origin[item.origin].append(item.file.name)
        return by_origin

    def _borrow(self, origin: str, names: Sequence[str]) -> None:
        if self._store.has_directories:
            self._store.each(lambda name: self._move(name, origin, self.swap.staging), names)
            # If the run that filled this backup was only paused, it cannot now move a restored file out again.
            self._remove_if_empty(origin)
        else:  # A move ends in a delete, which a paused run could send after its recovery had given the file back.
            held = self._files(origin) or {}
            self._store.copy_ahead([held[name] for name in names if name in held], origin, self.swap.staging)

    def _keep_fenced(self, present: dict[str, File]) -> bool:
        """Put the fence up again if someone has deleted it. False if the swap's files have gone with it."""
        if rules.is_fenced(self.swap, present):
            return True
        if not rules.has_own_files(self.swap, present):
            return False
        if self._wait_out_deletes() and not rules.has_own_files(self.swap, self.present() or {}):
            return False
        for names in filter(None, fences.rounds(self.swap)):
            drafts = fences.draft(self._work, self._change_id, {self.swap.number: names}, self.swap.fence_mtime_ns)
            self._lease.check()
            self.fence(drafts[self.swap.number])
            self._store.sync(self.swap.directory)
            wait_out_listings([self.swap])
        return True

    def _wait_out_deletes(self) -> bool:
        """If a job may be replacing the directory, until no more of its files go. Returns whether it waited."""
        if not Writers(self._store, self._work.root).may_replace(self.swap.partition):
            return False
        before, now = None, self._files(self.swap.directory) or {}
        while before is None or before.keys() - now.keys():
            time.sleep(LISTING_SECONDS if self._store.has_directories else _OBJECT_DELETE_SECONDS)
            before, now = now, self._files(self.swap.directory) or {}
        return True

    def _discard_copies_of(self, files: Sequence[File]) -> None:
        if not self._store.has_directories:
            self._store.each(lambda file: self._store.delete(f"{self.swap.backup}/{file.name}"), files)

    def _move_in(self, paths: Sequence[str], source: str) -> None:
        """It never makes the partition's own directory, which an overwrite may just have deleted."""
        directory = self.swap.directory
        for below in _subdirectories(paths):
            self._store.make_directory(directory + below, like=source + below)

        def move(path: str) -> None:
            enter = self._entrance if self._entrance and "/" not in path else self._store.move
            enter(f"{source}/{path}", f"{directory}/{path}")

        self._store.each(move, paths)

    def _to_backup(self, files: Sequence[File]) -> Sequence[File]:
        """Returns those that another writer was first to take."""
        swap = self.swap
        if swap.removes_directory and files:
            self._mirror_now(swap.backup, swap.directory, [file.name for file in files])
        return self._store.move_all(files, swap.directory, swap.backup)

    def _send_home(self, place: str) -> None:
        """Give lent files back from a place where they wait."""
        lent = [item for item in self.swap.incoming if item.origin]
        waiting = (lent and self._files(place)) or {}
        for item in (item for item in lent if item.file.name in waiting):
            self._mirror(str(item.origin), place, [item.file.name])
            with contextlib.suppress(FileNotFoundError):
                self._move(item.file.name, place, str(item.origin))

    def _set_aside(self, name: str) -> None:
        self._work.make(self.swap.withdrawn, self.swap.directory)
        with contextlib.suppress(FileNotFoundError):
            self._move(name, self.swap.directory, self.swap.withdrawn)

    def _return_strays(self) -> None:
        """An overwrite that reuses names can slip its own file under a move. That file goes back."""
        # An object store copies only the object that was listed, so its backup is not worth another listing.
        swap, moved = self.swap, self.backed_up() if self._store.has_directories else {}
        for file in swap.outgoing:
            if file.name in moved and not file.was(moved[file.name]):
                with contextlib.suppress(FileNotFoundError, FileExistsError):  # Dropped or replaced once more.
                    self._move(file.name, swap.backup, swap.directory)
        for rename in swap.renames:
            entry = self._store.stat(f"{swap.directory}/{rename.to}")
            if entry and not rename.file.was(entry.file):
                self._move(rename.to, swap.directory, swap.directory, rename.file.name)

    def _make_directory(self, directory: str, like: str) -> None:
        """A dropped partition's directory, and those above it, as its backup remembers them."""
        if self._store.has_directories and directory != self._store.root and self._store.stat(directory) is None:
            mirrored = is_within(parent(directory), self._work.root)
            self._make_directory(parent(directory), parent(like) if mirrored else self._work.location)
            self._store.make_directory(directory, like if self._store.stat(like) else self._work.location)

    def _mirror(self, place: str, model: str, paths: Collection[str]) -> None:
        """Make a place in the work directory for files that lie at these paths below `model`."""
        for below in ("", *_subdirectories(paths)):
            self._work.make(place + below, model + below)

    def _mirror_now(self, place: str, model: str, paths: Collection[str]) -> None:
        """Once the intent is journalled, a paused run must not use again what its recovery has removed."""
        if self._store.has_directories:
            self._mirror(place, model, paths)
            self._lease.check()

    def _remove_if_empty(self, directory: str) -> bool:
        if self.swap.is_whole:
            paths = [file.name for file in (*self.swap.outgoing, *(item.file for item in self.swap.incoming))]
            own = {directory + below for below in _subdirectories(paths)}
            for location, entry in sorted(self._store.walk(directory), key=lambda found: found[0], reverse=True):
                # A job that has only just started has an empty staging directory, which is hidden.
                is_ours = location in own or is_visible(location[len(directory) + 1 :])
                if entry.is_directory and not entry.is_link and is_ours:
                    self._store.remove_if_empty(location)
        return self._store.remove_if_empty(directory)

    def _files(self, directory: str) -> dict[str, File] | None:
        return files_below(self._store, directory) if self.swap.is_whole else self._store.files(directory)

    def _move(self, name: str, source: str, target: str, new_name: str | None = None) -> None:
        self._store.move(f"{source}/{name}", f"{target}/{new_name or name}")


def _subdirectories(paths: Iterable[str]) -> list[str]:
    """`/a` and `/a/b` of `a/b/file`, parents first."""
    parts = (path.split("/") for path in paths if "/" in path)
    return sorted({"/" + "/".join(names[:depth]) for names in parts for depth in range(1, len(names))})
