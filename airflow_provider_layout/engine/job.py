"""The application that spark-submit runs: it reads an order, runs it, and writes the outcome.

The submitter holds a lock on the order's file for as long as it wants the job. So the job stops when it is asked to,
and also when the submitter was killed too hard to ask. Submitters import this module, so PySpark is imported late.
"""

from __future__ import annotations

import fcntl
import json
import logging
import os
import signal
import sys
import threading
import time
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_provider_layout.model.errors import LayoutError, describe
from airflow_provider_layout.model.operations import REQUESTS
from airflow_provider_layout.model.requests import Request, Settings

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

PROGRESS = "[layout] "
"""What sets the engine's lines apart from Spark's in the job's output."""

_SECONDS_TO_UNWIND = 30


@dataclass(frozen=True)
class Order:
    request: Request
    settings: Settings
    task: str | None = None
    conf: dict[str, str] = field(default_factory=dict, repr=False)
    """Spark settings. They may hold credentials."""

    def to_json(self) -> str:
        arguments = {"request": self.request.to_dict(), "settings": self.settings.to_dict()}
        return json.dumps({"operation": self.request.operation, "task": self.task, "conf": self.conf, **arguments})

    @staticmethod
    def from_json(text: str) -> Order:
        data = json.loads(text)
        request = REQUESTS[data["operation"]].parse(data["request"])
        return Order(request, Settings.parse(data["settings"]), data["task"], data["conf"])


@dataclass(frozen=True)
class Outcome:
    """A report, an error, or both when the run failed after doing some of its work."""

    report: dict[str, Any] | None = None
    error: LayoutError | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"report": self.report, "error": self.error.to_dict() if self.error else None}

    @staticmethod
    def from_dict(data: dict[str, Any]) -> Outcome:
        return Outcome(data["report"], LayoutError.from_dict(data["error"]) if data["error"] else None)


def serve(spark: SparkSession, order: Order) -> Outcome:
    from airflow_provider_layout.engine.run import run

    try:
        return Outcome(run(spark, order.request, order.settings, order.task).to_dict())
    except LayoutError as error:
        if error.__cause__:
            traceback.print_exception(error.__cause__)
        return Outcome(error.report.to_dict() if error.report else None, error)


def main(order_path: str, outcome_path: str) -> None:
    with open(order_path, encoding="utf-8") as file:
        order = Order.from_json(file.read())
        _stop_when_unlocked(os.dup(file.fileno()))
    os.unlink(order_path)  # Credentials must not outlive a submitter that is killed before it can clean up.
    _show_progress()
    spark = None
    try:
        spark = _start_spark(order.conf)
        outcome = serve(spark, order)
    except Exception as error:
        traceback.print_exc()
        cause = describe(error) if spark else f"Spark did not start: {describe(error)}"
        outcome = Outcome(error=LayoutError(order.request.subject, cause, "The job's output has the details."))
    except KeyboardInterrupt:
        outcome = Outcome(error=stopped(order.request))
    Path(outcome_path).write_text(json.dumps(outcome.to_dict()), encoding="utf-8")
    if spark:
        spark.stop()


def stopped(request: Request) -> LayoutError:
    return LayoutError(request.subject, "the job was stopped", "The next run, or recover, settles what it left.")


def _start_spark(conf: dict[str, str]) -> SparkSession:
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.config(map=dict(conf)).enableHiveSupport().getOrCreate()
    context = spark.sparkContext
    # Spark's default is whatever python3 is on PATH. Only now is the master known, if spark-defaults.conf names it.
    if str(context.master).startswith("local") and "PYSPARK_PYTHON" not in os.environ:
        context.pythonExec = sys.executable
    return spark


def _show_progress() -> None:
    handler = logging.StreamHandler(sys.stdout)  # It flushes after each line.
    handler.setFormatter(logging.Formatter(PROGRESS + "%(message)s"))
    logger = logging.getLogger("airflow_provider_layout")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False


def _stop_when_unlocked(descriptor: int) -> None:
    def watch() -> None:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        signal.pthread_kill(main_thread, signal.SIGTERM)
        time.sleep(_SECONDS_TO_UNWIND)
        os._exit(1)

    main_thread = threading.get_ident()
    # KeyboardInterrupt is the one exception after which py4j's connection can still release the lease.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=watch, daemon=True).start()
