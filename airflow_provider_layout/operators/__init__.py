"""Airflow operators, one for each operation."""

from airflow_provider_layout.operators.changes import ExpireBackupsOperator, RecoverTableOperator, RestoreTableOperator
from airflow_provider_layout.operators.compaction import CompactTableOperator
from airflow_provider_layout.operators.maintenance import InspectTableOperator, MaintainTableOperator
from airflow_provider_layout.operators.partitions import (
    AddPartitionsOperator,
    DropPartitionsOperator,
    MsckRepairOperator,
)
from airflow_provider_layout.operators.rebucketing import RebucketTableOperator
from airflow_provider_layout.operators.repartitioning import RepartitionTableOperator
from airflow_provider_layout.operators.vacuuming import VacuumTableOperator

__all__ = [
    "AddPartitionsOperator",
    "CompactTableOperator",
    "DropPartitionsOperator",
    "ExpireBackupsOperator",
    "InspectTableOperator",
    "MaintainTableOperator",
    "MsckRepairOperator",
    "RebucketTableOperator",
    "RecoverTableOperator",
    "RepartitionTableOperator",
    "RestoreTableOperator",
    "VacuumTableOperator",
]
