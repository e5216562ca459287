"""The operators that act on earlier changes."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from airflow_provider_layout.model.changes import ExpireBackupsRequest, RecoverRequest, RestoreRequest
from airflow_provider_layout.operators.base import LayoutOperator, template_fields_of


class RestoreTableOperator(LayoutOperator):
    """Undo a change from its backup. The arguments are those of `Layout.restore`."""

    request_type = RestoreRequest
    template_fields = template_fields_of(request_type)

    def __init__(
        self, *, table: str, change_id: str, where: str | None = None, dry_run: bool | str = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.change_id = change_id
        self.where = where
        self.is_dry_run = dry_run


class RecoverTableOperator(LayoutOperator):
    """Finish or roll back whatever a dead run left. It runs on the worker, so it needs no room in the cluster."""

    request_type = RecoverRequest
    template_fields = template_fields_of(request_type)

    def __init__(self, *, table: str, dry_run: bool | str = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.is_dry_run = dry_run


class ExpireBackupsOperator(LayoutOperator):
    """Delete old backups. It runs on the worker, so it needs no room in the cluster."""

    request_type = ExpireBackupsRequest
    template_fields = template_fields_of(request_type)

    def __init__(
        self, *, table: str, older_than: timedelta | str | None = None, dry_run: bool | str = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.older_than = older_than
        self.is_dry_run = dry_run
