"""Checks that this account may make each of the loader's calls on the real buckets, datasets and topics."""

import json
from collections.abc import Callable, Iterator
from functools import partial

from loader.adapters.gcp.permissions import Resource
from loader.cli.check.cloud.findings import Finding, Unmet, attempt, needs_of
from loader.cli.check.cloud.scratch import ScratchArea
from loader.model.sql.quoting import table_name
from loader.model.values import Field, Partitioning, TableRef, TableSpec
from loader.state.storage.identity import claim_state

# BigQuery cannot cluster by a collated column, so `code` opts out of any default of its dataset.
_FIELDS = (Field("id", "INT64"), Field("day", "DATE"), Field("code", "STRING", collation=""))


def _try(name: str, action: Callable[[], object], resource: Resource, *permissions: str) -> Finding:
    return attempt("access", name, action, needs_of(resource, *permissions))


def state_bucket(scratch: ScratchArea) -> Iterator[Finding]:
    invocation, store, bucket = scratch.invocation, scratch.store, Resource.STATE_BUCKET
    place = invocation.state.store.uri("")
    yield _try(f"list {place}", lambda: list(store.keys("")), bucket, "storage.objects.list")
    yield (read := _try(f"read {place}", lambda: store.get("probe"), bucket, "storage.objects.get"))
    create = partial(store.put, "probe", b"{}", replacing=None)
    yield (written := _try(f"write {place}", create, bucket, "storage.objects.create"))
    yield _try(f"delete in {place}", lambda: store.delete("probe"), bucket, "storage.objects.delete")
    if read.state == written.state == "ok":
        claim = partial(claim_state, invocation.state.store, invocation.config.project, invocation.time.now())
        yield attempt("access", "the state is this project's", claim)


def landing_buckets(scratch: ScratchArea) -> Iterator[Finding]:
    invocation, resource = scratch.invocation, Resource.LANDING_BUCKETS
    sources = invocation.ports.sources
    if not invocation.buckets:
        yield Finding("access", "landing buckets", "skipped", "LOADER_BUCKETS is not set.")

    def read(bucket: str) -> None:
        # Without the permission, asking for a missing object is refused too.
        for prefix in invocation.watched.of(bucket):
            scratch.retried(sources.stat, bucket, prefix + scratch.name)

    def list_first_file(bucket: str) -> None:
        next(sources.files(bucket, ""), None)

    for bucket in sorted(it for it in invocation.buckets if not invocation.is_folder(it)):
        yield _try(f"list gs://{bucket}", partial(list_first_file, bucket), resource, "storage.objects.list")
        yield _try(f"read gs://{bucket}", partial(read, bucket), resource, "storage.objects.get")


def jobs(scratch: ScratchArea) -> Finding:
    return _try("run a job", lambda: scratch.rows("SELECT 1"), Resource.PROJECT, "bigquery.jobs.create")


def datasets(scratch: ScratchArea, *, runs_jobs: bool) -> Iterator[Finding]:
    config, tables = scratch.invocation.config, scratch.configured_tables
    own = [(None, it) for it in config.own_datasets]
    for project, dataset in dict.fromkeys([*own, *((it.project, it.dataset) for it in tables)]):
        yield from _check_dataset(scratch, TableRef(dataset, f"{scratch.name}_probe", project), runs_jobs)


def _check_dataset(scratch: ScratchArea, probe: TableRef, runs_jobs: bool) -> Iterator[Finding]:
    """Tries each call on a new table, so that none of the dataset's own tables is touched."""
    invocation, name = scratch.invocation, str(probe).rpartition(".")[0]
    warehouse, retried = scratch.warehouse, scratch.retried

    def locate() -> None:
        found = retried(scratch.admin.dataset_location, probe.project, probe.dataset)
        if found is None:
            raise Unmet(
                "It does not exist. A command can make it, and a deployed function cannot.", "warning"
            )
        if found.lower() != (invocation.config.location or "").lower():
            raise Unmet(f"It is in {found}, and the config's location is {invocation.config.location}.")

    def add_column() -> None:
        if info := warehouse.table(probe):
            retried(warehouse.set_fields, info, (*_FIELDS, Field("added", "STRING")))
        is_own = probe.dataset in invocation.config.own_datasets
        if is_own and (extended := warehouse.table(probe)) and extended.spec.fields[-1].collation:
            raise Unmet(f"It has a default collation. Run: ALTER SCHEMA `{name}` SET DEFAULT COLLATE ''")

    def require_no_expiry() -> None:
        if (made := retried(warehouse.table, probe)) and made.expires:
            raise Unmet(
                "A new table kept the dataset's default expiry, so marks would vanish. Run: ALTER SCHEMA "
                f"`{name}` SET OPTIONS (default_table_expiration_days = NULL, "
                "default_partition_expiration_days = NULL)"
            )

    def require_privacy() -> None:
        groups = retried(scratch.admin.groups_with_access, probe.dataset)
        if others := sorted(groups - {"projectOwners"}):
            raise Unmet(
                f"It holds rows of every table, and is open to {' and '.join(others)}. "
                "Take them off its access list.",
                "warning",
            )

    def step(verb: str, action: Callable[[], object], permission: str) -> Finding:
        return _try(f"{verb} in {name}", action, Resource.DATASETS, f"bigquery.tables.{permission}")

    needs = needs_of(Resource.DATASETS, "bigquery.datasets.get")
    yield (located := attempt("access", f"find the dataset {name}", locate, needs))
    if located.state != "ok" and not located.missing:
        return
    private = (invocation.config.ledger_dataset, invocation.config.staging_dataset)
    if probe.dataset in private and located.state == "ok":
        yield attempt("access", f"{name} is private", require_privacy)
    create = partial(warehouse.create_table, TableSpec(probe, _FIELDS, Partitioning("day"), ("code",)))
    yield (created := step("create a table", lambda: retried(create), "create"))
    if created.state != "ok":
        return
    scratch.tables.add(probe)
    yield (described := step("describe a table", lambda: retried(warehouse.table, probe), "get"))
    if described.state == "ok":
        yield step("add a column", add_column, "update")
        if probe.dataset in (invocation.config.state_dataset, invocation.config.ledger_dataset):
            yield step("keep a table for good", require_no_expiry, "get")
    if runs_jobs:
        table = table_name(probe)
        yield step("write rows", lambda: scratch.run(f"INSERT INTO {table} (id) VALUES (1)"), "updateData")
        yield step("read rows", lambda: scratch.rows(f"SELECT id FROM {table}"), "getData")
    yield step("drop a table", lambda: retried(warehouse.drop_table, probe), "delete")


def topics(scratch: ScratchArea) -> Iterator[Finding]:
    invocation = scratch.invocation
    attributes = {"event": "check", "id": scratch.name}
    data = json.dumps({**attributes, "time": invocation.time.now().isoformat()}).encode()
    for topic in sorted({it.notify for it in invocation.config.tables.values() if it.notify}):
        action = partial(scratch.retried, invocation.ports.notifier.publish, topic, data, attributes)
        yield _try(f"publish to {topic}", action, Resource.TOPICS, "pubsub.topics.publish")
