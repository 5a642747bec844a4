mock_provider "archive" {}
mock_provider "time" {}

mock_provider "google" {
  mock_data "google_project" {
    defaults = { number = "123456789012" }
  }
}

run "each_tuning_variable_reaches_its_resource" {
  command = plan

  variables {
    project               = "acme-data"
    region                = "europe-west1"
    config_file           = "tests/fixtures/minimal.yaml"
    alert_nobody          = true
    concurrency           = 7
    max_instances         = 3
    sweep_minutes         = 15
    reconcile_schedule    = "1 2 * * *"
    scheduling_region     = "europe-west3"
    overwritten_file_days = 9
    backlog_alert_minutes = 11
    create_log_sink       = true
    history_days          = 2
    create_job_role       = false
  }

  assert {
    condition     = [for it in google_cloudfunctions2_function.loader.service_config : [it.max_instance_request_concurrency, it.max_instance_count]] == [[7, 3]]
    error_message = "concurrency or max_instances is ignored."
  }
  assert {
    condition     = { for name, job in google_cloud_scheduler_job.sweeps : name => "${job.region} ${job.schedule}" } == { sweep = "europe-west3 */15 * * * *", reconcile = "europe-west3 1 2 * * *" }
    error_message = "sweep_minutes, reconcile_schedule or scheduling_region is ignored."
  }
  assert {
    condition     = one(google_storage_bucket.landing[0].lifecycle_rule[0].condition).days_since_noncurrent_time == 9
    error_message = "overwritten_file_days is ignored."
  }
  assert {
    condition     = endswith(google_logging_metric.alerts["backlog"].filter, "backlog_age_seconds>660")
    error_message = "backlog_alert_minutes is ignored."
  }
  assert {
    condition     = google_bigquery_dataset.logs[0].default_partition_expiration_ms == 2 * 86400 * 1000
    error_message = "history_days is ignored."
  }
  assert {
    condition     = length(google_project_iam_custom_role.job_reader) == 0 && contains(keys(google_project_iam_member.runtime_runs_jobs), "roles/bigquery.resourceViewer")
    error_message = "Without the custom role, the function must get the predefined one."
  }
}
