"""Runs the trials of `loader check --cloud` in order, and then removes all that they made.

A trial is skipped if an earlier failure, such as a missing permission, would fail it too.
"""

from collections.abc import Callable, Generator, Iterator
from functools import partial

from loader.adapters.gcp.permissions import Resource
from loader.app.invocation import Invocation
from loader.cli.check.cloud import access
from loader.cli.check.cloud.assumptions import ASSUMPTIONS
from loader.cli.check.cloud.event_path import check_event_path
from loader.cli.check.cloud.findings import Finding, Group, attempt, needs_of
from loader.cli.check.cloud.mode_cases import CASES
from loader.cli.check.cloud.mode_trials import try_case, try_group, try_ledger
from loader.cli.check.cloud.scratch import ScratchArea
from loader.cli.check.cloud.targets import check_targets
from loader.config.options import Options
from loader.model.errors import ServiceError
from loader.model.ids import new_token
from loader.model.ports import Admin
from loader.runtime.threads import for_each

TRIALS = {"a group of tables": try_group, "the ledger of an adopted table": try_ledger}


def check_cloud(
    invocation: Invocation, admin: Admin, options: Options, report: Callable[[Finding], None]
) -> None:
    report(signed_in := attempt("access", "find Google credentials", admin.sign_in))
    if signed_in.state != "ok":
        return
    name = f"loader_check_{new_token(invocation.random)[:12]}"
    scratch = ScratchArea(invocation, admin, name, dataset=name)
    findings = _run_trials(scratch, options)
    try:
        for finding in findings:
            report(finding)
    finally:
        findings.close()
        report(attempt("cleanup", f"remove all that is named {name}", partial(_clean_up, scratch)))


def _run_trials(scratch: ScratchArea, options: Options) -> Generator[Finding, None, None]:
    yield from (state := list(access.state_bucket(scratch)))
    yield from access.landing_buckets(scratch)
    yield (jobs := access.jobs(scratch))
    yield from access.datasets(scratch, runs_jobs=jobs.state == "ok")
    if jobs.state == "ok":
        yield from check_targets(scratch)
    yield from access.topics(scratch)
    if all(finding.state == "ok" for finding in state):
        yield from check_event_path(scratch.invocation, options)
    else:
        yield Finding("path", "pings", "skipped", "The function answers them in the state bucket.")
    if any(finding.state != "ok" for finding in (*state, jobs)):
        yield Finding("mode", "every mode", "skipped", "They need the state bucket, and jobs.")
        return
    yield (dataset := _make_dataset(scratch))
    if dataset.state == "failed":
        return
    yield from _attempt_in_parallel(
        scratch, "assumption", {n: partial(it, scratch) for n, it in ASSUMPTIONS.items()}
    )
    trials = {n: partial(try_case, scratch, f"mode{i}", CASES[n]) for i, n in enumerate(CASES)}
    trials |= {name: partial(it, scratch) for name, it in TRIALS.items()}
    yield from _attempt_in_parallel(scratch, "mode", dict(trials))


def _attempt_in_parallel(
    scratch: ScratchArea, group: Group, checks: dict[str, Callable[[], None]]
) -> Iterator[Finding]:
    return scratch.invocation.ports.drainers.map(lambda name: attempt(group, name, checks[name]), checks)


def _make_dataset(scratch: ScratchArea) -> Finding:
    create = partial(scratch.retried, scratch.admin.create_dataset, scratch.name)
    scratch.made_dataset = True  # A call that fails may have made it all the same.
    made = attempt(
        "access", "make a scratch dataset", create, needs_of(Resource.PROJECT, "bigquery.datasets.create")
    )
    if not made.missing:
        return made
    # The deployed function's account may not make datasets, but must be able to run this check.
    scratch.dataset, scratch.made_dataset = scratch.invocation.config.staging_dataset, False
    return Finding("access", made.name, "skipped", f"This account may not, so {scratch.dataset} is used.")


def _clean_up(scratch: ScratchArea) -> None:
    """Removes as much as it can, and only then raises the first error."""
    outside = [it for it in scratch.tables if it.dataset != scratch.name]
    steps: list[Callable[[], None]] = [partial(scratch.warehouse.drop_table, it) for it in outside]
    if scratch.made_dataset:
        steps.append(partial(scratch.admin.delete_dataset, scratch.name))
    store, workers = scratch.store, scratch.invocation.ports.workers
    steps.append(lambda: for_each(workers, store.delete, list(store.keys(""))))
    errors = []
    for step in steps:
        try:
            scratch.retried(step)
        except ServiceError as error:
            errors.append(error)
    if errors:
        raise errors[0]
