"""Azure's credentials for some settings, and keeping signatures out of logs."""

from __future__ import annotations

import base64
import logging
import re
from typing import Any

from azure.core.credentials import AzureNamedKeyCredential, AzureSasCredential
from azure.core.exceptions import AzureError

from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.stores.azure.settings import AzureSettings

SCOPE = "https://storage.azure.com/.default"
_SIGNATURE = re.compile(r"""(?<=\bsig=)[^&\s'"]+""")


def credential_of(settings: AzureSettings) -> Any:
    if settings.key:
        try:
            base64.b64decode(settings.key, validate=True)
        except ValueError:
            raise NeedsSpark(f"the key of the account {settings.account} is not in Base64") from None
        return AzureNamedKeyCredential(settings.account, settings.key)
    if settings.sas:
        logging.getLogger("urllib3.connectionpool").addFilter(_hide_signatures)  # It logs each URL.
        return AzureSasCredential(settings.sas.lstrip("?"))
    try:
        credential = _identity(settings)
        credential.get_token(SCOPE)
    except (AzureError, ValueError, OSError) as error:
        raise NeedsSpark(f"this process gets no token for Azure's storage: {type(error).__name__}") from None
    return credential


def without_signatures(text: str) -> str:
    return _SIGNATURE.sub("***", text)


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


def _hide_signatures(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_signatures(record.getMessage()), ()
    return True
