"""Pokes from the triggerer, directly or over Spark Connect."""

from __future__ import annotations

import asyncio
import inspect
import math
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from airflow_provider_layout.hooks.checks import CheckHook, Verdict, judge, statement
from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.submission.job import Order, Outcome

# Threads of their own: a poke may take minutes, and other triggers count on the loop's few.
_POKES = ThreadPoolExecutor(16, thread_name_prefix="layout-poke")


class CheckTrigger(BaseTrigger):
    """Fires with the outcome of the first poke that does not say to wait, or of the last before `deadline`.

    Its arguments are stored in Airflow's database, so `order` must hold no credential. With no order, or
    one that turns out to need spark-submit, it fires after one interval, for the sensor to poke on a worker.
    """

    def __init__(
        self,
        *,
        order: str | None,
        spark_conn_id: str,
        metastore_conn_id: str | None = None,
        aws_conn_id: str | None = None,
        gcp_conn_id: str | None = None,
        azure_conn_id: str | None = None,
        on_shuffle: str,
        poke_interval: float,
        deadline: float,
        backoff_from: float | None = None,
        max_wait: float | None = None,
        silent_fail: bool = False,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.order = order
        self.spark_conn_id = spark_conn_id
        self.metastore_conn_id = metastore_conn_id
        self.aws_conn_id = aws_conn_id
        self.gcp_conn_id = gcp_conn_id
        self.azure_conn_id = azure_conn_id
        self.on_shuffle = on_shuffle
        self.poke_interval = poke_interval
        self.deadline = deadline
        self.backoff_from = backoff_from
        self.max_wait = max_wait
        self.silent_fail = silent_fail

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = inspect.signature(CheckTrigger).parameters
        return f"{type(self).__module__}.{type(self).__name__}", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while True:
            await asyncio.sleep(self._pause(time.time()))  # The sensor just poked.
            outcome = await self._poke(self.order) if self.order else None
            if not outcome or judge(outcome, self.on_shuffle) is not Verdict.WAIT or time.time() >= self.deadline:
                break
            self.log.info("%s", statement(outcome))
        payload = {"deadline": self.deadline, "outcome": outcome.to_dict() if outcome else None}
        yield TriggerEvent(payload)  # type: ignore[no-untyped-call]

    def _pause(self, now: float) -> float:
        pause = self.poke_interval
        if self.backoff_from is not None:
            # As long again as the wait so far. That doubles it with no count of pokes, which a restart would lose.
            pause = min(max(pause, now - self.backoff_from), self.max_wait or math.inf)
        return max(0, min(pause, self.deadline - now))

    async def _poke(self, order: str) -> Outcome | None:
        hook = CheckHook(
            spark_conn_id=self.spark_conn_id,
            metastore_conn_id=self.metastore_conn_id,
            aws_conn_id=self.aws_conn_id,
            gcp_conn_id=self.gcp_conn_id,
            azure_conn_id=self.azure_conn_id,
            silent_fail=self.silent_fail,
        )
        hook.may_submit = False
        try:
            return await sync_to_async(hook.poke, thread_sensitive=False, executor=_POKES)(Order.from_json(order))
        except NeedsSpark:
            return None
        except asyncio.CancelledError:
            threading.Thread(target=hook.on_kill, daemon=True).start()
            raise
