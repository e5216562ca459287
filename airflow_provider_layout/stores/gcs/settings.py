"""What Hadoop's settings say about Google Cloud Storage, as far as Google's library can follow them."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Mapping

from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.stores.objects.settings import KEYSTORE, CloudSettings, require_followed

_KEY_FILE, _IMPERSONATE = "auth.service.account.json.keyfile", "auth.impersonation.service.account"
_FEDERATION_FILE = "auth.workload.identity.federation.credential.config.file"
_FILE_BY_TYPE = {
    "": _KEY_FILE,
    "SERVICE_ACCOUNT_JSON_KEYFILE": _KEY_FILE,
    "WORKLOAD_IDENTITY_FEDERATION_CREDENTIAL_CONFIG_FILE": _FEDERATION_FILE,
}
_INLINE = {"email": "client_email", "private.key.id": "private_key_id", "private.key": "private_key"}
_FOLLOWED = (
    *("auth.type", "auth.service.account.enable", "auth.null.enable", _KEY_FILE, _FEDERATION_FILE, _IMPERSONATE),
    *(f"auth.service.account.{name}" for name in _INLINE),
    "storage.root.url",
)
_MATTERS = re.compile(
    r"auth|delegation|encryption|proxy|token|config\.override|universe|storage\.http\.headers|write\.kms"
    r"|requester\.pays\.mode|storage\.service\.path"
)
_DEFAULTS = {"requester.pays.mode": "DISABLED", "storage.service.path": "storage/v1/"}


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class GcsSettings(CloudSettings):
    """With no credentials, those are Google's Application Default Credentials."""

    kind = "gcs"
    is_anonymous: bool = False
    key_file: str = ""
    key: str = ""
    """What such a file would hold."""
    impersonate: str = ""
    """Service accounts, between commas. Each may act as the next, and the last is the one to act as."""


def gcs_settings(root: str, hadoop: Mapping[str, str], connection: GcsSettings | None) -> GcsSettings:
    if not re.fullmatch(r"gs://[a-z0-9][a-z0-9._-]*", root):
        raise NeedsSpark("its location does not begin with the plain name of a bucket")
    options = {
        name.removeprefix(prefix): value
        for prefix in ("google.cloud.", "fs.gs.")
        for name, value in hadoop.items()
        if name.startswith(prefix) and value and value != _DEFAULTS.get(name.removeprefix(prefix))
    }
    require_followed(options, "fs.gs.", _MATTERS, _FOLLOWED)
    settings = _credentials(options)
    if settings is None and hadoop.get(KEYSTORE) and options.get("auth.service.account.email"):
        raise NeedsSpark(f"only Hadoop's connector follows {KEYSTORE}")
    settings = settings or connection or GcsSettings()
    return dataclasses.replace(
        settings,
        endpoint=options.get("storage.root.url", "").rstrip("/"),
        impersonate=options.get(_IMPERSONATE, settings.impersonate),
        page_size=options.get("list.max.items.per.call", ""),
    )


def _credentials(options: Mapping[str, str]) -> GcsSettings | None:
    """By the names of the connector's releases 2 and 3. None if they leave it to the machine."""
    kind = options.get("auth.type", "").upper()
    is_off = options.get("auth.service.account.enable", "").lower() == "false"
    if kind == "UNAUTHENTICATED" or (not kind and is_off and options.get("auth.null.enable", "").lower() == "true"):
        return GcsSettings(is_anonymous=True)
    if file := options.get(_FILE_BY_TYPE.get(kind, "")):
        return GcsSettings(key_file=file)
    if kind not in ("", "COMPUTE_ENGINE", "APPLICATION_DEFAULT"):
        raise NeedsSpark("only Hadoop's connector follows this fs.gs.auth.type")
    if not kind and options.get("auth.service.account.private.key"):
        key = {field: options.get(f"auth.service.account.{name}", "") for name, field in _INLINE.items()}
        key |= {"type": "service_account", "token_uri": "https://oauth2.googleapis.com/token"}
        return GcsSettings(key=json.dumps(key | {"private_key": key["private_key"].replace("\\n", "\n")}))
    return None
