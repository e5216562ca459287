"""What the settings of Hadoop's ABFS say about a container, as far as Microsoft's libraries can follow them."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping

from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.stores.objects.settings import KEYSTORE, CloudSettings, require_followed

_ROOT = re.compile(r"(abfss?)://([a-z0-9$][a-z0-9-]*)@(([a-z0-9]+)\.(?:dfs|blob)\.([a-z0-9.-]+))")
_CLOUDS = ("core.windows.net", "core.chinacloudapi.cn", "core.usgovcloudapi.net")
_OAUTH = "account.oauth2."
_FOLLOWED = (
    *("account.auth.type", "account.key", "sas.fixed.token", "account.oauth.provider.type", "abfs.endpoint"),
    *(_OAUTH + name for name in ("client.id", "client.secret", "client.endpoint", "msi.tenant", "msi.authority")),
    _OAUTH + "token.file",
)
_MATTERS = re.compile(
    r"encryption\.|enable\.delegation\.token$|(account\.keyprovider|sas\.token\.provider\.type)$"
    r"|account\.oauth2\.(msi\.endpoint|client\.assertion\.provider\.type)$"
)
_PROVIDERS = "org.apache.hadoop.fs.azurebfs.oauth2."
_TOKEN_FILE = "/var/run/secrets/azure/tokens/azure-identity-token"


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class AzureSettings(CloudSettings):
    """With no credentials, those are `DefaultAzureCredential`'s. The endpoint is the account's Blob service."""

    kind = "azure"
    account: str = ""
    key: str = ""
    sas: str = ""
    tenant: str = ""
    client_id: str = ""
    client_secret: str = ""
    authority: str = ""
    token_file: str = ""
    is_managed_identity: bool = False
    is_flat: bool = False
    """Whether the user says that the account has no hierarchical namespace."""


def container_settings(root: str, hadoop: Mapping[str, str], connection: AzureSettings | None) -> AzureSettings:
    if (match := _ROOT.fullmatch(root)) is None:
        raise NeedsSpark("its location does not begin with container@account.dfs.…")
    scheme, container, host, account, cloud = match.groups()
    options = _options(hadoop, container, host)
    require_followed(options, "fs.azure.", _MATTERS, _FOLLOWED)
    settings = _credentials(options)
    if settings is None and hadoop.get(KEYSTORE) and connection is None:
        raise NeedsSpark(f"only Hadoop's connector follows {KEYSTORE}")
    settings = settings or connection or AzureSettings()
    if settings.account not in ("", account):
        raise NeedsSpark(f"the connection to Azure is for the account {settings.account}, and not for {account}")
    if ":" in (address := options.get("abfs.endpoint", "")):
        is_plain = scheme == "abfs" and options.get("always.use.https", "").lower() == "false"
        endpoint = f"{'http' if is_plain else 'https'}://{address}/{account}"
    elif not (endpoint := settings.endpoint):
        if cloud not in _CLOUDS:  # A token for all of Azure's storage must not go to whatever host a table names.
            raise NeedsSpark(f"{host} is not a storage account of Azure")
        endpoint = f"https://{account}.blob.{cloud}"
    return dataclasses.replace(
        settings,
        account=account,
        endpoint=endpoint,
        page_size=options.get("list.max.results", ""),
        is_flat=options.get("account.hns.enabled", "").lower() == "false",
    )


def _options(hadoop: Mapping[str, str], container: str, host: str) -> dict[str, str]:
    """Without their prefix. The account's own come over the general ones, and the container's over those."""
    found = {name.removeprefix("fs.azure."): v for name, v in hadoop.items() if name.startswith("fs.azure.") and v}
    options = {name: value for name, value in found.items() if not re.search(r"\.(dfs|blob)\.", name)}
    for suffix in (f".{host}", f".{container}.{host}"):
        options |= {name.removesuffix(suffix): value for name, value in found.items() if name.endswith(suffix)}
    return options


def _credentials(options: Mapping[str, str]) -> AzureSettings | None:
    """None if the settings name none."""
    kind = options.get("account.auth.type", "SharedKey")
    if kind == "SharedKey":
        return AzureSettings(key=options["account.key"]) if "account.key" in options else None
    if kind == "SAS" and "sas.fixed.token" in options:
        return AzureSettings(sas=options["sas.fixed.token"])
    provider = options.get("account.oauth.provider.type", "").removeprefix(_PROVIDERS) if kind == "OAuth" else ""
    oauth = {name.removeprefix(_OAUTH): value for name, value in options.items() if name.startswith(_OAUTH)}
    app = AzureSettings(client_id=oauth.get("client.id", ""))
    if provider == "MsiTokenProvider":
        return dataclasses.replace(app, is_managed_identity=True)
    if provider == "WorkloadIdentityTokenProvider" and app.client_id and "msi.tenant" in oauth:
        file, authority = oauth.get("token.file", _TOKEN_FILE), oauth.get("msi.authority", "")
        return dataclasses.replace(app, tenant=oauth["msi.tenant"], token_file=file, authority=authority)
    issuer = re.fullmatch(r"(https://[^/]+)/([^/]+)/oauth2(?:/v2\.0)?/token", oauth.get("client.endpoint", ""))
    if provider == "ClientCredsTokenProvider" and app.client_id and issuer and "client.secret" in oauth:
        return dataclasses.replace(app, authority=issuer[1], tenant=issuer[2], client_secret=oauth["client.secret"])
    raise NeedsSpark("only Hadoop's connector has the credentials that fs.azure.account.auth.type asks for")
