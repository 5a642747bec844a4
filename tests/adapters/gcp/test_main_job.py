"""Finalize events, posted to the real server, end as the right rows."""

import csv
import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.fault_proxy import is_load
from tests.support.function_server import function_server
from tests.support.processes import wait_until

LOADER = Path(sys.executable).with_name("loader")
TABLE = """
tables:
  {dataset}.sp500:
    files: "constituents_{{day}}.csv"
    as_of: "{{day}}"
    mode: upsert
    key: [Symbol]
    batch: {{interval: 5s}}
"""


@pytest.fixture
def files(public_data):
    files = sorted((public_data / "sp500").glob("*.csv"))
    assert len(files) == 12
    return files


def newest_rows(files):
    """The answer, worked out without the loader."""
    rows = {}
    for file in files:
        for row in csv.DictReader(file.read_text(encoding="utf-8").splitlines()):
            rows[row["Symbol"]] = [
                row["Symbol"],
                row["Security"],
                row["Headquarters Location"],
                int(row["CIK"]),
            ]
    return sorted(rows.values())


def query_rows(dataset, environ):
    sql = f"SELECT Symbol, Security, Headquarters_Location, CIK FROM {dataset}.sp500"
    done = subprocess.run(
        [LOADER, "query", sql, "--format", "json"], env=os.environ | environ, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return sorted(list(row.values()) for row in json.loads(done.stdout))


def all_loaded(server):
    assert server.logged("table_held") + server.logged("file_rejected") == []
    return len(server.logged("file_loaded")) >= 12


def check_log(server, files):
    loaded, commits = server.logged("file_loaded"), server.logged("batch_committed")
    assert sorted(line["file"].rsplit("/", 1)[1] for line in loaded) == [file.name for file in files]
    assert sum(line["inserted"] for line in commits) == 506
    assert {line["job_id"] for line in loaded} == {line["job_id"] for line in commits}
    assert all({"severity", "time", "message", "table", "batch", "bytes_billed"} <= set(it) for it in commits)


def test_embedded_the_server_wakes_itself_and_can_be_queried_meanwhile(tmp_path, files):
    (tmp_path / "loader.yaml").write_text(TABLE.format(dataset="market"))
    (tmp_path / "landing").mkdir()
    environ = {
        "LOADER_CONFIG": str(tmp_path / "loader.yaml"),
        "LOADER_STATE": str(tmp_path / "state"),
        "LOADER_BUCKETS": str(tmp_path / "landing"),
    }
    with function_server(tmp_path, environ) as server:
        for file in [*files, files[3]]:
            if not (copy := tmp_path / "landing" / file.name).exists():
                copy.write_bytes(file.read_bytes())
            server.finalize({"bucket": "landing", "name": file.name, "generation": "1"})
        wait_until(lambda: all_loaded(server), "the files that waited for batch.interval")
        rows = query_rows("market", environ)
    assert (len(rows), rows) == (506, newest_rows(files))
    check_log(server, files)


@pytest.mark.full_size
def test_on_googles_clients_in_reverse_order_with_cloud_tasks(tmp_path, files, emulators, tasks, bigquery):
    dataset, landing, state = emulators.new_dataset(), emulators.new_bucket(), emulators.new_bucket()
    config = f"project: ${{GOOGLE_CLOUD_PROJECT}}\nlocation: US\n{TABLE.format(dataset=dataset)}"
    emulators.upload(state, "loader.yaml", config)
    environ = {
        "K_SERVICE": "loader",
        "LOADER_CONFIG": f"gs://{state}/loader.yaml",
        "LOADER_STATE": f"gs://{state}/state",
        "LOADER_BUCKETS": f"gs://{landing}",
        "LOADER_TASKS_QUEUE": emulators.queue,
        "LOADER_URL": "http://127.0.0.1",
        "LOADER_INVOKER": "invoker@test-project.iam.gserviceaccount.com",
    }

    def deliver_wakeups():
        for task in tasks.take_due(datetime.now(UTC)):
            assert task.http_request.url == server.url
            server.post(dict(task.http_request.headers), task.http_request.body)
        return all_loaded(server)

    with function_server(tmp_path, environ) as server:
        events = [emulators.upload(landing, file.name, file.read_bytes()) for file in reversed(files)]
        for event in [*events, events[0]]:
            server.finalize(event)
        wait_until(deliver_wakeups, "the files that waited for batch.interval")
    rows = query_rows(dataset, environ)
    assert (len(rows), rows) == (506, newest_rows(files))
    check_log(server, files)
    assert len(bigquery.seen(is_load)) == len(server.logged("batch_committed"))


def test_an_event_for_a_busy_table_imports_only_the_storage_client(deploy, clock):
    cloud = deploy(batch={"interval": "1h"})
    cloud.drop("1.csv", "id,v\n1,a\n")
    event = cloud.project.drop("2.csv", "id,v\n2,b\n")
    script = f"""
import sys, main
from loader.app.entry import function
function.handle("google.cloud.storage.object.v1.finalized", {event!r})
heavy = "chardet pyarrow duckdb sqlglot google.cloud.bigquery google.cloud.tasks_v2".split()
print([name for name in [*heavy, "google.cloud.storage"] if name in sys.modules])
"""
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[3],
        env=os.environ | cloud.project.environ,
        text=True,
    )
    recorded, imported = output.splitlines()
    assert (json.loads(recorded)["event"], imported) == ("file_recorded", "['google.cloud.storage']")
    cloud.pass_time(hours=2)
    assert cloud.rows() == [(1, "a"), (2, "b")]
