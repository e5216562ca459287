"""Spark's private API, apart from ORC's jobs. What it returns is plain Python, or Java with a public API."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any

from py4j.java_gateway import JavaClass
from pyspark.sql import SparkSession


class Jvm:
    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self.session: Any = spark._jsparkSession
        self.gateway: Any = spark.sparkContext._gateway

    def type(self, name: str) -> Any:
        # Walking there from `spark._jvm` costs a round trip for each part of the name.
        return JavaClass(name, self.gateway._gateway_client)

    def plain(self, value: Any) -> Any:
        """A Java or Scala value, by one round trip. Iterating over one ends in an exception, which takes a hundred."""
        return json.loads(scala_mapper(self.gateway).writeValueAsString(value))

    @cached_property
    def hadoop_conf(self) -> Any:
        return self.session.sessionState().newHadoopConf()

    def settings(self) -> dict[str, str]:
        return dict(self.plain(self.session.conf().getAll()))

    def session_with(self, settings: Mapping[str, str]) -> SparkSession:
        """A copy of the session, so that the caller's own settings are never changed."""
        copy = SparkSession(self._spark.sparkContext, self.session.cloneSession())
        for key, value in settings.items():
            copy.conf.set(key, value)
        return copy

    def broadcast_threshold(self) -> int:
        return int(self.session.sessionState().conf().autoBroadcastJoinThreshold())


@cache
def scala_mapper(gateway: Any) -> Any:
    jackson = gateway.jvm.com.fasterxml.jackson
    mapper = jackson.databind.ObjectMapper().registerModule(jackson.module.scala.DefaultScalaModule())
    # Spark's records have other fields from one release to the next.
    return mapper.configure(jackson.databind.DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES, False)
