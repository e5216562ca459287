"""Keeps Spark tables in a Hive metastore well laid out."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from airflow_provider_layout.model.errors import LayoutError

if TYPE_CHECKING:
    from airflow_provider_layout.layout import Layout

__all__ = ["Layout", "LayoutError"]
__version__ = "0.6.1"


def __getattr__(name: str) -> Any:
    # Parsing a DAG imports this package, and must not pay for PySpark.
    if name == "Layout":
        return import_module("airflow_provider_layout.layout").Layout
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
