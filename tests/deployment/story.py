"""A day in the life of a deployment, in which everything happens that is logged, watched or needs a grant."""

from tests.support.fault_proxy import endpoint, fail_job, refuse, statement


def play(hosted):
    bigquery = hosted.proxies["BIGQUERY"]
    topic = hosted.deployment.named("google_pubsub_subscription", "events")["topic"]

    hosted.upload("customers/first.csv", "id,name\n1,Ada\n2,Grace\n")
    hosted.upload("customers/new_column.csv", "id,name,city\n2,Grace,Arlington\n")
    hosted.upload("customers/bad_id.csv", "id,name,city\nthree,Edsger,Austin\n")
    hosted.upload("customers/renamed.csv", "id,name,town\n4,Barbara,Boston\n")

    hosted.emulators.upload(hosted.bucket, "totals/by_message.csv", "amount\n1\n2\n")
    hosted.publish(topic, {"uri": f"gs://{hosted.bucket}/totals/by_message.csv"})

    hosted.publish(topic, {"order": 1}, {"origin": "till"})

    hosted.upload("visits/first.csv", "page\nhome\n")
    hosted.upload("visits/first.csv", "page\nhome\n")

    # The brake reads a job's result.
    hosted.upload("prices/1.csv", "price\n1\n")
    hosted.upload("prices/2.csv", "price\n2\n")

    # The table's batch.interval makes the second file wait, and only a task comes back for it.
    hosted.upload("paced/first.csv", "page\nhome\n")
    hosted.upload("paced/by_task.csv", "page\nabout\n")
    hosted.run_next_tasks()

    hosted.emulators.upload(hosted.bucket, "totals/by_reconciling.csv", "amount\n10\n20\n")
    hosted.proxies["STORAGE"].on(
        endpoint("GET", f"/b/{hosted.bucket}/o$"), refuse(403, "forbidden", "Denied")
    )
    hosted.run_schedule("-reconcile")
    hosted.run_schedule("-reconcile")

    bigquery.on(statement("INSERT"), fail_job("accessDenied", "Access Denied: Table totals"))
    hosted.upload("totals/denied.csv", "amount\n100\n")
    bigquery.on(statement("MERGE"), fail_job("quotaExceeded", "Quota exceeded: partition modifications"))
    hosted.upload("customers/over_quota.csv", "id,name,city\n5,Frances,Peru\n")
    hosted.run_schedule("-sweep")
