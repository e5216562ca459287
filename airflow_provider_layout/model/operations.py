"""Every operation's request, by the operation's name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from importlib import import_module

from airflow_provider_layout.model.requests import Request

_CLASSES = {
    "inspect": "inspection.InspectRequest",
    "maintain": "maintenance.MaintainRequest",
    "plan_maintenance": "maintenance.PlanRequest",
    "run_batch": "batches.BatchRequest",
    "compact": "compaction.CompactRequest",
    "check_copartitioning": "copartitioning.CoPartitioningRequest",
    "check_partitions": "readiness.CheckPartitionsRequest",
    "rebucket": "rebucketing.RebucketRequest",
    "repartition": "repartitioning.RepartitionRequest",
    "restore": "changes.RestoreRequest",
    "repair": "partitions.RepairRequest",
    "add_partitions": "partitions.AddPartitionsRequest",
    "drop_partitions": "partitions.DropPartitionsRequest",
    "vacuum": "vacuuming.VacuumRequest",
    "recover": "changes.RecoverRequest",
    "expire_backups": "changes.ExpireBackupsRequest",
    "history": "changes.HistoryRequest",
    "status": "changes.StatusRequest",
}


class _Requests(Mapping[str, type[Request]]):
    """Each is imported when it is asked for, since defining them all would slow the start of every run."""

    def __getitem__(self, operation: str) -> type[Request]:
        module, name = _CLASSES[operation].split(".")
        found: type[Request] = getattr(import_module(f"{__package__}.{module}"), name)
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(_CLASSES)

    def __len__(self) -> int:
        return len(_CLASSES)


REQUESTS = _Requests()
