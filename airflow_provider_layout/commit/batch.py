"""The commit of one batch of swaps.

The concurrency contract, for each partition:

1. Journal the intent. Unless a job may be replacing the directory, put up the fence, so that whoever lists it fails.
2. Wait out listings under way. Check that no old file has changed and that nobody is writing.
3. Move the new files in, and check again. The old files are still there to show that nobody overwrote the
   partition first, and an overwrite from now on removes the new files along with them.
4. Register or unregister the partition.
5. Journal the decision. Without one, recovery goes on if the catalog shows step 4, and else withdraws the new files.
6. Move the old files to the backup, and check them there. If that fails, put them back and take back step 4.
7. Journal the result, wait out listings again, and lift the fence.

A swap leaves out the steps that it has no use for. So a reader finds a partition whole, fenced or absent, and old rows
never enter one that was overwritten. Steps 5 to 7 are the same for the run itself and for whoever recovers it.

A batch does not sleep. It yields the seconds of each wait, so that the `Pipeline` can go on with another meanwhile.
"""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from airflow_provider_layout.commit import fences, late
from airflow_provider_layout.commit.catalog_edits import CatalogEdits
from airflow_provider_layout.commit.journal import DISTURBED, DROPPING, UNWATCHED, Change
from airflow_provider_layout.commit.lease import Lease
from airflow_provider_layout.commit.leftovers import mover_for
from airflow_provider_layout.commit.mover import (
    Mover,
    files_below,
    listing_seconds,
    sync_directories,
    sync_moves_out,
)
from airflow_provider_layout.commit.preconditions import FILES_CHANGED, changed_contents, objection
from airflow_provider_layout.commit.target import Target
from airflow_provider_layout.commit.writers import Writers
from airflow_provider_layout.model.errors import LayoutError, describe
from airflow_provider_layout.model.journal import Intent, Mark, Numbers, Outcome, Outcomes, State, Swap
from airflow_provider_layout.planning import swaps as rules
from airflow_provider_layout.planning.overwrites import is_exposed
from airflow_provider_layout.planning.swaps import CLAIMED, OVERWRITTEN, Condition

log = logging.getLogger(__name__)
T = TypeVar("T")

_UNDECIDED = "the run ended before the swap was decided, so nothing has changed"


