"""Every command on the emulators, for an operator who has exactly the Terraform module's grants."""

import re

import pytest
import requests
from typer.main import get_command

from loader.adapters.gcp.permissions import Resource
from loader.cli.check.cloud import checking
from loader.cli.main import application
from tests.reports.pages.reading import Page
from tests.support.fault_proxy import ALWAYS, edit_reply, endpoint, is_job_get, refuse
from tests.support.iam import Grants

ITEMS = "files: '*.csv', mode: upsert, key: [id], columns: {code: %s}"
SUFFIXES = ("", "_staging", "_state", "_state_ledger")
ROWS = "SELECT id, code FROM DS.items ORDER BY id"


@pytest.fixture
def grants(cloud, storage, bigquery):
    """Makes the datasets, as the module does, and refuses whatever the runtime account may not do."""
    project, names = cloud.emulators.project, [f"{cloud.dataset}{it}" for it in SUFFIXES]
    for name in names:
        body = {"datasetReference": {"datasetId": name}, "location": "US"}
        url = f"{cloud.emulators.bigquery_url}/bigquery/v2/projects/{project}/datasets"
        requests.post(url, json=body).raise_for_status()
    visible = {"datasets": [{"datasetReference": {"datasetId": name}} for name in names]}
    bigquery.on(endpoint("GET", "/datasets$"), edit_reply(lambda listing: visible), ALWAYS)
    places = {
        Resource.PROJECT: {project},
        Resource.DATASETS: {f"{project}/datasets/{name}" for name in names},
        Resource.STATE_BUCKET: {cloud.state_bucket},
        Resource.LANDING_BUCKETS: {cloud.bucket},
    }
    return Grants(places, storage, bigquery)


@pytest.mark.full_size
def test_every_command_works(cloud, grants, monkeypatch):
    typed = set()

    def loader(command, *words, status=0):
        typed.add(command)
        return cloud(command, *words, status=status)

    first = cloud.drop("1.csv", "id,code\n1,007\n2,8\n")
    loader("init", first)
    loader("schema")
    cloud.configure({"items": ITEMS % "INT64"})
    loader("plan", first)
    loader("run", cloud.source)
    second, bad = cloud.drop("2.csv", "id,code\n2,9\n"), cloud.drop("3.csv", "id,code\n3,x\n")
    loader("plan", second)
    loader("run", cloud.source, status=1)
    loader("retry", bad, status=1)
    loader("skip", bad)
    loader("status")
    loader("report", "--out", "report.html")
    loader("dbt-sources")
    loader("wait", second)
    loader("verify")
    loader("blame", "DS.items", "id=2")
    loader("restore", "DS.items", "--at", "2999-01-01", "--into", "DS.restored")
    loader("erase", "DS.items", "id=3", "--yes")
    loader("undo", second, "--yes")
    cloud.configure({"items": ITEMS % "STRING"})
    loader("migrate", "DS.items", "--yes")
    loader("rebuild", "DS.items", cloud.source, "--yes")
    assert loader("query", ROWS, "--json").json == [{"id": 1, "code": "007"}, {"id": 2, "code": "8"}]
    assert grants.refused == []

    monkeypatch.setattr(checking, "CASES", {})
    monkeypatch.setattr(checking, "TRIALS", {})
    monkeypatch.setattr(checking, "ASSUMPTIONS", {})
    loader("check", "--cloud")
    assert [it.split()[0] for it in grants.refused] == ["bigquery.datasets.insert"]  # It then uses staging.
    assert typed == set(get_command(application()).commands)


def test_a_migration_that_may_not_list_row_policies_names_the_permission(cloud, bigquery):
    cloud.configure({"items": ITEMS % "INT64"})
    cloud.drop("1.csv", "id,code\n1,007\n")
    cloud.run()
    cloud.configure({"items": ITEMS % "STRING"})
    bigquery.on(endpoint("GET", "rowAccessPolicies$"), refuse(403, "accessDenied", "Denied"), ALWAYS)
    refused = cloud("migrate", "DS.items", "--yes", status=1)
    assert "bigquery.rowAccessPolicies.list" in refused.out + refused.err
    assert cloud.rows(ROWS) == [(1, 7)]


def test_the_report_shows_what_bigquery_billed_for_each_batch(cloud, bigquery):
    def billed(job):
        sql = job["configuration"].get("query", {}).get("query", "")
        if re.match(r"INSERT INTO \S+`items`", sql):
            job["statistics"]["query"]["totalBytesBilled"] = str(2 * 1024**4)
        return job

    bigquery.on(is_job_get, edit_reply(billed), ALWAYS)
    cloud.configure({"items": "files: '*.csv', mode: append"})
    for batch in (("1.csv", "2.csv"), ("3.csv",)):  # The two files of one batch share its bill.
        for name in batch:
            cloud.drop(name, f"name\n{name}\n")
        cloud.run()
    cloud("report", "--out", "report.html")
    page = Page((cloud.root / "report.html").read_text())
    assert re.search(r"Billed (.*?), about (\S+)", page.table(f"{cloud.dataset}.items").text).groups() == (
        "4.00 TiB",
        "$25.00",
    )
