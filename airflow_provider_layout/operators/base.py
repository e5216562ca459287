"""What every operator does: build a request from its rendered fields, submit it, publish the report."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import BaseOperator

from airflow_provider_layout.assets import CHANGED_TABLES
from airflow_provider_layout.compat import AirflowFailException
from airflow_provider_layout.hooks import LayoutHook
from airflow_provider_layout.model.errors import InvalidArgument, LayoutError
from airflow_provider_layout.model.help import public_fields
from airflow_provider_layout.model.maintenance import continued
from airflow_provider_layout.model.requests import Arguments, Request, Settings
from airflow_provider_layout.operators.concealment import conceal_argument, conceal_conf, reveal, reveal_all
from airflow_provider_layout.operators.defaults import configured
from airflow_provider_layout.operators.links import LayoutLink
from airflow_provider_layout.operators.publishing import for_xcom, publish
from airflow_provider_layout.operators.records import remember, remember_refusal
from airflow_provider_layout.provider_info import OPTIONS
from airflow_provider_layout.submission.credentials import Redactor
from airflow_provider_layout.submission.job import Order, Outcome

if TYPE_CHECKING:
    from airflow.providers.openlineage.extractors import OperatorLineage
    from airflow.sdk import Context

# An XCom, since `dag.test()` drops the arguments of a deferral.
_PAUSED = "layout_paused"

CONNECTIONS = ("spark_conn_id", "metastore_conn_id", "aws_conn_id", "gcp_conn_id", "azure_conn_id")


def attribute_of(argument: str) -> str:
    """BaseOperator has a method called `dry_run`, so that argument is kept under another name."""
    return "is_dry_run" if argument == "dry_run" else argument


def _attributes(kind: type[Arguments]) -> dict[str, str]:
    return {name: attribute_of(name) for name in public_fields(kind)}


def template_fields_of(request_type: type[Request]) -> tuple[str, ...]:
    return (*_attributes(request_type).values(), *_attributes(Settings).values(), *CONNECTIONS, "spark_conf")


class RequestOperator(BaseOperator):
    """A subclass names its request's type, whose arguments are its template fields.

    It keeps each argument in the attribute of the same name, and `dry_run` in `is_dry_run`.

    :param spark_conn_id: The Airflow connection to Spark, of type spark. A sensor also takes one of type spark_connect.
        The default is [layout] spark_conn_id in Airflow's configuration, or else spark_default. (templated)
    :param metastore_conn_id: The Airflow connection to the metastore, of type hive_metastore, or aws for Glue. With it,
        only work that needs Spark starts it. The default is [layout] metastore_conn_id in Airflow's configuration.
        (templated)
    :param aws_conn_id: The Airflow connection through which S3 is reached without Spark. The default is [layout]
        aws_conn_id in Airflow's configuration, or else Glue's connection, or else boto3's usual chain. (templated)
    :param gcp_conn_id: The same for Google Cloud Storage, of type google_cloud_platform. (templated)
    :param azure_conn_id: The same for Azure Data Lake Storage, of type wasb or adls. (templated)
    :param spark_conf: A dict of Spark settings, which override those of the connection and of spark-defaults.conf.
        (templated)
    :param work_dir: The directory for journals, staged files and backups. Without it, they go to _layout/ beside the
        table. The default is [layout] work_dir in Airflow's configuration.
    :param keep_backups: How long a change's backup is kept, and so how long the change can be undone. The default is
        [layout] keep_backups in Airflow's configuration, or else 7d.
    :param lease_wait: How long to wait for another run on the same table to end. The default is [layout] lease_wait in
        Airflow's configuration, or else 90s.
    :param engine: Where rows are rewritten: auto, local or spark. With auto, Spark gets only what needs it or is large.
        With local, what needs Spark is refused. The default is [layout] engine in Airflow's configuration, or else
        auto.
    :param max_local_bytes: The most that engine auto reads or rewrites without Spark. Without it, that is 1GB if there
        is a Spark master or connection, and otherwise any amount. The default is [layout] max_local_bytes in Airflow's
        configuration.
    """

    request_type: ClassVar[type[Request]]
    is_assigned: ClassVar[bool] = False
    template_fields_renderers: ClassVar[dict[str, str]] = {"where": "sql", "spark_conf": "json", "join_conf": "json"}
    ui_color = "#d7ebf7"
    operator_extra_links = (LayoutLink(),)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "request_type" in vars(cls) and not cls.template_fields:
            cls.template_fields = template_fields_of(cls.request_type)

    def __init__(
        self,
        *,
        spark_conn_id: str | None = None,
        metastore_conn_id: str | None = None,
        aws_conn_id: str | None = None,
        gcp_conn_id: str | None = None,
        azure_conn_id: str | None = None,
        spark_conf: Mapping[str, Any] | str | None = None,
        work_dir: str | None = None,
        keep_backups: timedelta | str | None = None,
        lease_wait: timedelta | float | str | None = None,
        engine: str | None = None,
        max_local_bytes: int | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.spark_conn_id = configured("spark_conn_id", spark_conn_id)
        self.metastore_conn_id = configured("metastore_conn_id", metastore_conn_id)
        self.aws_conn_id = configured("aws_conn_id", aws_conn_id)
        self.gcp_conn_id = configured("gcp_conn_id", gcp_conn_id)
        self.azure_conn_id = configured("azure_conn_id", azure_conn_id)
        self.spark_conf = spark_conf
        self.work_dir = work_dir
        self.keep_backups = keep_backups
        self.lease_wait = lease_wait
        self.engine = engine
        self.max_local_bytes = max_local_bytes
        self._hook: LayoutHook | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        # Rendering assigns each field again, so this also catches what a template or an XCom brings.
        if name in self.template_fields:
            value = conceal_conf(value) if name in ("spark_conf", "join_conf") else conceal_argument(value)
        super().__setattr__(name, value)

    def render_template(self, content: Any, *args: Any, **kwargs: Any) -> Any:
        return super().render_template(reveal(content), *args, **kwargs)

    def on_kill(self) -> None:
        if self._hook:
            self._hook.on_kill()

    @property
    def connections(self) -> dict[str, Any]:
        """The ids of its connections, by argument."""
        return {name: getattr(self, name) for name in CONNECTIONS}

    @property
    def origin(self) -> str | None:
        """Another DAG that a user must be able to read, to see this task's records on the page."""
        return None

    def _order(self, context: Context) -> Order:
        return self._order_of(context, self._given(self.request_type), self._given(Settings))

    def _order_of(self, context: Context, arguments: Mapping[str, Any], of_settings: Mapping[str, Any]) -> Order:
        try:
            request = self.request_type.parse(arguments)
            settings = Settings.parse({**of_settings, "table": request.subject})
            # A policy's rule may have settings for its table.
            conf = _parse_conf(reveal_all(self.spark_conf), request.subject) | arguments.get("spark_conf", {})
            return Order(request, settings, _task_name(context), conf)
        except InvalidArgument as error:
            said = Redactor().text(str(error))
            remember_refusal(context, self.request_type.operation, error.table, said)
            raise AirflowFailException(said) from None

    def _given(self, kind: type[Arguments]) -> dict[str, Any]:
        given = {name: reveal_all(getattr(self, attribute)) for name, attribute in _attributes(kind).items()}
        # Only now, since a template may render to None.
        return given | {name: configured(name, given[name]) for name in OPTIONS if name in given}


