"""Keeps the BigQuery emulator's own records in memory. Runs in the emulators' environment.

By itself it writes each job to DuckDB three times, and queries a table's description again at every mention.
"""

import json
import threading
from functools import cache

from local_bigquery.catalog import metadata
from local_bigquery.engine import database
from local_bigquery.jobs import store
from local_bigquery.models import Job

_jobs = {}
_descriptions_lock = threading.Lock()


def install():
    store.save, store.load = _save_job, _load_job
    metadata.fetch, metadata.execute = _read_descriptions, _change_descriptions


def _save_job(job, save=store.save):
    """Only the statements of a script are ever listed, so only they go to DuckDB as well."""
    _jobs[job.jobReference.projectId, job.jobReference.jobId] = json.dumps(job.dump())
    return save(job) if job.statistics.parentJobId else job


def _load_job(project_id, job_id):
    stored = _jobs.get((project_id, job_id))
    return stored and Job.model_validate_json(stored)


def _read_descriptions(sql, parameters):
    with _descriptions_lock:
        return _fetch_once(sql, *parameters)


def _change_descriptions(sql, parameters):
    with _descriptions_lock:
        _fetch_once.cache_clear()
        database.execute(sql, parameters)


@cache
def _fetch_once(sql, *parameters):
    return database.fetch(sql, list(parameters))
