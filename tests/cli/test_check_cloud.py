import json
from contextlib import closing
from dataclasses import replace

import pytest
import requests

from loader.cli.check.cloud import assumptions, checking
from loader.cli.check.cloud.mode_cases import CASES
from loader.cli.check.cloud.scratch import ScratchArea
from loader.config.settings.modes import MODES
from loader.replay.requests import Migrate
from tests.support import fault_proxy as faults
from tests.support.column_rules import TAG, ColumnRules
from tests.support.fault_proxy import ALWAYS, endpoint, refuse, statement
from tests.support.project import Project
from tests.support.repository import FULL_SIZE

STREAMED = "streamed rows block an update, recognisably, and no insert"
BLOCKS = "key ranges in a MERGE prune the blocks of a clustered table"
BUFFER = "UPDATE or DELETE statement over table t would affect rows in the streaming buffer"


@pytest.fixture
def deployed(cloud):
    cloud.configure({"items": "files: '*.csv', mode: append, notify: loads"})
    for dataset in (cloud.dataset + it for it in ("", "_staging", "_state", "_state_ledger")):
        resource = {"datasetReference": {"datasetId": dataset}, "location": "US"}
        resource["access"] = [{"role": "OWNER", "specialGroup": "projectOwners"}]
        requests.post(datasets_url(cloud), json=resource).raise_for_status()
    return cloud


@pytest.fixture
def only(monkeypatch):
    """Leaves out the modes and assumptions that a test is not about."""

    def keep(*names):
        for attribute in ("CASES", "ASSUMPTIONS", "TRIALS"):
            kept = {name: it for name, it in getattr(checking, attribute).items() if name in names}
            monkeypatch.setattr(checking, attribute, kept)

    return keep


def datasets_url(cloud):
    return f"{cloud.emulators.bigquery_url}/bigquery/v2/projects/{cloud.emulators.project}/datasets"


def leftovers(cloud):
    def listed(url, key):
        return requests.get(url).json().get(key) or []

    datasets = [
        it["datasetReference"]["datasetId"]
        for it in listed(f"{datasets_url(cloud)}?maxResults=9999", "datasets")
    ]
    own = [it for it in datasets if it.startswith(cloud.dataset)]
    objects = listed(f"{cloud.emulators.storage_url}/storage/v1/b/{cloud.state_bucket}/o", "items")
    return [
        *(it for it in datasets if it.startswith("loader_check")),
        *(table["id"] for it in own for table in listed(f"{datasets_url(cloud)}/{it}/tables", "tables")),
        *(it["name"] for it in objects if it["name"] != "loader.json"),
    ]


def rewritten(old, new):
    return lambda proxy, request: proxy.forward(replace(request, body=request.body.replace(old, new)))


def checks(cloud, status):
    return {it["name"]: it for it in cloud("check", "--cloud", "--json", status=status).json["checks"]}


def test_the_cases_cover_every_mode():
    assert {case.settings["mode"] for case in CASES.values()} == set(MODES)


@pytest.mark.parametrize("name", CASES)
def test_each_case_expects_what_the_loader_gives(tmp_path, name):
    case = CASES[name]
    settings = {"files": "{day}.*", "as_of": "{day}", **case.settings}
    with closing(Project(tmp_path, json.dumps({"tables": {"a.t": settings}}))) as project:
        for day, text in case.files.items():
            project.drop(f"2025-01-{day:02}.txt", text)
            project.run()
        if case.undone:
            project.undo("a.t", f"2025-01-{case.undone:02}.txt")
        if case.migrated and case.rebuilt:
            project.configure(json.dumps({"tables": {"a.t": {**settings, **case.migrated}}}))
            project.restate("a.t", Migrate())
            project.configure(json.dumps({"tables": {"a.t": {**settings, **case.migrated, **case.rebuilt}}}))
            project.rebuild("a.t")
        where = "WHERE d IS NOT NULL" if "partition_by" in settings else ""
        assert project.rows(f"SELECT {case.columns} FROM a.t {where} ORDER BY 1") == case.rows