class LayoutOperator(RequestOperator):
    """Submits its request. If the change must wait for cached bucket specs to lapse, it defers and submits it again."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if hasattr(self.request_type, "dry_run"):  # Whatever changes something takes it.
            self.outlets = [*self.outlets, CHANGED_TABLES]
        self._report: dict[str, Any] | None = None

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> OperatorLineage[Any, Any]:
        from airflow_provider_layout.operators.lineage import lineage_of

        return lineage_of(self._report)

    def execute(self, context: Context) -> dict[str, Any] | None:
        return self._submit(context, self._order(context), None)

    def resume(self, context: Context, event: Any = None) -> dict[str, Any] | None:
        """The request is the one that began the change, whatever a template would render now."""
        ti = context["ti"]
        paused = ti.xcom_pull(task_ids=ti.task_id, key=_PAUSED, map_indexes=ti.map_index)
        order = dataclasses.replace(self._order(context), request=self.request_type.parse(paused["request"]))
        return self._submit(context, order, paused["report"])

    def _submit(self, context: Context, order: Order, earlier: dict[str, Any] | None) -> dict[str, Any] | None:
        remember(context, order, None)
        try:
            with _collecting_less_garbage():
                outcome = self._run(order)
        except Exception as error:  # Such as a secrets backend that is down. Its text may hold a credential.
            cause, remedy = f"the task raised {type(error).__name__}", "The task's log has the details."
            remember(context, order, Outcome(error=LayoutError(order.request.subject, cause, remedy)))
            raise
        if earlier and outcome.report:
            outcome = dataclasses.replace(outcome, report=continued(earlier, outcome.report))
        remember(context, order, outcome)
        outcome = dataclasses.replace(outcome, report=outcome.report and for_xcom(outcome.report))
        if outcome.report and outcome.report.get("waiting_until"):
            self._wait(context, order, outcome.report)  # A maintenance tries its failed steps again afterwards.
        if outcome.report:
            self._report = outcome.report
            publish(context, outcome.report)
            self.log.info("%s", outcome.report["summary"])
            for warning in outcome.report["warnings"]:
                self.log.warning("%s", warning)
        if not outcome.error:
            return outcome.report
        if outcome.report and self.do_xcom_push:
            context["ti"].xcom_push("return_value", outcome.report)
        raise outcome.error if outcome.error.retryable else AirflowFailException(str(outcome.error))

    def _run(self, order: Order) -> Outcome:
        self._hook = LayoutHook(**self.connections)
        return self._hook.run(order)

    def _wait(self, context: Context, order: Order, report: dict[str, Any]) -> None:
        from airflow.providers.standard.triggers.temporal import DateTimeTrigger

        self.log.info("%s", report["summary"])
        # Nothing is published yet, since Airflow drops the asset events of a task that defers.
        context["ti"].xcom_push(_PAUSED, {"request": order.request.to_dict(), "report": report})
        self.defer(trigger=DateTimeTrigger(datetime.fromisoformat(report["waiting_until"])), method_name="resume")


@contextlib.contextmanager
def _collecting_less_garbage() -> Iterator[None]:
    """Or a short run's imports make the collector search all of Airflow's objects, which takes a third of a second."""
    before = gc.get_threshold()
    gc.set_threshold(max(before[0], 20_000))
    try:
        yield
    finally:
        gc.set_threshold(*before)


def _parse_conf(conf: Any, subject: str) -> dict[str, str]:
    if conf is None:
        return {}
    if not isinstance(conf, Mapping):  # The message leaves out the value, which may hold credentials.
        raise InvalidArgument(subject, "spark_conf is not a dict", "Give a dict from Spark setting to value.")
    parsed = {}
    for name, value in conf.items():
        if not isinstance(value, (str, int, float)):
            raise InvalidArgument(subject, f"{name} in spark_conf is not text or a number", "Correct spark_conf.")
        parsed[str(name)] = str(value).lower() if isinstance(value, bool) else str(value)
    return parsed


def _task_name(context: Context) -> str:
    ti = context["ti"]
    index = f"[{ti.map_index}]" if ti.map_index is not None and ti.map_index >= 0 else ""
    # Airflow sets it from the login, whatever a conf says. Its first releases of 3.1 do not pass it on to a task.
    user = getattr(context.get("dag_run"), "triggering_user_name", None)
    return f"{ti.dag_id}.{ti.task_id}{index} in run {ti.run_id}" + (f", triggered by {user}" if user else "")
