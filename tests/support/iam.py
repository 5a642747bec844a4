"""Gives the emulators, which enforce no IAM, the runtime account's grants from permissions.py."""

import re
from urllib.parse import unquote

from loader.adapters.gcp.permissions import NEEDS
from tests.support.fault_proxy import ALWAYS, error_reply, is_job_insert, sql_of

_OBJECTS = r"/storage/v1/b/(?P<on>[^/]+)/o"
_PROJECT = r"/bigquery/v2/projects/(?P<on>[^/]+)"
_DATASET = r"/bigquery/v2/projects/(?P<on>[^/]+/datasets/[^/]+)"

# For each API method: its requests, and the clients' methods that send them.
CALLS = {
    "storage.objects.get": (f"GET (/download)?{_OBJECTS}/.+", {"download_as_bytes", "reload"}),
    "storage.objects.list": (f"GET {_OBJECTS}", {"list_blobs"}),
    "storage.objects.insert": (
        f"(POST|PUT) /upload{_OBJECTS}",
        {"upload_from_string", "create_resumable_upload_session"},
    ),
    "storage.objects.delete": (f"DELETE {_OBJECTS}/.+", {"delete"}),
    "storage.notifications.list": ("GET /storage/v1/b/(?P<on>[^/]+)/notificationConfigs", set()),
    "bigquery.datasets.get": (f"GET {_DATASET}", {"get_dataset"}),
    "bigquery.datasets.list": (f"GET {_PROJECT}/datasets", set()),
    "bigquery.tables.list": (f"GET {_DATASET}/tables", set()),
    "bigquery.tabledata.list": (f"GET {_DATASET}/tables/[^/]+/data", set()),
    "bigquery.datasets.insert": (f"POST {_PROJECT}/datasets", {"create_dataset"}),
    "bigquery.datasets.delete": (f"DELETE {_DATASET}", {"delete_dataset"}),
    "bigquery.tabledata.insertAll": (f"POST {_DATASET}/tables/[^/]+/insertAll", {"insert_rows_json"}),
    "bigquery.tables.get": (f"GET {_DATASET}/tables/[^/]+", {"get_table"}),
    "bigquery.tables.insert": (f"POST {_DATASET}/tables", {"create_table"}),
    "bigquery.tables.patch": (f"PATCH {_DATASET}/tables/[^/]+", {"update_table"}),
    "bigquery.tables.delete": (f"DELETE {_DATASET}/tables/[^/]+", {"delete_table"}),
    "bigquery.tables.getIamPolicy": (f"POST {_DATASET}/tables/[^/]+:getIamPolicy", {"get_iam_policy"}),
    "bigquery.rowAccessPolicies.list": (f"GET {_DATASET}/tables/[^/]+/rowAccessPolicies", set()),
    "bigquery.rowAccessPolicies.insert": (f"POST {_DATASET}/tables/[^/]+/rowAccessPolicies", set()),
    "bigquery.rowAccessPolicies.delete": (f"DELETE {_DATASET}/tables/[^/]+/rowAccessPolicies/[^/]+", set()),
    "bigquery.rowAccessPolicies.getIamPolicy": (f"POST {_DATASET}/tables/.+/[^/]+:getIamPolicy", set()),
    "bigquery.jobs.insert": (f"POST {_PROJECT}/jobs", {"query", "load_table_from_uri"}),
    "bigquery.jobs.get": (f"GET {_PROJECT}/jobs/[^/]+", {"get_job"}),
    "bigquery.jobs.list": (f"GET {_PROJECT}/jobs", {"list_jobs"}),
    "bigquery.jobs.getQueryResults": (f"GET {_PROJECT}/queries/[^/]+", {"result"}),
    "cloudtasks.tasks.create": ("POST /v2/(?P<on>.+)/tasks", {"post_to_tasks"}),
    "pubsub.topics.publish": ("POST /v1/(?P<on>.+):publish", {"post_to_pubsub"}),
}
# Statements that take a permission beyond reading and writing tables.
_STATEMENTS = {
    r"CREATE (OR REPLACE )?SCHEMA": "bigquery.datasets.create",
    r"ALTER SCHEMA": "bigquery.datasets.update",
    r"DROP SCHEMA": "bigquery.datasets.delete",
    r"CREATE SNAPSHOT|DROP SNAPSHOT": "bigquery.tables.deleteSnapshot",
    r"(CREATE|DROP) (OR REPLACE )?ROW ACCESS": "bigquery.rowAccessPolicies.create",
    r"region-.*INFORMATION_SCHEMA": "bigquery.tables.list on the project",
}


def call_of(request):
    line = f"{request.method} {unquote(request.path)}"
    found = [(call, match["on"]) for call, (path, _) in CALLS.items() if (match := re.fullmatch(path, line))]
    assert len(found) == 1, f"which API method is {line}?"
    return found[0]


class Grants:
    """Refuses each request that the grants do not allow. `places` has the instances of each `Resource`."""

    def __init__(self, places, *proxies):
        self.refused = []
        self._allowed = {
            (it.call, place) for it in NEEDS if it.granted for place in places.get(it.resource, ())
        }
        self._permissions = {it.permission for it in NEEDS if it.granted}
        for proxy in proxies:
            proxy.on(self._lacking, self._refuse, ALWAYS)

    def _lacking(self, request):
        call, place = call_of(request)
        if call == "bigquery.datasets.list":  # Anyone may, and sees the datasets that they may describe.
            return None
        if not self._allowed & {(call, place), (call, place.split("/datasets/")[0])}:
            return f"{call} on {place}"
        sql = sql_of(request) if is_job_insert(request) else ""
        needed = (permission for pattern, permission in _STATEMENTS.items() if re.search(pattern, sql))
        return next((it for it in needed if it not in self._permissions), None)

    def _refuse(self, proxy, request):
        self.refused.append(lacking := self._lacking(request))
        return error_reply(403, "accessDenied", f"Access Denied: {lacking}")