def test_a_sound_deployment_passes_and_is_left_as_it_was(deployed, bigquery, only):
    """With LOADER_TEST_FULL_SIZE=1 it takes all cases to the emulator, which needs a minute or more."""
    if not FULL_SIZE:
        longer = [name for name, case in CASES.items() if case.migrated or case.history]
        only(*checking.ASSUMPTIONS, *checking.TRIALS, "append, by a load job", *longer)
    # The emulator has no streaming buffer and no byte cap.
    bigquery.on(statement("UPDATE .*_streamed"), faults.fail_job("invalidQuery", BUFFER))
    bigquery.on(
        statement("UPDATE .*_capped"), faults.fail_job("bytesBilledLimitExceeded", "Query exceeded limit")
    )
    absent = faults.fail_job("notFound", "Not found: URI gs://b/missing.parquet")  # It says `invalid`.
    bigquery.on(lambda it: faults.is_load(it) and b"missing.parquet" in it.body, absent)
    # It also lists the rows of a table that a policy filters.
    bigquery.on(endpoint("GET", "_filtered/data$"), refuse(403, "accessDenied", "Row access policies apply"))
    # And it runs a MERGE as a join, in which it overlooks the partition filter.
    bigquery.on(endpoint("POST", "/tables$"), rewritten(b'Filter": true', b'Filter": false'), ALWAYS)

    found = checks(deployed, 0)

    tried = {name: it for name, it in found.items() if it["group"] != "path"}
    assert {name: it["detail"] for name, it in tried.items() if it["state"] != "ok"}.keys() <= {
        "constants in a MERGE prune partitions",  # Nor does it prune.
        BLOCKS,  # Nor does it bill.
        f"write to {deployed.dataset}.items",  # It does not exist yet.
    }
    assert [name for name, it in found.items() if it["group"] == "mode"] == [
        *checking.CASES,
        *checking.TRIALS,
    ]
    assert deployed.emulators.pubsub.messages[-1].attributes["event"] == "check"
    assert leftovers(deployed) == []


@pytest.mark.parametrize(("with_ranges", "state"), [(10, "ok"), (90, "warning")])
def test_key_ranges_are_judged_by_the_bytes_billed(deployed, only, monkeypatch, with_ranges, state):
    def run_and_bill(scratch, sql, run=ScratchArea.run, **options):
        return replace(run(scratch, sql, **options), bytes_billed=with_ranges if ">= 500" in sql else 100)

    only(BLOCKS)
    monkeypatch.setattr(ScratchArea, "run", run_and_bill)
    monkeypatch.setattr(assumptions, "_THOUSANDS_OF_ROWS", 1)
    assert checks(deployed, 0)[BLOCKS]["state"] == state


def test_each_target_is_tried_by_dry_runs(deployed, bigquery, only):
    only()
    tagged = [{"name": "id", "type": "INT64"}, {"name": "ssn", "type": "STRING", "policyTags": TAG}]
    (deployed.root / "tagged.json").write_text(json.dumps(tagged))
    keyed = "mode: upsert, key: [id], files: "
    deployed.configure({"big": keyed + "b", "secret": keyed + "s", "new": keyed + "n, schema: tagged.json"})
    for name, fields in (("big", tagged[:1]), ("secret", tagged)):
        table = {"tableReference": {"tableId": name}, "schema": {"fields": fields}}
        requests.post(f"{datasets_url(deployed)}/{deployed.dataset}/tables", json=table).raise_for_status()
    ColumnRules(bigquery)
    denied = (
        "User has neither fine-grained reader nor masked get permission to get data protected by policy tag"
    )
    bigquery.on(statement("MERGE .*ssn"), refuse(403, "accessDenied", denied))
    ten_gigabytes = {"statistics": {"query": {"totalBytesProcessed": str(10**10)}}}
    bigquery.on(statement("MERGE .*big"), faults.edit_reply(lambda job: job | ten_gigabytes), ALWAYS)

    found = {name.replace(f"{deployed.dataset}.", ""): it for name, it in checks(deployed, 1).items()}

    assert {name: it["state"] for name, it in found.items() if it["group"] == "target"} == {
        "write to big": "ok",
        "the cost of big": "warning",
        "write to secret": "ok",
        "read all of secret": "warning",
        "protect new columns of new": "failed",
        "write to new": "skipped",
    }
    assert "14.4 TB a day" in found["the cost of big"]["detail"]
    assert found["read all of secret"]["missing"][0]["role"].endswith("FineGrainedReader")
    assert found["protect new columns of new"]["missing"][0]["permission"].endswith("setCategory")
    assert all(it.json()["configuration"]["dryRun"] for it in bigquery.seen(statement("`(big|secret)`")))


