"""From each call in the code, through the adapters' permissions.py, to a grant that the module makes."""

import ast
import re

from google.cloud import bigquery, storage

from loader.adapters.gcp.permissions import JOB_ROLE, NEEDS, Resource
from tests.deployment.tofu import REPOSITORY
from tests.support.iam import CALLS, call_of

# Names that Google's clients share with calls that send nothing.
SENDS_NOTHING = {
    "blob",
    "bucket",
    "close",
    "from_api_repr",
    "set_exception",
    "set_result",
    "size",
    "to_api_repr",
    "update",
}


def grants_to(deployment, account):
    """Pairs of role and resource."""
    places = {
        "google_project_iam_member": "{project}",
        "google_bigquery_dataset_access": "{project}/datasets/{dataset_id}",
        "google_storage_bucket_iam_member": "{bucket}",
        "google_cloud_tasks_queue_iam_member": "projects/{project}/locations/{location}/queues/{name}",
        "google_service_account_iam_member": "{service_account_id}",
        "google_pubsub_topic_iam_member": "projects/{project}/topics/{topic}",
        "google_secret_manager_secret_iam_member": "projects/{project}/secrets/{secret_id}",
    }
    return {
        (grant["role"], places[resource["type"]].format(**grant))
        for resource in deployment.resources
        if "role" in (grant := resource["values"])
        and (grant.get("member") == f"serviceAccount:{account}" or grant.get("user_by_email") == account)
    }


def instances(deployment):
    """What each kind of resource is in the story's deployment."""
    environ = deployment.environ
    project, dataset = environ["GOOGLE_CLOUD_PROJECT"], environ["DATASET"]
    return {
        Resource.PROJECT: {project},
        Resource.DATASETS: {
            f"{project}/datasets/{dataset}{end}" for end in ("", "_staging", "_state", "_state_ledger")
        },
        Resource.STATE_BUCKET: {environ["LOADER_STATE"].split("/")[2]},
        Resource.LANDING_BUCKETS: set(environ["LOADER_BUCKETS"].replace("gs://", "").split(",")),
        Resource.CONFIG_BUCKET: {environ["LOADER_CONFIG"].split("/")[2]},
        Resource.QUEUE: {environ["LOADER_TASKS_QUEUE"]},
        Resource.INVOKER: {f"projects/{project}/serviceAccounts/{environ['LOADER_INVOKER']}"},
        Resource.TOPICS: {f"projects/{project}/topics/loads"},
        Resource.EVENTS_TOPIC: {environ["LOADER_EVENTS_TOPIC"]},
        Resource.DEAD_LETTERS: {environ["LOADER_DEAD_LETTERS_TOPIC"]},
    }


def test_every_client_method_in_the_code_has_its_needs_listed():
    clients = (bigquery.Client, bigquery.QueryJob, storage.Client, storage.Bucket, storage.Blob)
    sources = "".join(it.read_text() for it in (REPOSITORY / "loader/adapters/gcp").glob("*.py"))
    calls = (node for node in ast.walk(ast.parse(sources)) if isinstance(node, ast.Call))
    called = {getattr(node.func, "attr", None) or getattr(node.func, "id", "") for node in calls}
    called |= set(re.findall(r'self\._(?:call|request)[(,]\s*"(\w+)"', sources))  # BigQuery's, by name.
    methods = {name for client in clients for name in dir(client) if not name.startswith("_")}
    to_google = {name for name in called if name in methods or name.startswith("post_to_")}
    assert to_google - SENDS_NOTHING == {name for _, names in CALLS.values() for name in names}
    assert set(CALLS) == {need.call for need in NEEDS}


def test_every_request_of_the_function_is_a_listed_need_on_that_resource(hosted):
    places = instances(hosted.deployment)
    allowed = {(need.call, place) for need in NEEDS if need.granted for place in places[need.resource]}
    made = {call_of(request) for proxy in hosted.proxies.values() for request in proxy.requests}
    # A grant on the project covers its datasets.
    assert {it for it in made - allowed if (it[0], it[1].split("/datasets/")[0]) not in allowed} == set()


def test_the_runtime_account_has_what_is_needed_and_nothing_else(deployment):
    places, role = instances(deployment), deployment.named("google_project_iam_custom_role", "job_reader")
    assert set(role["permissions"]) == {need.permission for need in NEEDS if need.role == JOB_ROLE}
    names = {JOB_ROLE: f"projects/{role['project']}/roles/{role['role_id']}"}
    needed = {(names.get(it.role, it.role), on) for it in NEEDS if it.granted for on in places[it.resource]}
    assert grants_to(deployment, deployment.service["service_account_email"]) == needed


def test_no_grant_replaces_a_policy_or_is_public(deployment):
    assert not [it["type"] for it in deployment.resources if re.search("_iam_(binding|policy)$", it["type"])]
    grants = [it["values"] for it in deployment.resources if it["type"].endswith("_iam_member")]
    assert grants and all(grant["member"].startswith("serviceAccount:") for grant in grants)
