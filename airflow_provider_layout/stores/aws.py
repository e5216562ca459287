"""How boto3 reaches AWS, for S3 and for Glue."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar, cast

T = TypeVar("T")

_LOCK = threading.RLock()  # A boto3 session is for one thread at a time. Its clients are for any number.


@dataclass(frozen=True)
class Aws:
    """With no arguments, it is boto3's usual chain: the environment, profiles, and the machine's role."""

    make_session: Callable[[], Any] | None = field(default=None, repr=False)
    """Gives the `boto3.Session` of an Airflow connection."""
    endpoints: Mapping[str, str] = field(default_factory=dict)
    """By service."""
    verify: bool | str | None = None
    _kept: dict[Hashable, object] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def session(self) -> Any:
        import boto3  # It takes a third of a second, which work on other stores must not pay.

        session = (self.make_session or boto3.Session)()
        session._session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_parse_time)
        return session

    def client(self, service: str, **arguments: Any) -> Any:
        with _LOCK:
            return self.session.client(
                service, **{"endpoint_url": self.endpoints.get(service), "verify": self.verify, **arguments}
            )

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave the first time for this key, so that many tables share a client and its connections."""
        with _LOCK:
            if key not in self._kept:
                self._kept[key] = make()
            return cast("T", self._kept[key])


def _parse_time(value: Any) -> datetime:
    """As botocore's own, which is most of what a listing costs."""
    with contextlib.suppress(ValueError):
        if isinstance(value, str) and value.endswith("Z"):
            return datetime.fromisoformat(value[:-1] + "+00:00")
        if isinstance(value, str) and value.endswith(" GMT"):
            from email.utils import parsedate_to_datetime

            return parsedate_to_datetime(value)
    from botocore.utils import parse_timestamp

    return parse_timestamp(value)
