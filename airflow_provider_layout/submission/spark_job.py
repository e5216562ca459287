"""One order's run under spark-submit, from its files to its outcome."""

from __future__ import annotations

import fcntl
import json
import re
import shlex
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO

from airflow_provider_layout.engine.bundle import write_bundle
from airflow_provider_layout.engine.job import Order, Outcome, stopped
from airflow_provider_layout.model.errors import LayoutError, Refused
from airflow_provider_layout.submission import credentials
from airflow_provider_layout.submission.launch import Launch, environment, find_binary, split_conf
from airflow_provider_layout.submission.processes import ProcessTree
from airflow_provider_layout.submission.redaction import order_secrets, redacted

PATIENCE = 10.0
"""Seconds that a job gets at each stage of being stopped."""

# Not job.py itself: Python would put its directory first on the path, where the engine's modules shadow others.
_APPLICATION = "import sys\n\nfrom airflow_provider_layout.engine.job import main\n\nmain(*sys.argv[1:])\n"
_DEFAULT_CONF = {"spark.log.level": "WARN"}
_NO_JAVA = re.compile(r"JAVA_HOME is not set|bin/java: No such file|UnsupportedClassVersionError")
_COMPLAINT = re.compile(r"Exception|Error|ERROR")


class SparkJob:
    """Nothing that leaves it, as output or as outcome, holds a credential."""

    def __init__(self, order: Order, show: Callable[[str], None], secrets: Iterable[str] = ()) -> None:
        self._order = order
        self._show = show
        self._redact = credentials.Redactor({*secrets, *order_secrets(order)})
        self._order_file: IO[str] | None = None
        self._processes: ProcessTree | None = None
        self._stopped = False

    def run(self, build_command: Callable[[Launch], list[str]]) -> Outcome:
        try:
            with tempfile.TemporaryDirectory(prefix="airflow-layout-") as directory:
                outcome = self._run(Path(directory), build_command)
        except LayoutError as error:
            outcome = Outcome(error=error)
        except OSError as error:
            cause = f"the job could not be submitted: {error}"
            outcome = Outcome(error=LayoutError(self._order.request.subject, cause, "Mend that and run it again."))
        return redacted(outcome, self._redact)

    def stop(self) -> None:
        """End the job and all its processes. It may be called from a signal handler or another thread."""
        self._stopped = True
        self._end()

    def _run(self, directory: Path, build_command: Callable[[Launch], list[str]]) -> Outcome:
        request = self._order.request
        order_path, outcome_path = directory / "order.json", directory / "outcome.json"
        public, private = split_conf(_DEFAULT_CONF | self._order.conf)
        launch = Launch(
            subject=request.subject,
            name=self._redact.text(f"layout {request.operation} {request.subject}"),
            directory=directory,
            application=directory / "layout_job.py",
            arguments=[str(order_path), str(outcome_path)],
            bundle=directory / "airflow_provider_layout.zip",
            conf=public,
            needs_executors=request.needs_executors,
        )
        binary, *arguments = build_command(launch)
        command = [find_binary(binary, request.subject), *arguments]
        launch.application.write_text(_APPLICATION)
        write_bundle(launch.bundle)
        order_path.write_text(replace(self._order, conf=private).to_json(), encoding="utf-8")

        self._show(shlex.join(self._redact.data(command)))
        last_lines: deque[str] = deque(maxlen=200)
        with order_path.open("r+") as self._order_file:
            fcntl.flock(self._order_file, fcntl.LOCK_EX)
            self._processes = ProcessTree(command, environment())
            try:
                for line in () if self._stopped else self._processes.lines():
                    last_lines.append(self._redact.text(line))
                    self._show(last_lines[-1])
            finally:  # Also on a time-out or Ctrl-C.
                self._end()
        try:
            return Outcome.from_dict(json.loads(outcome_path.read_text(encoding="utf-8")))
        except (FileNotFoundError, ValueError):
            if self._stopped:
                raise stopped(request) from None
            raise _no_report(request.subject, self._processes.exit_code(), list(last_lines)) from None

    def _end(self) -> None:
        if self._order_file:
            self._order_file.close()  # Unlocking it asks the driver to unwind while its JVM still lives.
        if self._processes:
            self._processes.stop(PATIENCE)


def _no_report(subject: str, exit_code: int, lines: list[str]) -> LayoutError:
    if any(_NO_JAVA.search(line) for line in lines):
        return Refused(subject, "Java is missing or too old", "Put Java 17 or later on PATH, or set JAVA_HOME.")
    said = [line for line in lines if line and not line[0].isspace()]
    telling = [line for line in said if _COMPLAINT.search(line)] or said
    cause = f"the job ended without a report (exit code {exit_code})" + (f": {telling[-1][:500]}" if telling else "")
    return LayoutError(subject, cause, "The job's output has the details. The next run settles what it left.")
