"""The module's switches, secrets, prefixes and expiry, and what the loader makes of them."""

import re
import subprocess
from datetime import timedelta
from pathlib import Path

import functions_framework
import pytest

from loader.app.triggers.events import handle_event
from loader.cli.source import Source
from loader.intake.events.own import SWEEP
from loader.intake.events.parsing import FINALIZED
from loader.model.errors import ConfigError
from tests.deployment.tofu import REPOSITORY
from tests.support.clock import FakeClock
from tests.support.project import Project

SECRET = 'it\'s $HOME `id` "salt".\n'


@pytest.mark.full_size
def test_the_switches_leave_out_every_api_agent_grant_and_watcher(deployments):
    kinds = {it["type"] for it in deployments["single"].resources}
    assert not [
        it for it in kinds if re.search("_iam_|_access|project_service$|_agent|monitoring|logging", it)
    ]
    datasets = {it["dataset_id"] for it in deployments["single"].all("google_bigquery_dataset")}
    assert datasets == {"crm", "loader_staging", "loader_state", "loader_state_ledger"}


@pytest.mark.full_size
def test_the_shell_gets_a_secret_byte_for_byte_and_alerts_show_how(deployments):
    deployment = deployments["loader"]
    call = "secrets versions access 1 --secret salt --project acme-data"
    gcloud = f'gcloud() {{ [ "$*" = "{call}" ] && printf %s "$KEPT"; }}'
    script = f"{gcloud}\n{deployment.shell_exports}\nprintenv -0 SALT"
    assert subprocess.check_output(["sh", "-c", script], env={"KEPT": SECRET}, text=True) == f"{SECRET}\0"

    for policy in deployment.all("google_monitoring_alert_policy"):
        assert deployment.shell_exports.replace("${", "$${") in policy["documentation"][0]["content"]


def test_no_config_variable_can_take_a_name_that_the_server_reads():
    source = "".join(it.read_text() for it in Path(functions_framework.__file__).parent.rglob("*.py"))
    names = set(re.findall(r'(?:os\.environ(?:\.get\(|\[)|envvar=)"(\w+)"', source))
    listed = re.search(
        r"reserved_names = .*?\[(.*?)\]", (REPOSITORY / "terraform/variables.tf").read_text(), re.S
    )
    reserved = "|".join(re.findall(r'"(.*?)"', listed[1]))
    assert {"HOST", "DEBUG"} <= names
    assert [name for name in names if not re.fullmatch(reserved, name)] == []


def test_events_reconciling_and_commands_keep_to_a_shared_buckets_prefixes(emulators, tmp_path, monkeypatch):
    bucket = emulators.new_bucket()
    watched = {"LOADER_BUCKETS": f"gs://{bucket}/eu/ours/,gs://{bucket}/us/,gs://{bucket}/us/inner/"}
    config = "tables:\n  shop.items: {files: ['eu/**', 'us/inner/*', 'asia/*'], mode: append}"
    project = Project(tmp_path, config, emulators, environ=watched)
    project.invocation()
    for name in ("asia/1.csv", "eu/ours/1.csv", "eu/ours2/1.csv", "eu/theirs/1.csv", "us/inner/1.csv"):
        emulators.upload(bucket, name, "id\n1\n")

    handle_event(
        project.invocation(), FINALIZED, {"bucket": bucket, "name": "eu/theirs/1.csv", "generation": "1"}
    )
    assert [(line.event, "prefixes" in line.message) for line in project.log] == [("event_ignored", True)]

    # So short an invocation records files, and has no time to load them.
    handle_event(project.invocation(timedelta(seconds=40)), SWEEP, {"reconcile": True})
    recorded = sorted(line.fields["file"] for line in project.log if line.event == "file_recorded")
    assert recorded == [f"gs://{bucket}/eu/ours/1.csv", f"gs://{bucket}/us/inner/1.csv"]

    monkeypatch.setenv(*watched.popitem())
    assert [it.uri for it in Source.parse(f"gs://{bucket}").files(project.invocation().landing)] == recorded
    with pytest.raises(
        ConfigError, match="outside what LOADER_BUCKETS gives of that bucket: eu/ours/, us/\\."
    ):
        Source.parse(f"gs://{bucket}/asia/")
    project.close()


def test_the_daily_sweep_takes_old_bad_rows_out_of_the_history_and_leaves_their_loads(tmp_path):
    config = "tables:\n  shop.items: {files: '*.csv', mode: append, columns: {id: INT64}}"
    project = Project(tmp_path, config, clock=FakeClock(), environ={"LOADER_BAD_ROWS_DAYS": "30"})
    for value in ("old", "new"):
        project.clock.advance(timedelta(days=2))
        project.drop(f"{value}.csv", f"id\n{value}\n")
        project.run()
    project.clock.advance(timedelta(days=29))
    for data, left in (({}, [("new",), ("old",)]), ({"reconcile": True}, [("new",)])):
        handle_event(project.invocation(), SWEEP, data)
        assert project.rows("SELECT value FROM loader_state.bad_rows ORDER BY 1") == left
    assert project.rows("SELECT bad_row_count FROM loader_state.loads") == [(1,), (1,)]
    project.close()
