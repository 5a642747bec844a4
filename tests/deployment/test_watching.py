"""The metrics, alerts and log sink, against the lines that the deployed function wrote."""

import re
from collections import defaultdict

import pytest
from typer.main import get_command

from loader.cli.main import application
from tests.deployment.log_filters import entry, extract, matches

TWO_HOURS = 7200


@pytest.fixture
def entries(hosted):
    return [entry(hosted.deployment, line) for line in hosted.lines()]


def matching(log_filter, entries):
    """The entries that match, which must include each event that the filter names."""
    found = [it for it in entries if matches(log_filter, it)]
    named = re.findall(r'"(\w+)"', re.search(r"jsonPayload\.event=(\(.*?\)|\S+)", log_filter)[1])
    assert {it["jsonPayload"]["event"] for it in found} == set(named)
    return found


def log_alert(deployment, title):
    """Returns the metric that an alert counts, and the alert's text."""
    policies = deployment.all("google_monitoring_alert_policy")
    (policy,) = (it for it in policies if it["display_name"].endswith(title))
    query = policy["conditions"][0]["condition_prometheus_query_language"][0]["query"]
    name = re.search(r"logging_googleapis_com:user_(\w+)\{", query)[1]
    (metric,) = (it for it in deployment.all("google_logging_metric") if it["name"] == name)
    grouped_by = re.match(r"(?:sum by \((.*?)\))?", query)[1] or ""
    assert set(re.findall(r"\w+", grouped_by)) == set(metric["label_extractors"] or ())
    return metric, policy["documentation"][0]["content"]


def test_no_alert_shares_the_daily_allowance_of_a_policy_that_matches_log_lines(deployment):
    policies = deployment.all("google_monitoring_alert_policy")
    assert not [it["display_name"] for it in policies if it["conditions"][0]["condition_matched_log"]]


def test_each_metric_finds_its_lines_labels_and_values(deployment, entries):
    metrics = [it for it in deployment.all("google_logging_metric") if "_alert_" not in it["name"]]
    assert len(metrics) == 7
    for metric in metrics:
        for found in matching(metric["filter"], entries):
            for extractor in (metric["label_extractors"] or {}).values():
                assert extract(extractor, found), (metric["name"], extractor)
            if metric["value_extractor"]:
                assert isinstance(extract(metric["value_extractor"], found), int), metric["name"]


@pytest.mark.parametrize(
    ("title", "table"),
    [
        ("a file was rejected", "customers"),
        ("a file is held", "customers"),
        ("a table is held", "totals"),
        ("a delivery is overdue", "silent"),
    ],
)
def test_an_alert_names_the_table_to_ask_about(deployment, entries, title, table):
    condition, text = log_alert(deployment, title)
    for found in matching(condition["filter"], entries):
        filled = text
        for label, extractor in condition["label_extractors"].items():
            filled = filled.replace(f"${{metric_or_resource.label.{label}}}", extract(extractor, found))
        assert f"`loader status {deployment.environ['DATASET']}.{table}`" in filled
        assert "${" not in filled


def test_the_backlog_alert_fires_only_past_its_age(deployment, entries):
    condition, _ = log_alert(deployment, "a backlog is old")
    assert not [it for it in entries if matches(condition["filter"], it)]

    waiting = [it for it in entries if it["jsonPayload"]["event"] == "backlog" and it["jsonPayload"]["files"]]
    for it in waiting:
        it["jsonPayload"]["backlog_age_seconds"] += TWO_HOURS + 1
    assert matching(condition["filter"], entries) == waiting


def test_a_bucket_that_cannot_be_listed_raises_an_alert(deployment, entries):
    condition, _ = log_alert(deployment, "lost events are not being recovered")
    assert len(matching(condition["filter"], entries)) == 1


def test_the_silence_alert_watches_the_metric_that_each_sweep_feeds(deployment, entries):
    metric, _ = log_alert(deployment, "the sweep is silent")
    assert len(matching(metric["filter"], entries)) == 3


def test_each_subscription_has_an_alert_and_a_stuck_event_raises_one_within_the_hour(deployment):
    conditions = [it["conditions"][0] for it in deployment.all("google_monitoring_alert_policy")]
    thresholds = {
        tuple(re.findall(r'subscription(?:/|_id=")([\w-]+)"', it["filter"])): it["threshold_value"]
        for condition in conditions
        for it in condition["condition_threshold"]
    }
    events, dead = (deployment.named("google_pubsub_subscription", it) for it in ("events", "dead_letters"))
    assert thresholds["num_undelivered_messages", dead["name"]] == 0
    two_attempts = 2 * events["ack_deadline_seconds"] + int(events["retry_policy"][0]["maximum_backoff"][:-1])
    assert two_attempts <= thresholds["oldest_unacked_message_age", events["name"]] < 3600


def test_another_deployments_lines_match_nothing(deployments, entries):
    other = deployments["shared"]
    filters = [
        it["filter"] for it in other.all("google_logging_metric") + other.all("google_logging_project_sink")
    ]
    assert not [it for it in entries for log_filter in filters if matches(log_filter, it)]


def test_each_field_of_the_sink_has_one_type(deployment, entries):
    """Cloud Logging diverts an entry whose field does not fit the column that an earlier one made."""
    types = defaultdict(set)
    for found in matching(deployment.named("google_logging_project_sink", "history")["filter"], entries):
        for name, value in found["jsonPayload"].items():
            types[name].add(type(value))
    assert {"table", "file", "rows", "code", "job_id", "inserted"} <= set(types)
    assert {name: kinds for name, kinds in types.items() if len(kinds) > 1} == {}


def test_every_alert_gives_commands_that_exist(deployment):
    commands = get_command(application()).commands
    for policy in deployment.all("google_monitoring_alert_policy"):
        calls = re.findall(r"`loader (\w+)([^`]*)`", policy["documentation"][0]["content"])
        assert calls, policy["display_name"]
        for name, rest in calls:
            options = {option for parameter in commands[name].params for option in parameter.opts}
            assert set(re.findall(r"--\w+", rest)) <= options
