"""The direct ways to a metastore and to storage that Airflow's connections give."""

from __future__ import annotations

from typing import Any

from airflow_provider_layout.compat import conf
from airflow_provider_layout.engines.direct import Access
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.metastore import Metastore, glue_catalog, thrift_metastore
from airflow_provider_layout.stores.aws import Aws

# By the names that the Hive provider has for them.
_MECHANISMS = {"NOSASL": "none", "GSSAPI": "kerberos", "KERBEROS": "kerberos", "PLAIN": "plain", "LDAP": "plain"}


def access_of(metastore: Any, aws: Any, subject: str) -> Access:
    """Either connection may be None. One to Glue also serves S3, unless that has its own."""
    found, glue = _read(_metastore, metastore, subject) if metastore else (None, None)
    named = {"--metastore-conn-id": metastore, "--aws-conn-id": aws}
    flags = tuple(word for flag, connection in named.items() if connection for word in (flag, connection.conn_id))
    return Access(found, _read(_aws, aws, subject) if aws else glue or Aws(), glue, flags)


def _read(reader: Any, connection: Any, subject: str) -> Any:
    try:
        return reader(connection)
    except ValueError as error:
        cause = f"the connection {connection.conn_id} cannot be used: {error}"
        raise Refused(subject, cause, "Correct the connection.") from None


def _metastore(connection: Any) -> tuple[Metastore, Aws | None]:
    # Airflow's form saves a field that was left blank as "".
    extra = {name: value for name, value in connection.extra_dejson.items() if value not in ("", None)}
    if connection.conn_type == "aws":
        return glue_catalog(str(extra.get("catalog_id", "")), {}), _aws(connection)
    if connection.conn_type != "hive_metastore":
        raise ValueError("it needs the type hive_metastore, or aws for Glue")
    usual = "GSSAPI" if conf.get("core", "security", fallback="") == "kerberos" else "NOSASL"
    if not (auth := _MECHANISMS.get(str(extra.get("auth_mechanism", usual)).upper())):
        raise ValueError(f"its auth_mechanism is not one of {', '.join(_MECHANISMS)}")
    options = {name: extra[name] for name in ("timeout", "tls", "ca_file") if name in extra}
    options |= {"auth": auth, "service": extra.get("kerberos_service_name", "hive")}
    login = {"user": connection.login, "password": connection.password}
    return thrift_metastore(connection.host or "", options, port=connection.port, **login), None


def _aws(connection: Any) -> Aws:
    """By the Amazon provider's reading, so that roles and session factories work as in any other task."""
    if connection.conn_type != "aws":
        raise ValueError("it needs the type aws")
    try:
        from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook
    except ImportError:
        raise ValueError("its type needs the package apache-airflow-providers-amazon") from None

    class Found(AwsBaseHook):
        def get_connection(self, conn_id: str) -> Any:  # type: ignore[override]
            return connection  # If a second look-up failed, the provider would fall back to the machine's own role.

    hook = Found(connection.conn_id)
    endpoints = {name: url for name in ("s3", "glue") if (url := hook.conn_config.get_service_endpoint_url(name))}
    return Aws(lambda: hook.get_session(hook.region_name), endpoints, hook.verify)
