"""The environment that `make test-floors` makes, and what is left out of it."""

import importlib
import json
import pkgutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

import airflow_provider_layout
from airflow_provider_layout.cli.main import main

PROJECT = metadata.distribution("airflow-provider-layout")


def floor_of(specifiers):
    [floor] = (Version(specifier.version) for specifier in specifiers if specifier.operator == ">=")
    return floor


def test_each_dependency_is_at_its_floor():
    required = [Requirement(line) for line in PROJECT.requires]
    needed = [item for item in required if not item.marker or item.marker.evaluate({"extra": "openlineage"})]

    installed = {item.name: Version(metadata.version(item.name)) for item in needed}
    assert installed == {item.name: floor_of(item.specifier) for item in needed}, "Run `make pins`."
    assert sys.version_info[:2] == floor_of(SpecifierSet(PROJECT.metadata["Requires-Python"])).release


def test_the_floors_fit_each_other():
    subprocess.run([sys.executable, "-m", "pip", "check"], check=True)


def test_every_module_of_the_wheel_imports_but_those_that_wrap_an_extra():
    assert Path(airflow_provider_layout.__file__).is_relative_to(sys.prefix)
    lacking = {}
    for module in pkgutil.walk_packages(airflow_provider_layout.__path__, "airflow_provider_layout."):
        try:
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)
        except ModuleNotFoundError as error:
            lacking[module.name.partition(".")[2]] = error.name.partition(".")[0]
    assert lacking == {
        "catalogs.iceberg.manifests": "pyiceberg",
        "stores.azure.client": "azure",
        "stores.azure.credentials": "azure",
        "stores.gcs.client": "google",
        "stores.gcs.credentials": "google",
    }


def test_spark_connect_is_refused_with_what_to_install(monkeypatch, capsys):
    monkeypatch.setenv("AIRFLOW_CONN_CONNECT", json.dumps({"conn_type": "spark_connect", "host": "127.0.0.1"}))
    assert main(["check-partitions", "db.t", "--partitions", "p=1", "--spark-conn-id", "connect", "--json"]) == 1

    error = json.loads(capsys.readouterr().out)["error"]
    assert (error["kind"], "pyspark[connect]" in error["remedy"]) == ("Refused", True)
