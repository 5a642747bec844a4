"""BigQuery's errors, in its own words, through its real client and the whole loader."""

from datetime import timedelta

import pytest

from tests.support import fault_proxy as faults
from tests.support.cloud import TIMEOUT
from tests.support.fault_proxy import ALWAYS, fail_job, job_id, refuse

FILE, ROWS = "id,v\n1,a\n2,b\n", [(1, "a"), (2, "b")]

DML_QUEUE_FULL = (
    "resourcesExceeded",
    "Resources exceeded during query execution: Too many DML statements outstanding "
    "against table P:D.T, limit is 20.",
)
DML_JOBS_QUOTA = (
    "quotaExceeded",
    "Quota exceeded: Your table exceeded quota for total number of DML jobs writing to a "
    "table, pending + running",
)
TABLE_UPDATES = ("rateLimitExceeded", "Exceeded rate limits: too many table update operations for this table")
DAILY_LOADS = (
    "quotaExceeded",
    "Quota exceeded: Your table exceeded quota for imports or query appends per table",
)
DAILY_PARTITIONS = (
    "quotaExceeded",
    "Quota exceeded: Your table exceeded quota for Number of partition modifications to a "
    "column partitioned table",
)
RETRYABLE_JOBS = {
    "dml queue full": DML_QUEUE_FULL,
    "dml jobs quota": DML_JOBS_QUOTA,
    "dml jobs quota, lower case": (DML_JOBS_QUOTA[0], DML_JOBS_QUOTA[1].replace("DML", "dml")),
    "table updates": TABLE_UPDATES,
    "partitioned table updates": (
        "rateLimitExceeded",
        "Exceeded rate limits: too many partitioned table update operations for this table",
    ),
    "job rate": (
        "jobRateLimitExceeded",
        "Job exceeded rate limits: Your table exceeded quota for table update operations",
    ),
    "serialization": ("invalidQuery", "Could not serialize access to table P:D.T due to concurrent update"),
    "transaction": ("invalidQuery", "Transaction is aborted due to concurrent update against table T"),
    "shuffle": (
        "resourcesExceeded",
        "Resources exceeded during query execution: Your project or organization exceeded the maximum disk "
        "and memory limit available for shuffle operations.",
    ),
    "queued too long": ("invalidQuery", "DML statement has been queued for too long"),
    **{
        reason: (
            reason,
            "The job encountered an error during execution. Retrying the job may solve the problem.",
        )
        for reason in (
            "backendError",
            "internalError",
            "jobBackendError",
            "jobInternalError",
            "tableUnavailable",
        )
    },
}
RETRYABLE_CALLS = {
    "dml queue full": refuse(400, *DML_QUEUE_FULL),
    "dml jobs quota": refuse(403, *DML_JOBS_QUOTA),
    "table updates": refuse(403, *TABLE_UPDATES),
    "internalError": refuse(500, "internalError", "An internal error occurred."),
    "backendError": refuse(503, "backendError", "Error encountered during execution."),
    "lost request": faults.lose_request,
}
PERMANENT = {
    "several matches": (
        "invalidQuery",
        "UPDATE/MERGE must match at most one source row for each target row",
        "file_rejected",
    ),
    "required field": ("invalidQuery", "Required field v cannot be null", "file_rejected"),
    "memory": (
        "resourcesExceeded",
        "Resources exceeded during query execution: The query could not be executed in the allotted memory.",
        "file_rejected",
    ),
    "byte cap": (
        "bytesBilledLimitExceeded",
        "Query exceeded limit for bytes billed: 1000. 10485760 or higher required.",
        "table_held",
    ),
    "permission": (
        "accessDenied",
        "Access Denied: Table P:D.T: Permission bigquery.tables.updateData denied",
        "table_held",
    ),
    "cancelled": ("stopped", "Job execution was cancelled: User requested cancellation", "table_held"),
}


def pauses(cloud):
    return [(line.fields["until"] - line.time).total_seconds() for line in cloud.logged("table_waiting")]


