"""Lists what each call to Google needs, and the role with which the Terraform module gives it."""

from enum import StrEnum

from loader.model.frozen import frozen


class Resource(StrEnum):
    PROJECT = "the project"
    DATASETS = "the loader's and the target datasets"
    TARGET_DATASETS = "the target datasets"
    POLICY_TAGS = "the policy tags"
    SCRATCH = "the scratch dataset"
    STATE_BUCKET = "the state bucket"
    LANDING_BUCKETS = "each landing bucket"
    CONFIG_BUCKET = "the config's bucket"
    QUEUE = "the wake-up queue"
    INVOKER = "the invoker account"
    TOPICS = "each notify topic"
    EVENTS_TOPIC = "the events topic"
    DEAD_LETTERS = "the dead-letter topic"


@frozen
class Need:
    call: str
    permission: str
    role: str
    resource: Resource
    granted: bool = True
    """True if the module gives this to the runtime account, which operators also act as."""


JOB_ROLE = "the module's custom role NAME_job_reader"
_EDITOR = "roles/bigquery.dataEditor"
_OWNER = "roles/bigquery.dataOwner"
_POLICIES = "bigquery.rowAccessPolicies"
_TAG_READER = "roles/datacatalog.categoryFineGrainedReader"
_JOB_USER = "roles/bigquery.jobUser"
_OBJECT_USER = "roles/storage.objectUser"
_OBJECT_VIEWER = "roles/storage.objectViewer"
_BUCKET_READER = "roles/storage.legacyBucketReader"

