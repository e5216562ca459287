"""What Airflow's connections say about Google Cloud Storage and Azure, by the field names of their providers.

A worker process makes its own client, so the fields are read here, and not by those providers' hooks.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from airflow_provider_layout.engines.direct import Access
from airflow_provider_layout.stores.azure.settings import AzureSettings
from airflow_provider_layout.stores.clouds import Clouds
from airflow_provider_layout.stores.gcs.settings import GcsSettings
from airflow_provider_layout.stores.objects.settings import S

_NOT_FOLLOWED = ("key_secret_name", "credential_config_file", "idp_issuer_url")


class _Unusable(Exception):
    """Its message quotes nothing of the connection, which another error's might."""


def with_clouds(
    access: Access, find: Callable[[str], Any], gcp_conn_id: str | None, azure_conn_id: str | None
) -> tuple[Access, list[Any]]:
    """Also returns the connections that it uses.

    A DAG's `default_args` often name these for other operators. So a fault waits for a run that opens the cloud.
    """
    used, flags = [], list(access.flags)

    def settings(conn_id: str | None, flag: str, read: Callable[[Any], S], kind: type[S]) -> S | None:
        if not conn_id:
            return None
        flags.extend((flag, conn_id))
        try:
            if not (connection := find(conn_id)):
                return kind(fault=f"the connection {conn_id!r} does not exist")
            found = read(connection)
        except Exception as error:  # A secrets backend may raise anything.
            cause = error if isinstance(error, _Unusable) else f"reading it raised {type(error).__name__}"
            return kind(fault=f"the connection {conn_id} cannot be used: {cause}")
        used.append(connection)
        return found

    gcs = settings(gcp_conn_id, "--gcp-conn-id", _gcs, GcsSettings)
    azure = settings(azure_conn_id, "--azure-conn-id", _azure, AzureSettings)
    return replace(access, clouds=Clouds(gcs, azure), flags=tuple(flags)), used


def _gcs(connection: Any) -> GcsSettings:
    if connection.conn_type != "google_cloud_platform":
        raise _Unusable("it needs the type google_cloud_platform")
    extra = _extra(connection)
    if name := next((name for name in _NOT_FOLLOWED if name in extra), None):
        raise _Unusable(f"its {name} is not supported: give key_path or keyfile_dict, or use default credentials")
    key, chain = extra.get("keyfile_dict", ""), extra.get("impersonation_chain", "")
    return GcsSettings(
        is_anonymous=str(extra.get("is_anonymous")).lower() == "true",
        key_file=extra.get("key_path", ""),
        key=key if isinstance(key, str) else json.dumps(key),
        impersonate=chain if isinstance(chain, str) else ",".join(chain),
    )


def _azure(connection: Any) -> AzureSettings:
    if connection.conn_type not in ("wasb", "adls"):
        raise _Unusable("it needs the type wasb or adls")
    extra, login, password = _extra(connection), connection.login or "", connection.password or ""
    if text := extra.get("connection_string"):
        return _of_connection_string(text)
    account = _account(connection.host or "")
    if tenant := extra.get("tenant_id"):
        if not (login and password):
            raise _Unusable("with a tenant_id, it needs a client's id as its login and the secret as its password")
        authority = dict(extra.get("client_secret_auth_config") or {}).get("authority", "")
        return AzureSettings(
            account=account, tenant=tenant, client_id=login, client_secret=password, authority=authority
        )
    account = account or login
    if sas := extra.get("sas_token"):
        url, _, signature = sas.rpartition("?")
        return AzureSettings(account=account or _account(url), sas=signature)
    if key := extra.get("shared_access_key") or password or extra.get("account_key"):
        return AzureSettings(account=account, sas=key) if "sig=" in key else AzureSettings(account=account, key=key)
    client, tenant = (extra.get(name, "") for name in ("managed_identity_client_id", "workload_identity_tenant_id"))
    return AzureSettings(account=account, client_id=client, tenant=tenant)


def _of_connection_string(text: str) -> AzureSettings:
    fields = {name.strip().lower(): value for name, _, value in (part.partition("=") for part in text.split(";"))}
    endpoint = fields.get("blobendpoint", "").rstrip("/")
    key, sas = fields.get("accountkey", ""), fields.get("sharedaccesssignature", "")
    if not (account := fields.get("accountname") or _account(endpoint)) or not (key or sas):
        raise _Unusable("its connection_string needs an account, and an AccountKey or a SharedAccessSignature")
    return AzureSettings(account=account, endpoint=endpoint, key=key, sas=sas)


def _account(host: str) -> str:
    """Of its name, its host or its URL."""
    return re.split(r"[./:?]", host.rpartition("://")[2])[0]


def _extra(connection: Any) -> dict[str, Any]:
    """Airflow's form saves a field that was left blank as "", and older releases gave each name a prefix."""
    prefix = f"extra__{connection.conn_type}__"
    return {name.removeprefix(prefix): value for name, value in connection.extra_dejson.items() if value}
