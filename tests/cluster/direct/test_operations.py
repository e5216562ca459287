"""Tests that describe the operations on Spark, run again on the direct engine. Spark stays the judge."""

from unittest import mock

import pytest

from airflow_provider_layout.submission.in_process import InProcess
from tests.catalogs import test_hive_buckets
from tests.operations import test_changes, test_drop, test_maintain, test_repair, test_retention, test_settling

root = test_retention.root


def core_tests(module):
    def is_core(test):
        marks = getattr(test, "pytestmark", [])
        return getattr(module, "pytestmark", None) == pytest.mark.core or any(mark.name == "core" for mark in marks)

    return {name: test for name, test in vars(module).items() if name.startswith("test_") and is_core(test)}


for module in (test_changes, test_drop, test_hive_buckets, test_maintain, test_repair, test_retention, test_settling):
    globals().update(core_tests(module))


@pytest.fixture
def given_metastore(metastore_uri):
    """A test would pass on Spark too, so none may go there for want of the direct way."""
    with mock.patch.object(InProcess, "_on_spark", autospec=True, side_effect=InProcess._on_spark) as on_spark:
        yield metastore_uri
    assert {call.args[2].reason for call in on_spark.call_args_list} <= {"no metastore is given"}