def assert_backs_off(found, ceilings):
    assert len(found) == len(ceilings)
    assert all(ceiling / 2 <= pause <= ceiling for pause, ceiling in zip(found, ceilings, strict=True)), found


def is_real(match):
    return lambda request: match(request) and not request.json()["configuration"].get("dryRun")


def in_threes(errors):
    """Each test meets three errors in a row, and a load ends only if it rides out all of them."""
    names = list(errors)
    return pytest.mark.parametrize("errors", [names[it : it + 3] for it in range(0, len(names), 3)], ids=str)


@in_threes(RETRYABLE_JOBS)
def test_a_job_that_failed_for_now_runs_again_under_a_new_id(deploy, bigquery, clock, errors):
    cloud = deploy()
    for error in errors:
        bigquery.on(cloud.is_write, fail_job(*RETRYABLE_JOBS[error]))
    cloud.drop("1.csv", FILE)
    assert cloud.rows() == ROWS
    assert_backs_off(clock.sleeps, [2, 4, 8])
    ids = [job_id(request) for request in bigquery.seen(cloud.is_write)]
    assert len(ids) == len(set(ids)) == 4
    assert len(bigquery.seen(faults.is_load)) == 1


@in_threes(RETRYABLE_CALLS)
def test_a_call_that_failed_for_now_is_sent_again_under_the_same_id(deploy, bigquery, clock, errors):
    cloud = deploy(mode="append")
    for error in errors:
        bigquery.on(cloud.is_write, RETRYABLE_CALLS[error])
    cloud.drop("1.csv", FILE)
    assert cloud.rows() == ROWS
    assert_backs_off(clock.sleeps, [2, 4, 8])
    ids = [job_id(request) for request in bigquery.seen(cloud.is_write)]
    assert (len(ids), len(set(ids))) == (4, 1)


def test_long_pauses_are_wakeups_with_jitter_up_to_max_delay(deploy, bigquery, clock):
    cloud = deploy()
    bigquery.on(cloud.is_write, fail_job(*DML_QUEUE_FULL), times=11)
    cloud.drop("1.csv", FILE)
    cloud.pass_time(hours=1)
    assert cloud.rows() == ROWS
    assert_backs_off(pauses(cloud), [2, 4, 8, 16, 32, 64, 128, 256, 300, 300, 300])
    assert len(set(pauses(cloud)[-3:])) == 3
    assert max(clock.sleeps) <= 20


def test_the_config_sets_the_first_and_the_longest_pause(deploy, bigquery, clock):
    cloud = deploy(retry={"initial": "5s", "max_delay": "6s"})
    bigquery.on(cloud.is_write, fail_job(*DML_QUEUE_FULL), times=3)
    cloud.drop("1.csv", FILE)
    assert_backs_off(clock.sleeps, [5, 6, 6])


def test_retries_end_in_a_hold_that_loses_nothing(deploy, bigquery):
    cloud = deploy(retry={"give_up_after": "2m"})
    bigquery.on(cloud.is_write, fail_job(*DML_QUEUE_FULL), ALWAYS)
    cloud.drop("1.csv", FILE)
    cloud.pass_time(hours=1)
    (held,) = cloud.logged("table_held")
    assert "Too many DML statements" in held.message
    assert cloud.next_wakeup() is None
    bigquery.clear()
    cloud.project.retry(cloud.table)
    assert cloud.rows() == ROWS


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        ("load", fail_job(*DAILY_LOADS)),
        ("load", refuse(403, *DAILY_LOADS)),
        ("write", fail_job(*DAILY_PARTITIONS)),
    ],
)
def test_a_daily_quota_is_waited_out_while_files_queue(deploy, bigquery, clock, step, fault):
    cloud = deploy(mode="append")
    match = faults.is_load if step == "load" else cloud.is_write
    bigquery.on(match, fault)
    cloud.drop("1.csv", FILE)
    cloud.drop("2.csv", "id,v\n3,c\n")
    cloud.pass_time(minutes=10)
    assert (len(bigquery.seen(match)), clock.sleeps) == (1, [])
    cloud.pass_time(minutes=30)
    assert cloud.rows() == [*ROWS, (3, "c")]