def test_each_missing_permission_is_named_with_its_role(deployed, bigquery, storage):
    storage.on(endpoint("GET", f"/b/{deployed.bucket}/o$"), refuse(403, "forbidden", "Forbidden"), ALWAYS)
    denied = "x does not have storage.objects.create access to the Google Cloud Storage object."
    storage.on(endpoint("POST", deployed.state_bucket), refuse(403, "forbidden", denied), ALWAYS)
    bigquery.on(faults.is_job_insert, refuse(403, "accessDenied", "Access Denied: Project p"), ALWAYS)
    bigquery.on(endpoint("PATCH", "_state/tables"), refuse(403, "accessDenied", "Access Denied"), ALWAYS)

    lines = deployed("check", "--cloud", status=1).out.splitlines()

    assert [line for line in lines if line.startswith("Missing")] == [
        "Missing storage.objects.create: grant roles/storage.objectUser on the state bucket.",
        "Missing storage.objects.list: grant roles/storage.objectViewer on each landing bucket.",
        "Missing bigquery.jobs.create: grant roles/bigquery.jobUser on the project.",
        "Missing bigquery.tables.update: grant roles/bigquery.dataEditor on "
        "the loader's and the target datasets.",
    ]
    assert leftovers(deployed) == []


def test_an_account_that_may_not_make_datasets_uses_the_staging_one(deployed, bigquery, only):
    only("replace")
    bigquery.on(endpoint("POST", "/datasets$"), refuse(403, "accessDenied", "Access Denied"), ALWAYS)
    found = checks(deployed, 0)
    assert found["make a scratch dataset"]["state"] == "skipped"
    assert found["replace"]["state"] == "ok"
    assert leftovers(deployed) == []


def test_what_differs_from_the_loaders_assumptions_fails(deployed, bigquery, only):
    counts = "a statement reports the rows it changed"
    only(STREAMED, counts, "sql", "replace")
    deployed.emulators.pubsub.missing_topics.add(
        topic := f"projects/{deployed.emulators.project}/topics/gone"
    )
    deployed.configure({"items": f"files: '*.csv', mode: append, notify: {topic}"})

    load_denied = "Access Denied: Permission storage.buckets.get denied"
    bigquery.on(statement("UPDATE .*_streamed"), faults.fail_job("invalidQuery", "Reworded by Google"))
    bigquery.on(statement("UPPER"), rewritten(b"UPPER(", b"LOWER("), ALWAYS)
    bigquery.on(
        lambda it: faults.is_load(it) and b"mode0" in it.body, faults.fail_job("accessDenied", load_denied)
    )
    bigquery.on(faults.is_job_get, faults.edit_reply(lambda job: job | {"statistics": {}}), ALWAYS)

    found = checks(deployed, 1)

    failed = {name for name, it in found.items() if it["state"] == "failed"}
    assert failed == {STREAMED, counts, "sql", "replace", f"publish to {topic}"}
    assert found["sql"]["detail"] == "Expected the rows [(1, 'A')], and found [(1, 'a')]."
    assert [it["role"] for it in found["replace"]["missing"]] == ["roles/storage.legacyBucketReader"]
    assert leftovers(deployed) == []


def test_a_ledger_dataset_that_is_open_or_makes_tables_expire_is_reported(deployed, bigquery, only):
    only()
    ledger, staging = f"{deployed.dataset}_state_ledger", f"{deployed.dataset}_staging"
    readers = {"access": [{"role": "READER", "specialGroup": "projectReaders"}]}
    opened = endpoint("GET", f"/datasets/({ledger}|{staging})$")
    bigquery.on(opened, faults.edit_reply(lambda it: it | readers), ALWAYS)
    expiring = faults.edit_reply(lambda table: table | {"expirationTime": "4000000000000"})
    bigquery.on(endpoint("GET", f"/datasets/{ledger}/tables/"), expiring, ALWAYS)
    found = checks(deployed, 1)
    assert all("projectReaders" in found[f"{it} is private"]["detail"] for it in (ledger, staging))
    assert [name for name, it in found.items() if it["state"] == "failed"] == [
        f"keep a table for good in {ledger}"
    ]


def test_a_missing_dataset_is_not_made_and_a_distant_one_fails(cloud, only):
    only()
    cloud.configure({"items": "files: '*.csv', mode: append"})
    resource = {"datasetReference": {"datasetId": cloud.dataset}, "location": "EU"}
    requests.post(datasets_url(cloud), json=resource).raise_for_status()
    found = checks(cloud, 1)
    assert "It is in EU" in found[f"find the dataset {cloud.dataset}"]["detail"]
    assert found[f"find the dataset {cloud.dataset}_state"]["state"] == "warning"
    assert requests.get(f"{datasets_url(cloud)}/{cloud.dataset}_state").status_code == 404
