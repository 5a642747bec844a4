"""Cloud Storage, BigQuery, Cloud Tasks and Pub/Sub on loopback."""

import os
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import requests

from tests.support import install_emulators as installed
from tests.support.processes import free_port, serving
from tests.support.pubsub_server import PubSubServer
from tests.support.tasks_server import QUEUE, TasksServer

PROJECT = "test-project"


@dataclass
class Emulators:
    """Shared by many tests, so each takes buckets and datasets of its own."""

    storage_url: str
    bigquery_url: str
    tasks: TasksServer
    pubsub: PubSubServer
    project = PROJECT
    location = "US"
    queue = QUEUE

    @property
    def environ(self):
        return {
            "STORAGE_EMULATOR_HOST": self.storage_url,
            "BIGQUERY_EMULATOR_HOST": self.bigquery_url,
            "CLOUD_TASKS_EMULATOR_HOST": self.tasks.url,
            "PUBSUB_EMULATOR_HOST": self.pubsub.url,
            "GOOGLE_CLOUD_PROJECT": self.project,
            "NO_GCE_CHECK": "True",
        }

    def new_bucket(self, versioning=False):
        name = f"bucket-{uuid.uuid4().hex[:12]}"
        bucket = {"name": name, "versioning": {"enabled": versioning}}
        requests.post(f"{self.storage_url}/storage/v1/b", json=bucket).raise_for_status()
        return name

    def new_dataset(self):
        """An unused name. The dataset is not made."""
        return f"dataset_{uuid.uuid4().hex[:12]}"

    def upload(self, bucket, name, data, content_encoding=None):
        """Returns the object's resource, which is also the data of its finalize event."""
        response = requests.post(
            f"{self.storage_url}/upload/storage/v1/b/{bucket}/o",
            params={"uploadType": "media", "name": name, "contentEncoding": content_encoding},
            data=data.encode() if isinstance(data, str) else data,
            headers={"Content-Type": "application/octet-stream"},
        )
        response.raise_for_status()
        return response.json()

    def delete(self, bucket, name):
        path = f"b/{bucket}/o/{requests.utils.quote(name, safe='')}"
        requests.delete(f"{self.storage_url}/storage/v1/{path}").raise_for_status()

    def patch_table(self, ref, resource):
        requests.patch(self._table_url(ref), json=resource).raise_for_status()

    def add_row_policy(self, ref, name="all_rows", condition="TRUE", grantees=("allAuthenticatedUsers",)):
        """Unlike BigQuery, the emulator does not put the grantees in the policy's IAM policy by itself."""
        url, members = f"{self._table_url(ref)}/rowAccessPolicies", list(grantees)
        policy = {"rowAccessPolicyReference": {"policyId": name}, "filterPredicate": condition}
        requests.post(url, json=policy | {"grantees": members}).raise_for_status()
        bindings = [{"role": "roles/bigquery.filteredDataViewer", "members": members}]
        requests.post(
            f"{url}/{name}:setIamPolicy", json={"policy": {"bindings": bindings}}
        ).raise_for_status()

    def row_policies(self, ref):
        """Returns the condition and the grantees of each."""
        found = requests.get(f"{self._table_url(ref)}/rowAccessPolicies").json().get("rowAccessPolicies", ())
        return [(it["filterPredicate"], it["grantees"]) for it in found]

    def add_iam_binding(self, ref):
        binding = {"role": "roles/bigquery.dataViewer", "members": ["group:finance@example.com"]}
        body = {"policy": {"bindings": [binding]}}
        requests.post(f"{self._table_url(ref)}:setIamPolicy", json=body).raise_for_status()

    def keep_tables(self):
        """Spares BigQuery's present tables from `drop_new_tables`."""
        requests.post(f"{self.bigquery_url}/tests/keep_tables").raise_for_status()

    def drop_new_tables(self):
        requests.post(f"{self.bigquery_url}/tests/drop_new_tables").raise_for_status()

    def _table_url(self, ref):
        project = f"{self.bigquery_url}/bigquery/v2/projects/{self.project}"
        return f"{project}/datasets/{ref.dataset}/tables/{ref.table}"


@contextmanager
def running_emulators(folder):
    with ExitStack() as stack:
        storage_url = stack.enter_context(_storage(folder))
        bigquery_url = stack.enter_context(_bigquery(folder, storage_url))
        tasks, pubsub = stack.enter_context(TasksServer()), stack.enter_context(PubSubServer())
        emulators = Emulators(storage_url, bigquery_url, tasks, pubsub)
        emulators.keep_tables()  # The emulator has tables of its own.
        yield emulators


@contextmanager
def _storage(folder):
    port = free_port()
    host = f"127.0.0.1:{port}"
    options = f"-scheme http -backend memory -log-level error -host 127.0.0.1 -port {port}"
    options += f" -public-host {host} -external-url http://{host}"
    with serving([installed.storage_server(), *options.split()], port, folder / "storage.log"):
        yield f"http://{host}"


@contextmanager
def _bigquery(folder, storage_url):
    port = free_port()
    environ = {
        "PATH": os.environ["PATH"],
        "HOME": str(installed.HOME),
        "DATA_DIR": str(folder / "bigquery"),
        "DEFAULT_PROJECT_ID": PROJECT,
        "STORAGE_EMULATOR_HOST": storage_url,
        "NO_GCE_CHECK": "True",
    }
    command = [installed.PYTHON, "-P", Path(__file__).with_name("bigquery_server.py"), str(port)]
    with serving(command, port, folder / "bigquery.log", env=environ, cwd=folder):
        # The first request opens the database, which must not count against a test's deadline.
        response = requests.get(f"http://127.0.0.1:{port}/bigquery/v2/projects/{PROJECT}/datasets")
        assert response.ok, response.text
        yield f"http://127.0.0.1:{port}"