NEEDS = (
    Need("bigquery.datasets.insert", "bigquery.datasets.create", _EDITOR, Resource.PROJECT, granted=False),
    # `check --cloud` does these in a scratch dataset, which its caller made and so owns.
    Need("bigquery.datasets.delete", "bigquery.datasets.delete", _OWNER, Resource.SCRATCH, granted=False),
    Need(
        "bigquery.tabledata.insertAll", "bigquery.tables.updateData", _OWNER, Resource.SCRATCH, granted=False
    ),
    # `check --cloud` also checks that each bucket notifies the events topic.
    Need("storage.notifications.list", "storage.buckets.get", _BUCKET_READER, Resource.LANDING_BUCKETS),
    # A command does these before it replaces a table, to see what the table would lose.
    Need("bigquery.datasets.get", "bigquery.datasets.get", _EDITOR, Resource.DATASETS),
    Need("bigquery.datasets.list", "bigquery.datasets.get", _EDITOR, Resource.DATASETS),
    Need("bigquery.tables.list", "bigquery.tables.list", _EDITOR, Resource.DATASETS),
    Need("bigquery.tables.getIamPolicy", "bigquery.tables.getIamPolicy", _EDITOR, Resource.DATASETS),
    Need("bigquery.rowAccessPolicies.list", "bigquery.rowAccessPolicies.list", JOB_ROLE, Resource.PROJECT),
    # Only a table with policy tags needs these, and the tags' owner grants them.
    *(
        Need(f"bigquery.{call}.insert", permission, role, resource, granted=False)
        for call, permission, role, resource in (
            ("tables", "bigquery.tables.setCategory", _OWNER, Resource.DATASETS),
            ("tables", "datacatalog.taxonomies.get", "roles/datacatalog.viewer", Resource.POLICY_TAGS),
            ("jobs", "datacatalog.categories.fineGrainedGet", _TAG_READER, Resource.POLICY_TAGS),
        )
    ),
    # `restore` clones the table so that its row policies carry over. No other command needs these.
    *(
        Need("bigquery.jobs.insert", permission, _OWNER, Resource.TARGET_DATASETS, granted=False)
        for permission in (
            "bigquery.rowAccessPolicies.create",
            "bigquery.rowAccessPolicies.getIamPolicy",
            "bigquery.rowAccessPolicies.setIamPolicy",
        )
    ),
    # Only a table with row policies needs these, by which its ledger and scratch tables get one too.
    *(
        Need(f"{_POLICIES}.{call}", f"{_POLICIES}.{permission}", _OWNER, Resource.DATASETS, granted=False)
        for call, permission in (
            ("getIamPolicy", "getIamPolicy"),
            ("insert", "create"),
            ("insert", "setIamPolicy"),
            ("delete", "delete"),
        )
    ),
    # The function does the rest.
    Need("storage.objects.get", "storage.objects.get", _OBJECT_VIEWER, Resource.CONFIG_BUCKET),
    Need("storage.objects.list", "storage.objects.list", _OBJECT_VIEWER, Resource.CONFIG_BUCKET),
    Need("storage.objects.get", "storage.objects.get", _OBJECT_VIEWER, Resource.LANDING_BUCKETS),
    Need("storage.objects.list", "storage.objects.list", _OBJECT_VIEWER, Resource.LANDING_BUCKETS),
    Need("storage.objects.get", "storage.objects.get", _OBJECT_USER, Resource.STATE_BUCKET),
    Need("storage.objects.list", "storage.objects.list", _OBJECT_USER, Resource.STATE_BUCKET),
    Need("storage.objects.insert", "storage.objects.create", _OBJECT_USER, Resource.STATE_BUCKET),
    # Writing over an object deletes it.
    Need("storage.objects.insert", "storage.objects.delete", _OBJECT_USER, Resource.STATE_BUCKET),
    Need("storage.objects.delete", "storage.objects.delete", _OBJECT_USER, Resource.STATE_BUCKET),
    Need("bigquery.tabledata.list", "bigquery.tables.getData", _EDITOR, Resource.DATASETS),
    Need("bigquery.tables.get", "bigquery.tables.get", _EDITOR, Resource.DATASETS),
    Need("bigquery.tables.insert", "bigquery.tables.create", _EDITOR, Resource.DATASETS),
    Need("bigquery.tables.patch", "bigquery.tables.update", _EDITOR, Resource.DATASETS),
    Need("bigquery.tables.delete", "bigquery.tables.delete", _EDITOR, Resource.DATASETS),
    # A job reads and writes as its caller. A load reads a landing bucket with `engine: bigquery`.
    Need("bigquery.jobs.insert", "bigquery.jobs.create", _JOB_USER, Resource.PROJECT),
    Need("bigquery.jobs.insert", "bigquery.tables.create", _EDITOR, Resource.DATASETS),
    Need("bigquery.jobs.insert", "bigquery.tables.getData", _EDITOR, Resource.DATASETS),
    Need("bigquery.jobs.insert", "bigquery.tables.update", _EDITOR, Resource.DATASETS),
    Need("bigquery.jobs.insert", "bigquery.tables.updateData", _EDITOR, Resource.DATASETS),
    Need("bigquery.jobs.insert", "storage.objects.get", _OBJECT_USER, Resource.STATE_BUCKET),
    Need("bigquery.jobs.insert", "storage.buckets.get", _BUCKET_READER, Resource.STATE_BUCKET),
    Need("bigquery.jobs.insert", "storage.objects.get", _OBJECT_VIEWER, Resource.LANDING_BUCKETS),
    Need("bigquery.jobs.insert", "storage.buckets.get", _BUCKET_READER, Resource.LANDING_BUCKETS),
    # Anyone may read their own jobs, but the function also finishes batches that a person's command began.
    Need("bigquery.jobs.get", "bigquery.jobs.get", JOB_ROLE, Resource.PROJECT),
    # The statements of a `result` check's transaction are jobs of their own, which tell how it ended.
    Need("bigquery.jobs.list", "bigquery.jobs.list", JOB_ROLE, Resource.PROJECT),
    Need("bigquery.jobs.list", "bigquery.jobs.listAll", JOB_ROLE, Resource.PROJECT),
    Need("bigquery.jobs.getQueryResults", "bigquery.jobs.create", _JOB_USER, Resource.PROJECT),
    Need("cloudtasks.tasks.create", "cloudtasks.tasks.create", "roles/cloudtasks.enqueuer", Resource.QUEUE),
    Need(
        "cloudtasks.tasks.create",
        "iam.serviceAccounts.actAs",
        "roles/iam.serviceAccountUser",
        Resource.INVOKER,
    ),
    Need("pubsub.topics.publish", "pubsub.topics.publish", "roles/pubsub.publisher", Resource.TOPICS),
    Need("pubsub.topics.publish", "pubsub.topics.publish", "roles/pubsub.publisher", Resource.DEAD_LETTERS),
    # Only `check --cloud` sends a ping, but people run that as the function's account.
    Need("pubsub.topics.publish", "pubsub.topics.publish", "roles/pubsub.publisher", Resource.EVENTS_TOPIC),
)
