"""Every operation's request, by the operation's name."""

from __future__ import annotations

from airflow_provider_layout.model import (
    batches,
    changes,
    compaction,
    copartitioning,
    inspection,
    maintenance,
    partitions,
    readiness,
    rebucketing,
    repartitioning,
    vacuuming,
)
from airflow_provider_layout.model.requests import Request

REQUESTS: dict[str, type[Request]] = {
    request.operation: request
    for request in (
        inspection.InspectRequest,
        maintenance.MaintainRequest,
        maintenance.PlanRequest,
        batches.BatchRequest,
        compaction.CompactRequest,
        copartitioning.CoPartitioningRequest,
        readiness.CheckPartitionsRequest,
        rebucketing.RebucketRequest,
        repartitioning.RepartitionRequest,
        changes.RestoreRequest,
        partitions.RepairRequest,
        partitions.AddPartitionsRequest,
        partitions.DropPartitionsRequest,
        vacuuming.VacuumRequest,
        changes.RecoverRequest,
        changes.ExpireBackupsRequest,
        changes.HistoryRequest,
        changes.StatusRequest,
    )
}
