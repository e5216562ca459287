"""A policy file as people write it, rightly and wrongly."""

import json
import re

import jsonschema
import pytest
import yaml

from airflow_provider_layout.cli.main import main
from airflow_provider_layout.planning.rules import Rules
from airflow_provider_layout.policy.loading import PolicyError, load_policy
from airflow_provider_layout.policy.schema import json_schema
from tests.doors import ROOT

CLEAN = """\
start_date: "2024-01-31"
max_bytes: 1GB
defaults:
  target_file_size: 256MB
tables:
  db.events:
    retention: 90d
  db.orders:
    bucket_by: [id]
    num_buckets: 10
"""
JOINED = """\
tables:
  db.a: {num_buckets: 8, bucket_by: [x, y]}
  db.b: {num_buckets: 8, bucket_by: [x, y]}
joins:
  ab:
    tables: [db.a, db.b]
    join_keys: [x, y]
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "policy.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_policy(path)

    return load


def meaning(policy):
    rules = policy.cascade()
    return policy.start_date, policy.max_bytes, {name: rules.settle(name) for name in rules.names}


def test_a_clean_file_means_what_it_says(load):
    start, budget, tables = meaning(load(CLEAN))
    assert (str(start), budget) == ("2024-01-31", 2**30)
    assert tables == {
        "db.events": {"target_file_size": 256 * 2**20, "retention": "90d"},
        "db.orders": {"target_file_size": 256 * 2**20, "bucket_by": ["id"], "num_buckets": 10},
    }


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        "---\n" + CLEAN.rstrip(),
        *(
            CLEAN.replace('"2024-01-31"', day)
            for day in ("2024-01-31", "2024/1/31", "31.01.2024", "1/31/2024", "31 Jan 2024", "January 31, 2024")
        ),
        CLEAN + "# \u201cPasted\u201d\xa0# from a wiki\n",
        CLEAN.replace("256MB", "256 mb").replace("1GB", "1GiB").replace("90d", "90 days"),
        CLEAN.replace("90d", "90\xa0days"),
        CLEAN.replace("db.events", "DB.Events").replace("db.orders", '"spark_catalog.`db`.`orders`"'),
        CLEAN.replace("[id]", "id").replace("10", "010"),
        "x-old: &old {retention: 90d}\n" + CLEAN.replace("retention: 90d", "<<: *old"),
        CLEAN + "joins:\n  # none yet\n",
    ],
)
def test_how_it_is_typed_or_saved_changes_nothing(load, typed):
    assert meaning(load(typed)) == meaning(load(CLEAN))


def test_yaml_guesses_no_types(load):
    policy = load("tables:\n  db.t:\n    bucket_by: [no, on, 2024-01-01, 1e3]\n    repair: none\n")
    assert policy.rules() == {"db.t": {"bucket_by": ["no", "on", "2024-01-01", "1e3"], "repair": "none"}}


def test_tables_may_be_a_plain_list(load):
    assert load("tables:\n  - db.a\n  - logs.*\n").rules() == {"db.a": {}, "logs.*": {}}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (CLEAN.replace("target_file_size", "target_size"), "line 4: defaults > target_size: .*mean target_file_size"),
        (CLEAN.replace("retention", "older_than"), "line 7: tables > db.events > older_than: .*mean retention"),
        (CLEAN + "    num_buckets: 12\n", "line 11: tables > db.orders > num_buckets: .*twice, first on line 10"),
        (CLEAN + "  db.events:\n", "line 11: tables > db.events: it is given twice, first on line 6"),
        (CLEAN + "  DB.EVENTS:\n", "line 11: tables > DB.EVENTS: it is the same as db.events"),
        (CLEAN.replace("90d", "90"), "line 7: tables > db.events > retention: '90' is not a duration with a unit"),
        (CLEAN.replace("90d", "3M"), "retention: '3M' may mean minutes or months"),
        (CLEAN.replace("90d", "6m"), "retention: '6m' may mean minutes or months"),
        (CLEAN + "    max_bytes: off\n", "max_bytes: 'off' is not a size"),
        (CLEAN + "    sort_by: none\n", r"sort_by: for no columns, write \[\]"),
        (JOINED.replace("8,", "8, approve_rebucket: yes,", 1), "joins > ab: only db.a has approve_rebucket"),
        (CLEAN.replace("90d", "0"), "retention: 0 would drop every partition"),
        (CLEAN.replace(" 90d", ""), "retention: it has no value"),
        (CLEAN.replace("256MB", "256"), "target_file_size: '256' has no unit. Write 256MB"),
        (CLEAN.replace("10", "ten"), "line 10: tables > db.orders > num_buckets: 'ten' is not a whole number"),
        (CLEAN.replace("db.events", "events"), "line 6: tables > events: 'events' is neither a name such as db.events"),
        (CLEAN + "retention: 1d\n", "line 11: retention: it belongs under defaults"),
        (CLEAN + "    db.other:\n", "db.other: a table belongs directly under tables"),
        (CLEAN + "    delete_data: true\n", "line 11: .*delete_data: it has no use without retention"),
        (CLEAN + "    cluster_by: [v]\n", "line 8: tables > db.orders: cluster_by is for a table with no buckets"),
        (CLEAN + "schedule: nightly\n", "schedule: 'nightly' is not a cron expression"),
        (CLEAN + "schedule: @daily\n", "line 11: it is not valid YAML.*put quotes around"),
        (CLEAN + "timezone: Mars/Base\n", "timezone: 'Mars/Base' is not a time zone"),
        (CLEAN.replace("  db.events", "\tdb.events"), "line 6: it is not valid YAML.*Indent with spaces"),
        (CLEAN.replace("90d", "90d # é").encode("cp1252"), "line [78]: .*Save it as UTF-8"),
        ("tables:\n  - db.a:\n      repair: add\n", "line 1: tables: expected lines such as `db.events:`.*no dashes"),
        (CLEAN.replace("retention: ", "retention:\xa0"), "line 7: it has a no-break space"),
        (f"```yaml\n{CLEAN}```", "line 1: it has a Markdown fence"),
        (CLEAN.replace("  db.events", "\tdb.events"), "line 6: it is indented with a tab"),
        (CLEAN + "    work_dir: /lake/work\xa0# ours\n", "line 11: .*work_dir: a no-break space would be read"),
        (JOINED + "    where: \"city = 'New\xa0York'\"\n", "line 8: joins > ab > where: a no-break space"),
        (CLEAN.replace("[id]", "[\u201cid\u201d]"), "line 9: .*bucket_by > 0: its quotes would be read as part"),
        (CLEAN.replace("2024-01-31", "01/02/2024"), "start_date: '01/02/2024' may mean 2024-01-02 or 2024-02-01"),
        (CLEAN.replace("2024-01-31", "01/02/24"), "start_date: '01/02/24' is not a date such as 2024-01-31"),
        ("", "it is empty"),
        ("# Nothing yet.\n", "has only comments"),
        ("nightly\n", "expected lines such as `tables:`"),
        ("schedule: none\n", "tables: there are none"),
        (JOINED.replace("join_keys", "on"), "line 7: joins > ab > on: .*mean join_keys"),
        (JOINED.replace("8", "16", 1), r"line 5: joins > ab: .*different num_buckets \(db.a 16, db.b 8\)"),
        (JOINED.replace("[x, y]", "[y, x]", 1), "joins > ab: db.a and db.b declare bucket_by in different orders"),
        (JOINED.replace("[x, y]", "[x]", 2), "joins > ab: db.a declares bucket_by x and is joined on x, y"),
        (JOINED.replace("db.b: {num_buckets: 8", "db.*: {num_buckets: 4"), r"\(db.a 8, db.b 4\)"),
        ("tables:\n  db.a*: {retention: 1d}\n  db.*b: {retention: 2d}\n  db.ab:\n", "line 4: .*differ in retention"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(load, content, said):
    with pytest.raises(PolicyError) as raised:
        load(content)
    assert re.search(rf"policy\.yaml.*{said}", str(raised.value))


def test_specs_may_differ_where_the_joins_settings_allow_it(load):
    coalescing = "    join_conf: {spark.sql.bucketing.coalesceBucketsInJoin.enabled: true}\n"
    assert load(JOINED.replace("8", "16", 1) + coalescing).joins["ab"].tables == ("db.a", "db.b")


BOMB = "x-0: &a0 [a, a]\n" + "".join(f"x-{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (CLEAN + "#" * 5 * 2**20, "larger than 5.0 MB"),
        (BOMB + CLEAN, "aliases repeat too much"),
        ("tables: &loop\n  db.a: *loop\n", "refer to themselves"),
        ("tables: " + "[" * 10**6, "nested too deeply|nesting depth"),
    ],
    ids=["size", "bomb", "loop", "depth"],
)
def test_a_runaway_file_is_refused(load, content, said):
    with pytest.raises(PolicyError, match=said):
        load(content)


@pytest.mark.parametrize(
    "line",
    ["spark_conf: {a.secret: hunter2", "spark_conf: [hunter2]", "spark_cnf: {a: hunter2}", "spark_conf: a=hunter2"],
)
def test_no_mistake_quotes_a_credential(load, line):
    with pytest.raises(PolicyError) as raised:
        load(CLEAN + line)
    assert "hunter2" not in str(raised.value)


def test_the_narrowest_rule_wins_each_key_in_any_order():
    given = {"logs.*": {"retention": "30d", "repair": "sync"}, "logs.audit_*": {"retention": None}, "*.*": {"a": 1}}
    for rules in (given, dict(reversed(given.items()))):
        settled = Rules({"retention": "1d", "b": 2}, rules | {"logs.audit_eu": {"a": 3}}).settle("logs.audit_eu")
        assert settled == {"retention": None, "repair": "sync", "a": 3, "b": 2}


def test_an_excluded_table_takes_nothing_from_a_pattern(load):
    rules = load("tables:\n  logs.*: {retention: 30d}\n  logs.audit: {min_age: 5m}\nexclude: [logs.a*]").cascade()
    assert (rules.settle("logs.audit"), rules.governs("logs.`a-b`")) == ({"min_age": "300s"}, False)


def test_the_published_schema_is_current_and_tells_right_from_wrong():
    published = json.loads((ROOT / "docs/policy.schema.json").read_text())
    assert published == json.loads(json_schema()), "run `make schema`"
    for text in (CLEAN, JOINED, (ROOT / "dags/layout_policy.yaml").read_text()):
        jsonschema.validate(yaml.safe_load(text), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(CLEAN.replace("retention", "retension")), published)


def test_the_command_checks_a_policy(tmp_path, capsys):
    (path := tmp_path / "policy.yaml").write_text(CLEAN)
    assert main(["check-policy", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["tables"][0]["rule"]["retention"] == "90d"
    assert main(["check-policy", str(tmp_path / "absent.yaml")]) == 2
    assert "absent.yaml: it cannot be read" in capsys.readouterr().err


def test_a_rule_has_its_own_scope_time_and_spark_settings(load):
    keys = "retention: 7 years", "where: dt > '2020'", "max_duration: 30min", "spark_conf: {spark.executor.memory: 8g}"
    own = "\n    ".join(keys)
    assert meaning(load(CLEAN.replace("retention: 90d", own)))[2]["db.events"] == {
        "target_file_size": 256 * 2**20,
        "retention": "7 years",
        "where": "dt > '2020'",
        "max_duration": "1800s",
        "spark_conf": {"spark.executor.memory": "8g"},
    }


def test_a_credential_in_a_rule_is_refused_and_not_quoted(load):
    with pytest.raises(PolicyError, match="holds a credential") as raised:
        load(CLEAN.replace("retention: 90d", "spark_conf: {spark.hadoop.fs.s3a.secret.key: hunter22}"))
    assert "hunter22" not in str(raised.value)


@pytest.mark.parametrize("key", ["accept_broadcast: true", "on_shuffle: warn"])
def test_a_join_group_that_accepts_it_may_declare_different_buckets(load, key):
    unequal = JOINED.replace("db.b: {num_buckets: 8", "db.b: {num_buckets: 3")
    with pytest.raises(PolicyError, match="different num_buckets"):
        load(unequal)
    assert load(f"{unequal}    {key}\n").joins["ab"].given().keys() == {"tables", "join_keys", key.partition(":")[0]}