@pytest.mark.parametrize("error", PERMANENT)
def test_a_permanent_error_is_never_retried(deploy, bigquery, clock, error):
    reason, message, outcome = PERMANENT[error]
    cloud = deploy()
    bigquery.on(is_real(cloud.is_write), fail_job(reason, message), ALWAYS)
    cloud.drop("1.csv", FILE)
    cloud.pass_time(days=2)
    assert (len(bigquery.seen(is_real(cloud.is_write))), clock.sleeps, cloud.rows()) == (1, [], [])
    (line,) = cloud.logged(outcome)
    assert line.severity == "ERROR" and message.rstrip(".") in line.message


def test_a_statement_that_no_file_could_pass_holds_the_table(deploy, bigquery):
    message = (
        "Cannot query over table 'T' without a filter over column(s) 'c' that can "
        "be used for partition elimination"
    )
    cloud = deploy()
    bigquery.on(is_real(cloud.is_write), fail_job("invalidQuery", message), ALWAYS)
    bigquery.on(cloud.is_write, refuse(400, "invalidQuery", message), ALWAYS)
    cloud.drop("1.csv", FILE)
    cloud.pass_time(days=2)
    assert len(bigquery.seen(is_real(cloud.is_write))) == 1
    assert (len(cloud.logged("table_held")), cloud.logged("file_rejected")) == (1, [])


def test_a_load_of_the_loaders_own_parquet_is_no_files_fault(deploy, bigquery):
    cloud = deploy()
    bigquery.on(faults.is_load, fail_job("invalid", "Error while reading data", ["File: gs://b/o"]), ALWAYS)
    cloud.drop("1.csv", FILE)
    cloud.pass_time(days=2)
    assert len(bigquery.seen(faults.is_load)) == 1
    [held] = cloud.logged("table_held")
    assert "File: gs://b/o" in held.message and "1.csv" in held.message
    assert (held.fields["code"], cloud.logged("file_rejected")) == ("staging_failed", [])


def test_a_lost_reply_at_every_step_appends_once(deploy, bigquery):
    cloud = deploy(mode="append")
    steps = [faults.is_load, cloud.is_write, faults.is_job_get, faults.endpoint("POST", "/tables$")]
    rules = [bigquery.on(step, faults.lose_reply) for step in steps]
    cloud.drop("1.csv", FILE)
    cloud.pass_time(hours=1)
    assert ([rule.hits for rule in rules], cloud.rows()) == ([1] * 4, ROWS)
    assert [line.fields["inserted"] for line in cloud.logged("batch_committed")] == [2]


def test_a_job_that_is_briefly_not_found_is_not_sent_under_another_id(deploy, bigquery):
    cloud = deploy(mode="append")
    rule = bigquery.on(
        faults.endpoint("GET", "/jobs/.*write"), refuse(404, "notFound", "Not found: Job"), times=9
    )
    cloud.drop("1.csv", FILE)
    assert (rule.hits, cloud.rows()) == (9, ROWS)
    assert len({job_id(request) for request in bigquery.seen(cloud.is_write)}) == 1


def test_a_job_that_outlasts_the_invocation_is_adopted_by_the_next(deploy, bigquery):
    cloud = deploy(mode="append")
    bigquery.on(faults.endpoint("GET", "/jobs/.*write"), faults.still_running, ALWAYS)
    cloud.drop("1.csv", FILE)
    assert TIMEOUT - timedelta(minutes=1) < cloud.invocations[0] < TIMEOUT
    assert cloud.logged("batch_committed") == []
    bigquery.clear()
    cloud.pass_time(minutes=1)
    assert (len(cloud.logged("batch_committed")), cloud.rows()) == (1, ROWS)
