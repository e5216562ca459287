"""What the settings of Google's and Azure's clients share."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, TypeVar

from airflow_provider_layout.model.errors import NeedsSpark, Refused
from airflow_provider_layout.model.rewriting import ArrowAccess

S = TypeVar("S", bound="CloudSettings")

KEYSTORE = "hadoop.security.credential.provider.path"


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class CloudSettings:
    """Only text, and never a token: a task on another machine makes its own client of them, which renews its own."""

    kind: ClassVar[str]
    endpoint: str = ""
    page_size: str = ""
    fault: str = ""
    """Why the connection that was to give these cannot be used. No other identity may stand in for it."""

    def access(self, root: str) -> ArrowAccess:
        if self.fault:
            raise Refused(root, self.fault, "Create or correct the connection, or name another.")
        return ArrowAccess(root, self.kind, tuple(dataclasses.asdict(self).items()))

    @classmethod
    def of(cls: type[S], access: ArrowAccess) -> S:
        options: dict[str, Any] = dict(access.options)
        return cls(**options)

    def keys_per_page(self, asked: int | None) -> int | None:
        return asked or (int(self.page_size) if self.page_size.isdecimal() else 0) or None


def require_followed(options: Mapping[str, str], prefix: str, matters: re.Pattern[str], known: Collection[str]) -> None:
    """`matters` finds the settings that say who we are, where requests go, or how an object is stored.

    A reason names a setting and never its value, which may be a secret.
    """
    for name, value in sorted(options.items()):
        if "${" in value if name in known else matters.match(name) and value.lower() != "false":
            raise NeedsSpark(f"only Hadoop's connector follows {prefix}{name}")