class Batch:
    def __init__(self, target: Target, change: Change, lease: Lease, number: int, swaps: Sequence[Swap]) -> None:
        self._target = target
        self._change = change
        self._lease = lease
        self._number = number
        self._swaps = swaps
        self._store = change.work.store
        self._edits = CatalogEdits(target)
        self._movers = {s.number: mover_for(change.work, lease, change.id, s) for s in swaps if s.moves_files}
        self._called_off: dict[int, Outcome] = {}
        self._recovering = False
        self.has_moved = False
        """Whether it is past the waits that come before its moves."""
        self.outcomes: tuple[Outcome, ...] = ()
        """One for each swap, once the batch has ended."""

    @property
    def fenced_seconds(self) -> float:
        """The longest time for which any one of its fences stood."""
        return max((mover.fenced_seconds for mover in self._movers.values()), default=0.0)

    def prepare(self, writers: Callable[[], Writers]) -> None:
        """All that can be done with no fence up."""
        self._lease.check()
        self._move(lambda mover: mover.make_places())
        self._change.write(f"{self._number}.intent", Intent(tuple(self._swaps)))
        self._give_way([swap for swap in self._going() if swap.restores_directory], writers())
        self._move(lambda mover: mover.prepare())

    def commit(self, writers: Callable[[], Writers]) -> Iterator[float]:
        self._fence(0, writers())
        yield listing_seconds(self._going())
        if any(swap.glob_fences for swap in self._going()):
            self._fence(1, writers())
            yield listing_seconds(self._going())
        self.has_moved = True
        self._step(self._going(), partial(self._enter, writers=writers()))
        self._for_all([swap for swap in self._going() if swap.incoming], self._sync)
        self._edit_catalog()
        yield from self._settle(Outcomes(tuple(self._called_off[number] for number in sorted(self._called_off))))

    def recover(self) -> tuple[Outcome, ...]:
        self._recovering = True
        if any(swap.renames for swap in self._swaps):
            self._change.write(f"{self._number}.overtaken", Mark())
        edited: set[int] = set()
        if not self._change.has(f"{self._number}.decision"):
            edited = self._edits.shows_edit(self._swaps)
            late.watch_next_drop(self._change, self._number, self._swaps, edited)
        going = [
            swap
            for swap in self._swaps
            if swap.number in edited
            and (not swap.incoming or rules.is_in_place(swap, self._movers[swap.number].present()))
        ]
        try:  # Bringing back all that a partition had takes the metastore two calls.
            self._edits.register([swap for swap in going if swap.registers])
        except self._target.engine.errors as error:  # No fence may stay up for the sake of the second.
            log.warning("Restored partitions may lack their time of creation: %s", describe(error))
        for seconds in self._settle(self._all_off_but(going)):
            time.sleep(seconds)
        return self.outcomes

    def _settle(self, proposal: Outcomes) -> Iterator[float]:
        decision = self._change.write(f"{self._number}.decision", proposal)
        may_be_done = self._recovering or decision is not proposal
        result = self._change.find(f"{self._number}.result", Outcomes) if may_be_done else None
        result = result or (yield from self._carry_out(decision))
        yield from self._lift(self._swaps)
        self._remove_directories(result)
        for outcome in result.outcomes:
            if outcome.is_committed and outcome.swap in self._movers:
                self._movers[outcome.swap].release_origins()
        self._change.write(f"{self._number}.lifted", Mark())
        self.outcomes = result.outcomes

    def _each(self, call: Callable[[Swap], T], swaps: Iterable[Swap]) -> tuple[T, ...]:
        """Side by side where the store's calls are slow. The catalog's clients are for one thread."""
        if any(swap.changes_rows for swap in self._swaps):
            return tuple(map(call, swaps))
        return self._store.each(call, swaps)

    # Before the decision.

    def _going(self) -> list[Swap]:
        return [swap for swap in self._swaps if swap.number not in self._called_off]

    def _moving(self) -> list[Swap]:
        return [swap for swap in self._going() if swap.moves_files]

    def _move(self, step: Callable[[Mover], None]) -> None:
        self._step(self._moving(), lambda swap: step(self._movers[swap.number]))

    def _give_way(self, swaps: Sequence[Swap], writers: Writers) -> None:
        self._step(swaps, lambda swap: writers.may_replace(swap.partition))

    def _fence(self, turn: int, writers: Writers) -> None:
        # With no wait between drafting them and putting them up, no other batch's lift deletes the drafts.
        drafts: dict[int, dict[str, str]] = {}
        work, change_id = self._change.work, self._change.id
        names = {swap.number: fences.rounds(swap)[turn] for swap in self._moving()}
        mtime_ns = min(filter(None, (swap.fence_mtime_ns for swap in self._moving())), default=None)
        self._for_all(self._moving(), lambda _: drafts.update(fences.draft(work, change_id, names, mtime_ns)))
        self._give_way([swap for swap in self._moving() if names[swap.number]], writers)
        self._move(lambda mover: mover.fence(drafts[mover.swap.number]))
        self._for_all(self._moving(), self._sync)

    def _step(self, swaps: Sequence[Swap], step: Callable[[Swap], str | None]) -> None:
        """Take one step for each swap. An objection or an error calls off that swap alone."""

        def take(swap: Swap) -> None:
            try:
                if reason := step(swap):
                    self._called_off[swap.number] = Outcome(swap.number, State.SKIPPED, reason)
            except OSError as error:
                self._called_off[swap.number] = self._after_error(swap, error)

        if swaps:
            self._lease.check()
        self._each(take, swaps)

    def _for_all(self, swaps: Sequence[Swap], step: Callable[[Sequence[Swap]], None]) -> None:
        """Take one step for all of the swaps together. An error calls them all off."""
        try:
            if swaps:
                step(swaps)
        except OSError as error:
            self._called_off |= {swap.number: self._after_error(swap, error) for swap in swaps}

    def _sync(self, swaps: Sequence[Swap]) -> None:
        sync_directories(self._store, swaps)

    def _after_error(self, swap: Swap, error: OSError) -> Outcome:
        if swap.moves_files and isinstance(error, (FileNotFoundError, FileExistsError)):
            present = self._movers[swap.number].present()
            if swap.restores_directory and rules.has_strangers(swap, present or {}):
                return Outcome(swap.number, State.SKIPPED, rules.WRITTEN)
            if present is None or any(present.get(file.name) != file for file in rules.old_files(swap)):
                return Outcome(swap.number, State.SKIPPED, OVERWRITTEN)
        return Outcome(swap.number, State.FAILED, describe(error))

    def _enter(self, swap: Swap, writers: Writers) -> str | None:
        if not (swap.incoming and (mover := self._movers.get(swap.number))):
            return objection(self._target, swap, writers)
        with mover.entering():
            if reason := objection(self._target, swap, writers):
                return reason
            mover.move_in()
        return rules.objection(swap, mover.present(), moved_in=True)

    def _edit_catalog(self) -> None:
        if not (editing := [swap for swap in self._going() if swap.edits_catalog]):
            return
        if dropping := tuple(swap.number for swap in editing if swap.unregisters):
            self._change.write(f"{self._number}.{DROPPING}", Numbers(dropping))
        self._lease.check()
        self._edits.register(made := [swap for swap in editing if swap.registers])
        self._stop_if_late(made, made)
        for swap in (swap for swap in editing if swap.unregisters):
            self._edits.unregister(swap)
            made.append(swap)
            self._stop_if_late(made, [swap])

    def _stop_if_late(self, made: Sequence[Swap], last: Sequence[Swap]) -> None:
        """The catalog knows no lease, so the last edits may have come after recovery had called their swaps off."""
        if last and not self._lease.is_ours():
            decision = self._change.write(f"{self._number}.decision", self._all_off_but(made))
            called_off = {outcome.swap for outcome in decision.outcomes}
            late.take_back_edits(self._edits, self._change, [swap for swap in last if swap.number in called_off])
            self._change.write(f"{self._number}.{UNWATCHED}", Mark())
            self._lease.check()

    def _all_off_but(self, going: Iterable[Swap]) -> Outcomes:
        numbers = {swap.number for swap in self._swaps} - {swap.number for swap in going}
        return Outcomes(tuple(Outcome(number, State.FAILED, _UNDECIDED) for number in sorted(numbers)))

    # After it.

    def _carry_out(self, decision: Outcomes) -> Generator[float, None, Outcomes]:
        called_off = {outcome.swap: outcome for outcome in decision.outcomes}
        outcomes = {s.number: called_off.get(s.number, Outcome(s.number, State.COMMITTED)) for s in self._swaps}
        stuck: dict[int, OSError] = {}

        def settle_each(swaps: Iterable[Swap], step: Callable[[Swap], Outcome]) -> None:
            def settle(swap: Swap) -> None:
                self._lease.check()
                try:
                    outcomes[swap.number] = step(swap)
                except OSError as error:
                    stuck[swap.number] = error

            self._each(settle, swaps)

        def committed(swaps: Iterable[Swap]) -> list[Swap]:
            return [swap for swap in swaps if swap.number not in stuck and outcomes[swap.number].is_committed]

        def removed() -> list[Swap]:
            return committed(swap for swap in self._swaps if swap.removes_directory)

        going = [swap for swap in self._swaps if swap.number not in called_off]
        withdrawn = (swap for swap in self._swaps if swap.moves_files and swap.number in called_off)
        settle_each(withdrawn, lambda swap: self._call_off(swap, called_off[swap.number]))
        settle_each((s for s in going if s.unregisters and s.contents and not s.moves_files), self._confirm_drop)
        in_use = self._edits.in_use(removed())
        leaving = [swap for swap in going if swap.moves_files and not swap.restores_directory]
        settle_each(leaving, lambda swap: self._finish(swap, swap.number in in_use))
        try:
            sync_moves_out(self._store, leaving)
        except OSError:
            settle_each(committed(leaving), lambda swap: self._sync_alone(swap, outcomes[swap.number]))
        # A writer registers its partition after it has written the files, so it may show only now.
        in_use = self._edits.in_use(removed())
        settle_each(removed(), lambda swap: self._conclude_removal(swap, swap.number in in_use))

        self._edits.take_back([swap for swap in going if not outcomes[swap.number].is_committed])
        if stuck:
            yield from self._lift([swap for swap in self._swaps if swap.number not in stuck])
            name, first = next((s.partition.name, stuck[s.number]) for s in self._swaps if s.number in stuck)
            cause = f"the swap of {name} could neither finish nor be undone, and stays fenced: {describe(first)}"
            raise LayoutError(self._target.table.name, cause, "No row is lost. Mend the cause and run recover.")
        return self._change.write(f"{self._number}.result", Outcomes(tuple(outcomes.values())))

    def _call_off(self, swap: Swap, outcome: Outcome) -> Outcome:
        self._movers[swap.number].discard_copies()
        return self._withdraw(swap, outcome)

    def _finish(self, swap: Swap, is_in_use: bool) -> Outcome:
        mover = self._movers[swap.number]
        if self._recovering and (reversal := self._change.find(f"{swap.number}.reversal", Outcome)):
            return self._reverse(swap, reversal)
        is_streamed = swap.fence_mtime_ns is not None  # A stream that has listed a late file would fail without it.
        try:
            condition = mover.move_out(
                lambda: late.take_back_renames(self._change, self._lease, self._number, mover),
                with_latecomers=swap.removes_directory and not (is_in_use or is_streamed) and swap.contents is None,
            )
            if is_exposed(swap) and mover.has_missed_a_file(is_first=not self._recovering):
                self._note_disturbed(swap)
            if condition is Condition.DAMAGED and swap.removes_directory:
                raise OSError(f"a file in {swap.directory} did not move to {swap.backup}")
            # To recovery, a file that a writer deleted looks like one that was deleted from the backup, whose
            # rows only the new files hold. A run that has had the lease all along knows that it moved none before.
            if condition is Condition.COMPLETE and mover.missed and swap.incoming and not self._recovering:
                self._lease.check()
                mover.discard_missed_copies()
            elif condition is not Condition.DAMAGED:
                return self._outcome(swap, condition, swap.backup)
            reversal = Outcome(swap.number, State.SKIPPED, "a file of the swap was removed or changed meanwhile")
        except OSError as error:
            reversal = Outcome(swap.number, State.FAILED, describe(error))
        return self._reverse(swap, reversal)

    def _sync_alone(self, swap: Swap, outcome: Outcome) -> Outcome:
        try:
            sync_moves_out(self._store, [swap])
        except OSError as error:
            return self._reverse(swap, Outcome(swap.number, State.FAILED, describe(error)))
        return outcome

    def _confirm_drop(self, swap: Swap) -> Outcome:
        """A writer that came just before the edit found its partition registered, and will not add it again."""
        reason = changed_contents(self._target, swap)
        return Outcome(swap.number, State.SKIPPED, reason) if reason else Outcome(swap.number, State.COMMITTED)

    def _conclude_removal(self, swap: Swap, is_in_use: bool) -> Outcome:
        mover, reason = self._movers[swap.number], None
        if is_in_use and swap.unregisters:
            mover.return_latecomers()
        elif is_in_use:
            reason = CLAIMED
        elif swap.contents is not None and rules.has_strangers(swap, mover.present() or {}):
            reason = FILES_CHANGED
        if reason and not (outcome := self._reverse(swap, Outcome(swap.number, State.SKIPPED, reason))).is_committed:
            return outcome
        if rules.examine(swap, mover.present()) is Condition.REPLACED:
            return Outcome(swap.number, State.SKIPPED, OVERWRITTEN)
        return Outcome(swap.number, State.COMMITTED, outgoing=rules.removed_files(swap, mover.backed_up()))

    def _reverse(self, swap: Swap, reason: Outcome) -> Outcome:
        reason = self._change.write(f"{swap.number}.reversal", reason)
        self._lease.check()
        if (condition := self._movers[swap.number].put_back()) is not Condition.DAMAGED:
            return self._outcome(swap, condition, swap.backup)
        return self._withdraw(swap, reason)

    def _withdraw(self, swap: Swap, outcome: Outcome) -> Outcome:
        mover = self._movers[swap.number]
        if mover.withdraw() and rules.examine_remains(swap, mover.present()) is Condition.UNCLEAR:
            return self._outcome(swap, Condition.UNCLEAR, swap.withdrawn)
        return outcome

    def _outcome(self, swap: Swap, condition: Condition, kept_in: str) -> Outcome:
        if condition is Condition.COMPLETE:
            return Outcome(swap.number, State.COMMITTED)
        if condition is Condition.REPLACED or not files_below(self._store, kept_in):
            return Outcome(swap.number, State.SKIPPED, OVERWRITTEN)
        reason = (
            f"{swap.directory} was emptied mid-swap, on purpose or not. Its rows are kept in {kept_in}:"
            " move the files back if they are wanted, or delete them"
        )
        return Outcome(swap.number, State.UNRESOLVED, reason)

    def _lift(self, swaps: Sequence[Swap]) -> Iterator[float]:
        if fenced := [swap for swap in swaps if swap.moves_files]:
            self._store.delete_tree(self._change.work.fence_drafts(self._change.id))  # No fence can go up after this.
            yield listing_seconds(fenced)
            self._each(self._lift_one, fenced)
            self._sync(fenced)

    def _lift_one(self, swap: Swap) -> None:
        if not self._movers[swap.number].lift() and not (self._recovering or swap.number in self._called_off):
            self._note_disturbed(swap)

    def _note_disturbed(self, swap: Swap) -> None:
        """For `overwrites`. A run that has lost its lease finds only what its recovery has done."""
        with contextlib.suppress(OSError):
            if self._lease.is_ours():
                self._change.write(f"{swap.number}.{DISTURBED}", Mark())

    def _remove_directories(self, result: Outcomes) -> None:
        """Those that a drop has emptied, and those that were made for a restore in vain."""
        emptied = [
            swap
            for swap, outcome in zip(self._swaps, result.outcomes, strict=True)
            if swap.is_whole and swap.removes_directory == outcome.is_committed
        ]
        registered = self._edits.registered(emptied)
        for swap in emptied:
            if swap.number not in registered:
                self._movers[swap.number].remove_directory()
