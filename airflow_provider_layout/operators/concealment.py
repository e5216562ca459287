"""Keeps credentials out of template fields, which Airflow stores and shows.

Airflow's own masker would miss short values, and the fields that it stores before the task starts.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from airflow_provider_layout.model import values
from airflow_provider_layout.submission import credentials


@dataclass(frozen=True, repr=False)
class Concealed:
    """A value that Airflow can only print as a mask."""

    value: Any

    def __repr__(self) -> str:
        return credentials.MASK


def conceal_argument(value: Any) -> Any:
    return Concealed(value) if isinstance(value, str) and credentials.in_urls(value) else value


def conceal_conf(conf: Any) -> Any:
    with suppress(ValueError):
        conf = values.structure(conf)
    if isinstance(conf, Mapping):
        return {name: Concealed(value) if _is_credential(str(name), value) else value for name, value in conf.items()}
    return Concealed(conf) if isinstance(conf, str) else conf  # Text that is no dict yet may hold anything.


def reveal(value: Any) -> Any:
    return value.value if isinstance(value, Concealed) else value


def reveal_all(value: Any) -> Any:
    """Also the values of a dict."""
    value = reveal(value)
    return {name: reveal(item) for name, item in value.items()} if isinstance(value, Mapping) else value


def _is_credential(name: str, value: Any) -> bool:
    return isinstance(value, (str, int)) and bool(credentials.in_setting(name, str(value)))
