"""The HTTP sessions under Google's and Azure's libraries."""

from __future__ import annotations

import logging
import re

from requests import Session
from requests.adapters import HTTPAdapter

from airflow_provider_layout.stores.objects.client import THREADS

# Whoever has the id of an upload to Google can finish it.
_SIGNATURE = re.compile(r"""\b(sig|upload_id)=[^&\s'"]+""")


def pooled(session: Session) -> Session:
    """With a connection for each thread, and no signature in urllib3's log of each URL."""
    logging.getLogger("urllib3.connectionpool").addFilter(_hide_signatures)
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(pool_maxsize=4 * THREADS))
    return session


def without_signatures(text: str) -> str:
    return _SIGNATURE.sub(r"\1=***", text)


def _hide_signatures(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_signatures(record.getMessage()), ()
    return True
