"""Runs an order in this process if it can, and otherwise hands it to Spark."""

from __future__ import annotations

import contextlib
import logging
import threading
import traceback
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from airflow_provider_layout.engines.direct import Access, DirectEngine
from airflow_provider_layout.engines.spark_defaults import spark_defaults
from airflow_provider_layout.model.errors import LayoutError, NeedsSpark, unexpected
from airflow_provider_layout.model.metastore import ThriftMetastore
from airflow_provider_layout.operations.run import located, run
from airflow_provider_layout.planning import engines
from airflow_provider_layout.submission.credentials import Redactor
from airflow_provider_layout.submission.job import Order, Outcome, stopped
from airflow_provider_layout.submission.redaction import order_secrets, redacted, redacted_log

log = logging.getLogger(__name__)

METASTORE_URIS = "spark.hadoop.hive.metastore.uris"


@dataclass(frozen=True)
class Spark:
    """The way to Spark, for what needs it."""

    submit: Callable[[Order], Outcome]
    is_named: bool
    """Whether the user chose it, by a master or a connection."""
    conf: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Its connection's settings."""
    secrets: Collection[str] = field(default=(), repr=False)


class Dispatch:
    """One order's run. Its outcome holds no credential."""

    def __init__(self, order: Order, access: Access, spark: Spark, secrets: Iterable[str] = ()) -> None:
        self._order, self._access, self._spark = order, access, spark
        password = [found] if (found := getattr(access.metastore, "password", None)) else []
        self.redact = Redactor({*secrets, *spark.secrets, *password, *order_secrets(order)})
        self._conf = {**spark_defaults(), **spark.conf, **order.conf}
        self._names_spark = spark.is_named or "spark.master" in self._conf
        self._thread: int | None = None
        self._location: str | None = None
        self._needed = NeedsSpark(engines.NO_METASTORE)

    def run(self) -> Outcome:
        return self.attempt() or self.conclude(self._spark.submit(self.order_for_spark()))

    def attempt(self) -> Outcome | None:
        """None if it needs Spark. Then `order_for_spark` is to be submitted, and its outcome given to `conclude`."""
        order, has_metastore = self._order, self._access.metastore is not None
        if reason := engines.reason_for_spark(
            order.request, order.settings, has_metastore=has_metastore, names_spark=self._names_spark
        ):
            self._needed = NeedsSpark(reason)
            return None
        try:
            with redacted_log(self.redact):
                return redacted(self._run_here(), self.redact)
        except NeedsSpark as error:
            self._needed = error
        except KeyboardInterrupt:
            return redacted(Outcome(error=stopped(order.request)), self.redact)
        except Exception as error:  # As a job's fault is, it is an outcome, so that it is recorded and redacted.
            log.warning("%s", self.redact.text(traceback.format_exc()))
            return redacted(Outcome(error=unexpected(order.request.subject, error)), self.redact)
        if order.settings.engine == "local":
            refusal = engines.refusal(order.request, self._needed, "Set engine to auto or spark.")
            return redacted(Outcome.of_error(refusal), self.redact)
        return None

    def stop(self) -> None:
        """From a signal handler, it makes the run unwind, and so lift its fences and release its lease."""
        if self._thread == threading.get_ident():
            raise KeyboardInterrupt

    def _run_here(self) -> Outcome:
        order = self._order
        limit = engines.local_limit(order.settings, names_spark=self._names_spark)
        engine = DirectEngine(self._access, self._conf, limit)
        with contextlib.closing(engine):
            try:
                self._thread = threading.get_ident()
                return Outcome(run(engine, order.request, order.settings, order.task).to_dict())
            except LayoutError as error:
                return Outcome.of_error(error)
            except NeedsSpark:
                self._location = located(engine, order.request)
                raise
            finally:
                self._thread = None

    def order_for_spark(self) -> Order:
        request, reason = self._needed.rest or self._order.request, self.redact.text(self._needed.reason)
        log.info("Starting Spark, since %s", reason)
        order = replace(self._order, request=request, location=self._location, reason=reason)
        if isinstance(metastore := self._access.metastore, ThriftMetastore):
            return replace(order, conf=order.conf | {METASTORE_URIS: metastore.uris})
        return order

    def conclude(self, outcome: Outcome) -> Outcome:
        from airflow_provider_layout.model.maintenance import handed_over  # A run with no Spark is quicker without.

        needed, metastore = self._needed, self._access.metastore
        report, error = handed_over(needed, outcome.report), outcome.error
        if error and not outcome.report:
            # Whoever meant to do without Spark must learn why it was tried.
            why = f" It went to Spark, since {needed.reason}." if metastore or not self._names_spark else ""
            error = type(error)(error.table, error.cause, needed.progress.added_to(error.remedy + why))
        return redacted(Outcome(report, error), self.redact)
