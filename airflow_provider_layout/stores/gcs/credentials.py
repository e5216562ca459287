"""Google's credentials for some settings."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import google.auth
from google.auth import identity_pool, impersonated_credentials
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError
from google.oauth2 import service_account

from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.stores.gcs.settings import GcsSettings

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_BY_TYPE: dict[str, Any] = {
    "service_account": service_account.Credentials.from_service_account_info,
    "external_account": identity_pool.Credentials.from_info,
}


def credentials_of(settings: GcsSettings) -> Any:
    if settings.is_anonymous:
        return AnonymousCredentials()
    credentials = _of_key(settings) if settings.key or settings.key_file else _default()
    if not settings.impersonate:
        return credentials
    *delegates, target = settings.impersonate.replace(",", " ").split()
    return impersonated_credentials.Credentials(credentials, target, _SCOPES, delegates=delegates or None)


def _default() -> Any:
    try:
        return google.auth.default(scopes=_SCOPES)[0]
    except GoogleAuthError:
        raise NeedsSpark("this process has no credentials for Google Cloud Storage") from None


def _of_key(settings: GcsSettings) -> Any:
    """The library's own message may quote the key."""
    try:
        key = json.loads(settings.key or Path(settings.key_file).read_text())
        return _BY_TYPE[key["type"]](key, scopes=_SCOPES)
    except OSError:
        raise NeedsSpark("this process cannot read the key file for Google Cloud Storage") from None
    except (GoogleAuthError, ValueError, TypeError, LookupError):
        raise NeedsSpark("the key for Google Cloud Storage is no service account's or federation's JSON") from None
