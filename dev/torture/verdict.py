"""Holds a round's reads, and the table that it left, against the model."""

import math
import re
from collections import Counter, defaultdict

from dev.torture import readers
from dev.torture.crowd import COPY, NAMING_READERS
from dev.torture.model import Event, History, State, write_events

VIOLATIONS = (
    *("rows lost", "rows doubled", "rows brought back", "wrong answers", "rows in the wrong bucket"),
    *("failed recoveries", "failed writers", "unexplained errors"),
)
_READ_ERRORS = {
    # Avro's reader names no file, and Spark cuts a fence directory's location at its port. Any other file that is not
    # Avro, or any other directory, would fail the audit.
    "a fence": r"LAYOUT-SWAP-IN-PROGRESS|Not an Avro data file|Path: //[\w.]+ is a directory",
    # S3A reads on condition of the ETag that it listed, which SeaweedFS refuses with 412 if the object has gone.
    "a file that had gone": r"FILE_NOT_EXIST|FileNotFound|NoSuchFile|No such file|does not exist|Status Code: 412",
}
_UNREGISTERED = "unregistered"


class Verdict:
    def __init__(self, lane, table, crowd, runs, log):
        self.counts, self.violations = Counter(), Counter()
        self._lane, self._table, self._crowd, self._runs, self._log = lane, table, crowd, runs, log
        self._events, self._registrations = defaultdict(list), defaultdict(list)

    def reach(self, last_runs):
        """`last_runs` had the table to themselves, and no fault, so they must have succeeded."""
        for operation, run in self._runs:
            self._note_run(operation, run)
        for written in self._crowd.writes:
            self._note_write(written)
        histories = {p: History(states, self._events[p]) for p, states in self._table.states.items()}
        by_name = histories | {p: self._until_registered(p) for p in self._registrations}
        for read in self._crowd.reads:
            self._judge(read, by_name if read.reader in NAMING_READERS else histories)
        for run in last_runs:
            if run.outcome != "report":
                self._violation("failed recoveries", run.result)
        self._check_journal()
        self._audit(histories)

    def _violation(self, kind, evidence, count=1):
        self.violations[kind] += count
        self._log(f"VIOLATION, {kind}: {evidence}")

    def _note_run(self, operation, run):
        if run.outcome == "crash":
            self._violation("unexplained errors", run.result)
        self._table.changes |= dict.fromkeys(run.changes, operation)
        for partition in operation.partitions if operation.effect else ():
            if operation.effect == "register":
                is_done = run.outcome == "report" and self._was_alone(run)
                event = Event("return", _UNREGISTERED, run.start, run.end if is_done else math.inf)
                self._registrations[partition].append(event)
            elif run.change and (event := self._event(operation, run, partition)):
                self._events[partition].append(event)

    def _event(self, operation, run, partition):
        event = Event(operation.effect, run.change if operation.effect == "drop" else operation.undoes, run.start)
        if run.outcome == "report" and self._was_alone(run):
            report, name = run.result, f"p={partition}"
            event.end, event.certain = run.end, name in report.get("dropped", report.get("restored"))
            # A drop that an overwrite overtook may have had the partition unregistered for a moment.
            overtaken = any(n["name"] == name and "overwritten" in n["reason"] for n in report["skipped"])
            if not (event.certain or overtaken):
                return None
        return event

    def _was_alone(self, run):
        """A run that lost its lease may report what its successor did, or nothing."""
        reports = (other.result for _, other in self._runs if other.outcome == "report")
        return not any(run.change in report.get("recovered", ()) for report in reports)

    def _until_registered(self, partition):
        """By name it is empty, until some run has registered it. The first that succeeds has done so at the latest."""
        events = self._registrations[partition]
        start, end = min(event.start for event in events), min(event.end for event in events)
        states = {State(backups=frozenset({(_UNREGISTERED, state.rows)})) for state in self._table.states[partition]}
        return History(states, [Event("return", _UNREGISTERED, start, end, certain=True)])

    def _note_write(self, written):
        write = written.write
        spans = {"begun": written.begun, "ended": written.ended}
        if write.writer == "Trino" and write.kind == "overwrite":  # It is one statement.
            spans["ended"] = written.begun
        self._events[write.partition] += write_events(
            written.ids, write.kind, in_place=write.in_place, succeeded=not written.error, **spans
        )
        if write.cue == "beside" and re.search("Failed to rename s3a://.* dynamic partitions", written.error or ""):
            self.counts["edges: Dynamic overwrites on S3 that failed to rename, because of a fence"] += 1
            return
        writer = write.writer.partition(",")[0]
        self.counts[f"writes: {writer}: {'failed in an outage' if written.error else write.kind}"] += 1
        if written.error and not self._in_outage(written):
            self._violation("failed writers", written)

    def _in_outage(self, what):
        return any(what.start <= end and start <= what.end for start, end in self._crowd.outages)

    def _judge(self, read, histories):
        if isinstance(read.answer, str):
            if cause := excuse(read.answer) or (self._in_outage(read) and "an outage"):
                self.counts[f"reads: {read.reader}: failed on {cause}"] += 1
            else:
                self._violation("unexplained errors", read)
            return
        found, asked = _by_partition(read.answer), histories if read.partition is None else [read.partition]
        verdicts = {histories[p].judge(found.pop(p, []), read.start, read.end) for p in asked}
        if "wrong" in verdicts or found or ("torn" in verdicts and read.reader == COPY):
            self._violation("wrong answers", read)
        elif misplaced := read.misplaced - self._written_by_old_spec():
            self._violation("rows in the wrong bucket", read, len(misplaced))
        else:
            self.counts[f"reads: {read.reader}: {'torn' if 'torn' in verdicts else 'right'}"] += 1

    def _check_journal(self):
        table = self._table
        changes = self._run("history").result["changes"]
        left = [change for change in changes if change["state"] in ("unfinished", "unresolved")] + table.fences()
        if self._runs[0][0].kind == "vacuum":
            left += [name for name in table.store.names(table.root) if name.startswith(".spark-staging")]
        if left:
            self._violation("failed recoveries", left)
        own = {change for _, run in self._runs for change in run.changes}
        self.counts.update(f"changes: {c['operation']}" for c in changes if c["undo"] and c["change_id"] in own)
        # The model does not follow the restore of any other change.
        known = {change for change, by in table.changes.items() if not by.must_finish and by.kind != "recover"}
        table.undoable = [c["change_id"] for c in changes if c["undo"] and c["change_id"] in known]

    def _audit(self, histories):
        table = self._table
        if isinstance(files := self._files(), str):
            self._violation("failed recoveries", files)
            return
        found = _by_partition(row for rows in files.values() for row in rows)
        for partition, history in histories.items():
            states, damage = history.settle(found[partition])
            for kind, count in damage.items():
                evidence = f"p={partition} holds {sorted(found[partition])}, after {table.states[partition]}"
                self._violation(kind, f"{evidence} and {self._events[partition]}", count)
            table.states[partition] = states
        if bool(buckets := self._lane.metastore.buckets(table)) != bool(table.buckets):
            self._violation("failed recoveries", f"it has {buckets} buckets")
        table.buckets = buckets
        self._check_registered(found)
        self._check_buckets(readers.misplaced(files, buckets))

    @readers.or_error
    def _files(self):
        table = self._table
        found = ((p, readers.rows_by_file(table, p, readers.listing(table, p))) for p in table.states)
        return {f"{p}/{name}": rows for p, files in found for name, rows in files.items()}

    def _check_registered(self, found):
        metastore = self._lane.metastore
        missing = {p for p, rows in found.items() if rows} - metastore.partitions(self._table)
        if not (unregistered := {row for partition in missing for row in found[partition]}):
            return
        # Spark registers a partition only if it was missing when the job began, and only after its files are in.
        raced = {
            row
            for written in self._crowd.writes
            for event in self._events[written.write.partition]
            if written.error or (event.kind == "drop" and event.overlaps(written.start, written.end))
            for row in written.ids
        }
        if lost := unregistered - raced:
            self._violation("rows lost", f"the metastore has no partition for {lost}", len(lost))
        self.counts["edges: Rows that a write left unregistered, as it raced a drop or failed"] += len(unregistered)
        metastore.register(self._table, missing)

    def _written_by_old_spec(self):
        """A job that read the old spec writes the old buckets."""
        began = min((run.start for operation, run in self._runs if operation.rebuckets), default=math.inf)
        return {row for written in self._crowd.writes if written.end > began for row in written.ids}

    def _check_buckets(self, misplaced):
        if misplaced and misplaced <= self._written_by_old_spec():
            self.counts["edges: Rows written in the old buckets, which a rebucket then mended"] += len(misplaced)
            self._log(self._run("rebucket", settle_time=0).result)
            misplaced = readers.misplaced(self._files(), self._table.buckets)
        if misplaced:
            self._violation("rows in the wrong bucket", misplaced, len(misplaced))

    def _run(self, method, **arguments):
        return self._lane.run(method, {"table": self._table.name, **arguments}).finish()


def excuse(error):
    """What a read failed on, if a swap may cause that."""
    return next((cause for cause, pattern in _READ_ERRORS.items() if re.search(pattern, error)), None)


def _by_partition(answer):
    """A row whose value has changed counts as another row."""
    found = defaultdict(list)
    for partition, row, value in answer:
        found[partition].append(row if value == f"v{row}" else -1 - row)
    return found
