"""Azure's credentials for some settings."""

from __future__ import annotations

import base64
import threading
import time
from typing import Any

from azure.core.credentials import AzureNamedKeyCredential, AzureSasCredential
from azure.core.exceptions import AzureError

from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.stores.azure.settings import AzureSettings

_SCOPE = "https://storage.azure.com/.default"
_RENEW_SECONDS = 300


class KeptToken:
    """Each copy names a token for its source, and some credentials, such as the CLI's, start a process for each."""

    def __init__(self, identity: Any) -> None:
        self._identity, self._lock = identity, threading.Lock()
        self._token = identity.get_token(_SCOPE)

    def get_token(self, *scopes: str, **options: Any) -> Any:
        """For the library, which keeps its own."""
        return self._identity.get_token(*scopes, **options)

    def for_source(self) -> str:
        with self._lock:
            if self._token.expires_on - time.time() < _RENEW_SECONDS:
                self._token = self._identity.get_token(_SCOPE)
            return f"Bearer {self._token.token}"


def credential_of(settings: AzureSettings) -> Any:
    if settings.key:
        try:
            base64.b64decode(settings.key, validate=True)
        except ValueError:
            raise NeedsSpark(f"the key of the account {settings.account} is not in Base64") from None
        return AzureNamedKeyCredential(settings.account, settings.key)
    if settings.sas:
        return AzureSasCredential(settings.sas.lstrip("?"))
    try:
        return KeptToken(_identity(settings))
    except (AzureError, ValueError, OSError) as error:
        raise NeedsSpark(f"this process gets no token for Azure's storage: {type(error).__name__}") from None


def _identity(settings: AzureSettings) -> Any:
    from azure import identity

    issuer: dict[str, Any] = {"authority": settings.authority} if settings.authority else {}
    tenant, client = settings.tenant, settings.client_id
    if settings.client_secret:
        return identity.ClientSecretCredential(tenant, client, settings.client_secret, **issuer)
    if settings.token_file:
        file = settings.token_file
        return identity.WorkloadIdentityCredential(tenant_id=tenant, client_id=client, token_file_path=file, **issuer)
    if settings.is_managed_identity:
        return identity.ManagedIdentityCredential(client_id=client or None)
    named = {"managed_identity_client_id": client, "workload_identity_tenant_id": tenant}
    return identity.DefaultAzureCredential(**{name: value for name, value in named.items() if value})
